"""Writing a model: first as a draft, which takes the place of the real files only when it is whole and right."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.core.files import as_path
from perflab.core.interrupts import unbroken
from perflab.core.temporary import temporary_folder
from perflab.experiments.models.model_files import files_of
from perflab.experiments.models.sources import label


def choose_target(output: object, default: str, source: object) -> Path:
    """ONNX files go by any name. Other engines know a model by its suffix, so a prefix is given that of `default`."""
    target, suffix = as_path(default if output is None else output, "output"), Path(default).suffix
    if target.is_dir():
        raise PerflabError(f"{label(target)!r} is a folder. Name the file to write, such as {default!r}.")
    if suffix != ".onnx" and target.suffix.lower() != suffix:
        target = target.with_name(target.name + suffix)
    if isinstance(source, Path) and target.exists() and target.samefile(source):
        raise PerflabError(
            f"{label(target)!r} is the model itself, which perflab never changes. Choose another output."
        )
    return target


@contextlib.contextmanager
def draft_of(target: Path) -> Iterator[Path]:
    """A place on the target's own disk, from which a rename is atomic."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary_folder(target.parent) as folder:
            yield folder / target.name
    except OSError as error:
        raise PerflabError(f"Can't write {label(target)!r}: {error.strerror}.") from None


@unbroken
def publish(draft: Path, target: Path, source: object) -> None:
    """Move the draft and the files beside it, the model's own last."""
    weights = [file for file in draft.parent.iterdir() if file != draft]
    taken = [new for file in weights if (new := target.with_name(file.name)).exists()]
    if taken and isinstance(source, Path):
        owned = files_of(source)
        if clash := next((new for new in taken if any(map(new.samefile, owned))), None):
            raise PerflabError(f"{label(clash)!r} holds the original's weights. Choose another output.")
    for file in [*weights, draft]:
        os.replace(file, target.with_name(file.name))
