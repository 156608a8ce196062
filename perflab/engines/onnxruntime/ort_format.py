"""A .ort file holds a graph that was optimised when it was saved. onnxruntime can write it as ONNX, to be read."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

from perflab.core import limits
from perflab.core.errors import PerflabError
from perflab.engines.onnxruntime.catalogue import STATIC
from perflab.engines.onnxruntime.options import saving_options
from perflab.engines.onnxruntime.session import create_session
from perflab.engines.protocol import Settings


@contextlib.contextmanager
def as_onnx(model: Path, plain: Settings) -> Iterator[Path]:
    """A temporary copy. `plain` are the settings that have optimisation off."""
    _check_start(model)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "model.onnx")
        create_session(model, plain, saving_options(dataclasses.replace(plain, threads=1), copy, weights_apart=False))
        yield copy


def check_ort_settings(settings: Settings) -> None:
    if ignored := [*settings.on, *settings.off, *[STATIC] * bool(settings.options.get(STATIC))]:
        raise PerflabError(
            f"A .ort file was optimised when it was saved, so {ignored[0]!r} would change nothing. "
            "Use the ONNX model that it was made from."
        )


def _check_start(model: Path) -> None:
    if not limits.ordinary_size(model):
        raise PerflabError(f"{model.name!r} is empty.")
    try:
        with model.open("rb") as file:
            start = file.read(8)
    except OSError as error:
        raise PerflabError(f"Can't read {model.name!r}: {error.strerror}.") from None
    if start[4:] != b"ORTM":
        raise PerflabError(f"{model.name!r} is not in onnxruntime's own format. If it is ONNX, name it .onnx.")
