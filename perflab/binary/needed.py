"""The libraries that a file needs, looked up as its loader would, and with nothing run."""

import functools
import glob
import os
import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from pathlib import Path

from perflab.binary.blob import Blob, Damaged
from perflab.binary.image import Linkage, as_text
from perflab.binary.isolation import IsolatedProcess
from perflab.binary.links import Graph, Link, Target, unneeded
from perflab.binary.reading import linkages_of
from perflab.core.errors import PerflabError

_ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}|^@loader_path|^@executable_path")
_USUAL = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")
_MOST_FOLDERS = 200


def needed_graph(own: Mapping[Path, Linkage], labels: Mapping[Path, str], isolated: IsolatedProcess) -> Graph:
    """`own` has the input's libraries and programs, and `labels` their paths in it."""
    uses = Counter(path.name for path in own)
    names = {os.path.realpath(path): as_text(labels[path] if uses[path.name] > 1 else path.name) for path in own}
    targets = {names[os.path.realpath(path)]: Target("input", path.stat().st_size) for path in own}
    inputs, links = list(targets), dict[Link, str]()
    # A package can load a library by its path before another asks for it by name.
    bundled = {
        (_key(name, each), each.machine): path for path, each in own.items() for name in (each.soname, path.name)
    }
    loaded: dict[tuple[str, str], str] = {}
    queue = deque((_as_started(path), linkage, list[str]()) for path, linkage in own.items())
    while queue:
        path, linkage, inherited = queue.popleft()
        rpath = [*(() if linkage.runpath else _expanded(linkage.rpath, path)), *inherited]
        for wanted in filter(None, linkage.needed):
            key = _key(wanted, linkage), linkage.machine
            if key not in loaded:
                found = _first_suited(_candidates(wanted, path, linkage, rpath), linkage, own, isolated)
                if key in bundled and not (found and os.path.realpath(found[0]) in names):
                    found = bundled[key], own[bundled[key]]
                name = os.path.basename(wanted) or wanted
                name = f"{name} ({len(targets)})" if name in targets else name
                if not found:
                    targets[name] = Target("not found", None)
                elif (name := names.setdefault(os.path.realpath(found[0]), name)) not in targets:
                    targets[name] = Target("library", found[0].stat().st_size)
                    queue.append((*found, rpath))
                loaded[key] = name
            if loaded[key] != (source := names[os.path.realpath(path)]):
                links[source, loaded[key]] = "needed"
    return Graph(targets, links, inputs if len(inputs) == 1 else unneeded(targets, links))


def _as_started(path: Path) -> Path:
    """A program's $ORIGIN is its real folder, and a library's that of the link by which it was found."""
    return path if re.search(r"\.(so|dylib|dll)\b", path.name, re.IGNORECASE) else path.resolve()


def _key(name: str, linkage: Linkage) -> str:
    return name.lower() if linkage.format == "PE" else os.path.basename(name)


def _candidates(wanted: str, path: Path, linkage: Linkage, rpath: list[str]) -> Iterator[Path]:
    if linkage.format == "PE":
        system = [os.path.join(root, "System32") for root in [os.environ.get("SYSTEMROOT")] if root]
        yield from (each for each in path.parent.iterdir() if each.name.lower() == wanted.lower())
        yield from (Path(folder, wanted) for folder in [*system, *os.get_exec_path()] if system)
    elif wanted.startswith("@rpath/"):
        yield from (Path(folder, wanted.removeprefix("@rpath/")) for folder in rpath)
    elif "/" in wanted:
        yield from map(Path, _expanded((wanted,), path))
    else:
        given = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
        first = () if linkage.runpath else rpath
        folders = [*first, *given, *_expanded(linkage.runpath, path), *_configured(), *_USUAL]
        yield from (Path(folder, wanted) for folder in folders)


def _first_suited(
    candidates: Iterator[Path], wanted: Linkage, own: Mapping[Path, Linkage], isolated: IsolatedProcess
) -> tuple[Path, Linkage] | None:
    for path in filter(os.path.isfile, candidates):
        try:
            found = [own[path]] if path in own else linkages_of(Blob.open(path), isolated)
        except (Damaged, PerflabError):
            continue
        for each in found:
            if (each.format, each.machine) == (wanted.format, wanted.machine):
                return path, each
    return None


def _expanded(folders: tuple[str, ...], path: Path) -> list[str]:
    origin = str(path.absolute().parent)
    return [_ORIGIN.sub(lambda _: origin, folder) for folder in folders[:_MOST_FOLDERS]]


@functools.cache
def _configured(file: str = "/etc/ld.so.conf", depth: int = 4) -> list[str]:
    """The folders that the system's loader is set to search."""
    try:
        lines = [line.partition("#")[0].strip() for line in Path(file).read_text(errors="replace").splitlines()]
    except OSError:
        return []
    folders = []
    for line in filter(None, lines):
        if not line.startswith("include "):
            folders.append(line)
        elif depth:
            pattern = os.path.join(os.path.dirname(file), line.removeprefix("include ").strip())
            folders += [folder for each in sorted(glob.glob(pattern)) for folder in _configured(each, depth - 1)]
    return folders
