"""Models as files that are known by their contents, and so can be sent to another host, once."""

import hashlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import cloudpickle

from perflab.core.errors import PerflabError, summarise
from perflab.engines.pretrained import is_pretrained
from perflab.engines.registry import find_engine, own_engine
from perflab.models.files import digest_of, files_of
from perflab.runner.context import Context

_MODULE = "module.pickle"


@dataclass(frozen=True)
class Label:
    """What a host needs to find a model among those that it was sent. `main` is the name of its main file there."""

    digest: str
    main: str

    def open(self, folder: Path) -> object:
        """A module comes back as the object that the user's own process wrote."""
        return cloudpickle.loads((folder / self.main).read_bytes()) if self.main == _MODULE else folder / self.main


@dataclass(frozen=True)
class Payload:
    """`model` serves in this process. `files` are by the names that they are to have on a host."""

    label: Label
    model: object
    files: dict[str, Path]
    size: int


def pack(model: object, context: Context) -> Payload:
    if context.cache.staging.lives(model):
        try:
            data = cloudpickle.dumps(model)
        except Exception as error:
            raise PerflabError(f"The model can't be sent to a worker: {summarise(error)}. Convert it first.") from None
        (file := Path(tempfile.mkdtemp(dir=context.folder), _MODULE)).write_bytes(data)
        return Payload(Label(hashlib.sha256(data).hexdigest(), _MODULE), model, {_MODULE: file}, len(data))
    located = context.cache.staging.located(model)
    main = (own_engine(located) or find_engine()).stage(located, context.folder)
    files = {main.name if is_pretrained(main) else f"main{main.suffix.lower()}": main}
    # An ONNX model names its weights' files itself. Others find theirs by the suffix.
    by_name = main.suffix.lower() == ".onnx" or own_engine(main) is None or is_pretrained(main)
    for file in files_of(main)[1:]:
        files[file.relative_to(main.parent).as_posix() if by_name else f"main{file.suffix.lower()}"] = file
    return Payload(
        Label(digest_of(main), next(iter(files))), main, files, sum(f.stat().st_size for f in files.values())
    )
