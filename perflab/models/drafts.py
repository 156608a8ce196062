"""Writing a model: first as a draft, which takes the place of the real files only when it is whole and right."""

import contextlib
import filecmp
import glob
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.core.files import absolute, as_path, can_be_path
from perflab.core.interrupts import defers_interrupts
from perflab.core.overwriting import allow_writing
from perflab.core.temporary import temporary_folder
from perflab.engines.companions import is_there_already, own_companions
from perflab.engines.registry import own_engine
from perflab.graph.files import weights_name
from perflab.models.files import files_of
from perflab.models.sources import label


@dataclass(frozen=True)
class Output:
    """Where a command's model goes: to `given`, or else to STEM.ENDING, with a number if that is taken.

    `source` is the model that it was made from, and `inputs` what else the command was given, files or not.
    """

    given: object
    stem: str
    ending: str
    source: object
    inputs: Sequence[object] = ()

    def check(self) -> None:
        """Refuse now what can be known before the work is done."""
        if self.given is not None:
            self._allow(self._named(), [])

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """A place on the target's own disk, from which a rename is atomic. It has the target's name."""
        self.check()
        place = Path(self._default(1)) if self.given is None else self._named()
        try:
            absolute(place).parent.mkdir(parents=True, exist_ok=True)
            with temporary_folder(place.parent) as folder:
                yield self._reserved(folder) if self.given is None else folder / place.name
        except OSError as error:
            raise PerflabError(f"Can't write {label(place)!r}: {error.strerror}.") from None

    @defers_interrupts
    def publish(self, draft: Path) -> list[Path]:
        """Move the draft and the files beside it, and return them. An unnamed model that is there already is not."""
        sides = sorted(file for file in draft.parent.iterdir() if file != draft)
        if self.given is None and (twin := self._twin(draft, sides)):
            return twin
        target = Path(draft.name) if self.given is None else self._named()
        sides = [file for file in sides if not is_there_already(file, target.with_name(file.name))]
        self._allow(target, [target.with_name(file.name) for file in sides])
        for file in [*sides, draft]:
            os.replace(file, target.with_name(file.name))
        return [target.with_name(file.name) for file in (draft, *sides)]

    def _named(self) -> Path:
        """ONNX files go by any name. Other engines know a model by its suffix, so a prefix is given that."""
        target, suffix = as_path(self.given, "output"), Path(self._default(1)).suffix
        if target.is_dir():
            raise PerflabError(f"{label(target)!r} is a folder. Name the file to write, such as {self._default(1)!r}.")
        return target if suffix in (".onnx", target.suffix.lower()) else target.with_name(target.name + suffix)

    def _allow(self, target: Path, sides: list[Path]) -> None:
        if not any(map(os.path.lexists, (target, *sides))):
            return
        old = _model_at(target) if self.given is not None else []
        exact = self.given is not None and target == as_path(self.given, "output")
        # ONNX files go by any name, but an existing file of another kind is a slip.
        alike = target.suffix.lower() == Path(self._default(1)).suffix
        if exact and not (old or alike) and target.is_file() and target.stat().st_size:
            allow_writing([target], [], self._read(), ": it exists, and is no model")
        why = f": the model {target.name!r} needs that name, and the file is no part of an earlier one"
        allow_writing([target, *sides], [target] * exact + old, self._read(), why)

    def _read(self) -> dict[Path, str]:
        paths = (each for each in self.inputs if isinstance(each, str | os.PathLike) and can_be_path(each))
        read = {Path(os.path.expanduser(each)): "the file of the inputs" for each in paths}
        if isinstance(self.source, Path):
            read |= dict.fromkeys(_model_at(self.source), "the original's weights") | {self.source: "the model itself"}
        return read

    def _default(self, number: int) -> str:
        return f"{self.stem}{f'-{number}' * (number > 1)}{self.ending}"

    def _reserved(self, folder: Path) -> Path:
        """A name that no file has, nor a side file, nor the draft of another command that is under way."""
        for name in map(self._default, itertools.count(1)):
            if not _is_taken(Path(name)):
                (folder / name).mkdir()
                if len(glob.glob(f".perflab-*/{glob.escape(name)}")) == 1:
                    return folder / name / name
        raise AssertionError

    def _twin(self, draft: Path, sides: list[Path]) -> list[Path]:
        """So that running a cell again doesn't pile up copies."""
        for name in itertools.takewhile(draft.name.__ne__, map(self._default, itertools.count(1))):
            theirs = [Path(each.name.replace(draft.stem, Path(name).stem, 1)) for each in (draft, *sides)]
            pairs = zip((draft, *sides), theirs, strict=True)
            if all(other.is_file() and filecmp.cmp(own, other, shallow=False) for own, other in pairs):
                return theirs
        return []


def _is_taken(path: Path) -> bool:
    engine = own_engine(path)
    sides = [path.with_suffix(each) for each in engine.weight_suffixes.values()] if engine else []
    return any(map(os.path.lexists, (path, path.with_name(weights_name(path.name)), *sides, *own_companions(path))))


def _model_at(path: Path) -> list[Path]:
    """Its files, or none if it is no model."""
    with contextlib.suppress(PerflabError, OSError):
        if path.is_file() and ((engine := own_engine(path)) is None or engine.recognises(path)):
            return [*files_of(path), *own_companions(path)]
    return []
