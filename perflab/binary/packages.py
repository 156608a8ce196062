"""The files of a folder, of an installed package and of a wheel."""

import importlib.util
import os
import zipfile
from importlib import metadata
from pathlib import Path, PurePosixPath, PureWindowsPath

from perflab.core import limits, units
from perflab.core.errors import PerflabError, in_brief
from perflab.core.progress import Progress

_SOURCE = (".py", ".pyi", ".pyc", ".h", ".hpp", ".cuh", ".cmake", ".txt")
Files = dict[str, Path]


def folder_files(folder: Path, prefix: str = "") -> Files:
    """By their paths from the folder. A link counts only if it leads to a file outside, and then once."""

    def refuse(error: OSError) -> None:
        raise PerflabError(f"Can't list {os.path.basename(error.filename)!r}: {error.strerror}.")

    files, inside, linked = {}, folder.resolve(), set()
    for parent, folders, names in os.walk(folder, onerror=refuse):
        # The store changes with each measurement.
        folders[:] = sorted(name for name in folders if name != ".perflab")
        above = prefix + "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        for name in sorted(names):
            if os.path.islink(path := Path(parent, name)):
                if (target := Path(os.path.realpath(path))) in linked or target.is_relative_to(inside):
                    continue
                linked.add(target)
            if os.path.isfile(path):
                files[above + name] = path
        limits.PACKAGE_FILES.check(len(files), repr(folder.name))
    return files


def package_files(name: str) -> Files | None:
    """By the name that imports it, or else by the name that installs it. Nothing is imported."""
    try:
        spec = importlib.util.find_spec(name) if name.isidentifier() else None
    except (ImportError, ValueError):
        spec = None
    if spec and spec.submodule_search_locations:
        files: Files = {}
        for folder in map(Path, filter(os.path.isdir, spec.submodule_search_locations)):
            files |= folder_files(folder, f"{name}/")
            # A wheel keeps the libraries that it bundles beside its package.
            for bundled in folder.parent.glob("*.libs"):
                if any(path.startswith(f"{name}/") for path in _recorded(bundled.stem) or ()):
                    files |= folder_files(bundled, f"{bundled.name}/")
        return files
    if spec and spec.has_location and spec.origin:
        return {Path(spec.origin).name: Path(spec.origin)}
    return _recorded(name)


def unpack(wheel: Path, scratch: Path, progress: Progress, least: int) -> tuple[dict[str, int], dict[str, int]]:
    """Into `scratch`. Gives the packed size of each file, and the size of each that is not written.

    Those are source files of under `least` bytes. They are most of a wheel's files, and cost the disk most of the time.
    """
    try:
        with zipfile.ZipFile(wheel) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            _check(wheel, entries)
            packed, unwritten = {}, {}
            for done, entry in enumerate(entries):
                progress.show(done / len(entries) / 4, "unpacking")
                # zipfile gives no more than an entry claims, and makes no links.
                if entry.file_size < least and entry.filename.endswith(_SOURCE):
                    label = PurePosixPath(entry.filename).as_posix()
                    unwritten[label] = len(archive.read(entry))
                else:
                    label = Path(archive.extract(entry, scratch)).relative_to(scratch).as_posix()
                    unwritten.pop(label, None)
                packed[label] = entry.compress_size
            return packed, unwritten
    except PerflabError:
        raise
    except OSError as error:
        raise PerflabError(f"Can't unpack {wheel.name!r} into scratch space: {error.strerror or error}.") from None
    except Exception as error:  # Each way of compressing has errors of its own.
        cause = in_brief(str(error) or "its data ends early")
        raise PerflabError(f"{wheel.name!r} is cut short or damaged, and doesn't unpack: {cause}") from None


def _check(wheel: Path, entries: list[zipfile.ZipInfo]) -> None:
    limits.PACKAGE_FILES.check(len(entries), repr(wheel.name))
    total, size = sum(entry.file_size for entry in entries), wheel.stat().st_size
    thing = f"{wheel.name!r}, which would expand from {units.size(size)} to {units.size(total)},"
    limits.WHEEL.check(total, thing)
    limits.check_expansion(size, total, thing)
    for entry in entries:
        path = PureWindowsPath(entry.filename)
        if path.anchor or ".." in path.parts:
            raise PerflabError(
                f"{wheel.name!r} has a file that would land outside its folder: {entry.filename!r:.100}."
            )


def _recorded(distribution: str) -> Files | None:
    try:
        recorded = metadata.files(distribution) if distribution else None
    except (metadata.PackageNotFoundError, ValueError):
        return None
    return {each.as_posix(): path for each in recorded or () if os.path.isfile(path := Path(each.locate()))}
