"""The graph of targets that `cmake --graphviz` writes, with the size of what each one built."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from perflab.binary.links import Graph, Link, Target, unneeded
from perflab.binary.packages import Files, folder_files
from perflab.core import limits
from perflab.core.document import Document
from perflab.core.errors import PerflabError

_CACHE = "CMakeCache.txt"
_NODE = re.compile(r'\s*"([^"]+)"\s*\[\s*label\s*=\s*"((?:[^"\\]|\\.)*)"(?:\s*,?\s*shape\s*=\s*"?(\w+))?')
_EDGE = re.compile(r'\s*"([^"]+)"\s*->\s*"([^"]+)"(?:\s*\[\s*style\s*=\s*(\w+))?')
_TYPES = {"egg": "program", "house": "program", "octagon": "static", "diamond": "static", "doubleoctagon": "shared"}
_TYPES |= {
    "polygon": "shared",
    "tripleoctagon": "module",
    "pentagon": "interface",
    "hexagon": "objects",
    "box": "custom",
}
_STYLES = {"dashed": "interface", "dotted": "private"}
_SHARED = ("lib{}.so", "lib{}.dylib", "{}.dll", "lib{}.dll", "{}.so")
_FILE_NAMES = {"program": ("{}", "{}.exe"), "static": ("lib{}.a", "{}.lib"), "shared": _SHARED, "module": _SHARED}
_ESCAPED = re.compile(r"\.([0-9a-f]{2})")
_OUTPUT = re.compile(r'(?:\s-o|ar"? qc\w*)\s+(?:"([^"]+)"|(\S+))')


@dataclass(frozen=True)
class Build:
    """`files` has the files of each target."""

    graph: Graph
    files: dict[str, Files]


def is_graph(head: bytes) -> bool:
    return Document("", head).head.startswith("digraph")


def read_build(dot: Path, measured: Path | None = None) -> Build:
    """If `measured` is a target's file, the graph starts there."""
    types, links = _parse(dot)
    built = _Built(_build_folder(dot.absolute(), measured))
    files = {name: built.files_of(name, kind) for name, kind in types.items()}
    targets = {
        name: Target(kind, sum(path.stat().st_size for path in files[name].values()) if files[name] else None)
        for name, kind in types.items()
    }
    targets |= {name: Target(kind, 0) for name, kind in types.items() if kind in ("interface", "custom")}
    roots = []
    if measured and measured.is_file():
        names = {measured.name, measured.resolve().name}
        roots = [name for name, own in files.items() if names & {path.name for path in own.values()}]
    return Build(Graph(targets, links, roots[:1] or unneeded(targets, links)), files)


def _build_folder(dot: Path, measured: Path | None) -> Path:
    """CMake writes the graph where it is run, which is often the folder above the build."""
    above = [measured.absolute(), *measured.absolute().parents] if measured and measured.exists() else []
    for folder in [*above, dot.parent]:
        if os.path.isfile(folder / _CACHE):
            return folder
    if measured and measured.is_dir():
        return measured
    below = sorted(cache.parent for cache in dot.parent.glob(f"*/{_CACHE}"))
    if len(below) > 1:
        advice = f"Name its own, as in: size {below[0].name} --graph {dot.name}"
        raise PerflabError(f"There are several builds beside {dot.name!r}. {advice}")
    return below[0] if below else dot.parent


def _parse(dot: Path) -> tuple[dict[str, str], dict[Link, str]]:
    if not os.path.isfile(dot):
        raise PerflabError(f"There is no graph file {dot.name!r}. Write it with: cmake --graphviz={dot.name} BUILD")
    limits.BUILD_FILE.check_file(dot)
    lines = Document.read(dot).text.strip().splitlines()
    nodes = {node[1]: node for line in lines if (node := _NODE.match(line))}
    if not nodes or not lines[0].startswith("digraph"):
        raise PerflabError(f"{dot.name!r} has no targets as `cmake --graphviz` writes them.")
    if lines[-1].strip() != "}":
        raise PerflabError(f"{dot.name!r} is cut short: its graph has no end. Run `cmake --graphviz` again.")
    limits.BUILD_TARGETS.check(len(nodes), repr(dot.name))
    # A label has the target's aliases on further lines.
    names = {key: node[2].partition("\\n")[0] or key for key, node in nodes.items()}
    links = {}
    for edge in filter(None, map(_EDGE.match, lines)):
        if missing := [end for end in (edge[1], edge[2]) if end not in names]:
            raise PerflabError(f"{dot.name!r} is damaged: a link leads to {missing[0]!r:.60}, which is no target.")
        if names[edge[1]] != names[edge[2]]:
            links[names[edge[1]], names[edge[2]]] = _STYLES.get(edge[3], "public")
    return {names[key]: _TYPES.get(node[3], "outside") for key, node in nodes.items()}, links


class _Built:
    """The files in a build's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_name: dict[str, Files] = defaultdict(dict)
        self._by_target: dict[str, Files] = defaultdict(dict)
        for label, path in folder_files(folder).items():
            if own := re.search(r"CMakeFiles/([^/]+)\.dir/", label):
                self._by_target[own[1]][label] = path
            else:
                self._by_name[re.sub(r"(?<=\.so)[.\d]+$|(\.\d+)+(?=\.dylib$)", "", path.name)][label] = path
        ninja = folder / "build.ninja"
        rules = ninja.read_text(errors="replace") if ninja.is_file() else ""
        found = re.findall(r"(?m)^build ([^\s:]+)[^:\n]*: \w+?_LINKER__(\S+)_[A-Za-z]* ", rules)
        self._ninja = {
            _ESCAPED.sub(lambda code: chr(int(code[1], 16)), target): folder / output for output, target in found
        }

    def files_of(self, target: str, kind: str) -> Files:
        if kind == "objects":
            return {label: path for label, path in self._by_target[target].items() if path.suffix in (".o", ".obj")}
        if kind == "outside":
            return {Path(target).name: Path(target)} if os.path.isabs(target) and os.path.isfile(target) else {}
        if (output := self._output(target)) and os.path.isfile(output):
            return {Path(os.path.relpath(output, self._folder)).as_posix(): output}
        for pattern in _FILE_NAMES.get(kind, ()):
            if found := self._by_name.get(pattern.format(target)):
                label = min(found, key=lambda label: label.count("/"))
                return {label: found[label]}
        return {}

    def _output(self, target: str) -> Path | None:
        """What the build's own rules say, since a target may name its file as it likes."""
        for label, path in self._by_target[target].items():
            if label.endswith(".dir/link.txt") and (found := _OUTPUT.search(path.read_text(errors="replace"))):
                return path.parents[2] / (found[1] or found[2])
        return self._ninja.get(target)
