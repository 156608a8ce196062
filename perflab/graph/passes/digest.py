"""A digest of what a pass does. It is the same in any process, and wherever in a cell the pass is defined."""

import ast
import contextlib
import copyreg
import dis
import hashlib
import importlib.util
import itertools
import sys
import sysconfig
import uuid
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from perflab.core.version import VERSION
from perflab.graph.passes.catalogue import PassSpec

# Any pass reads and writes its model with these, and perflab's own are built on them.
_LIBRARIES = ("onnx", "onnx_ir", "onnxscript", "onnxruntime")
_CODE_PARTS = ("code", "exceptiontable", "consts", "names", "varnames", "freevars", "argcount", "kwonlyargcount")
# Python's own entries in a class, which say where it stands or what has been done with it.
_BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl"}


def pass_digest(spec: PassSpec) -> str:
    """It follows what a worker gets: code from a cell or a script by value, and the rest by importing it."""
    modules = [*_LIBRARIES, spec.needs, spec.code.partition(":")[0] if isinstance(spec.code, str) else None]
    points = metadata.entry_points(group="perflab.passes")
    versions = [point.dist.version for point in points if point.dist and point.load().name == spec.name]
    return code_digest((spec.code, spec.stage, spec.config.parameters, versions), filter(None, modules))


def code_digest(value: object, modules: Iterable[str] = ()) -> str:
    """Of a value that holds code, and of the modules that it comes from or that are named."""
    digest = _Digest()
    try:
        own = digest.of(value)
    except RecursionError:
        # What can't be followed can't be shown to be unchanged.
        return uuid.uuid4().hex
    return _hash(own, sorted(_module_stamps({*digest.modules, *modules}).items()))


def value_digest(value: object) -> str:
    """By its contents, such as inputs or a pass's configuration."""
    return _Digest().of(value)


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()


class _Digest:
    """`modules` gathers the names of the modules that the values come from."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        # The value is held so that its id is not used again.
        self._seen: dict[int, tuple[object, str]] = {}

    def of(self, value: Any) -> str:
        if type(value) in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if value is None or type(value) in (bool, int, float, complex, str):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            self._seen[id(value)] = value, _hash(type(value).__name__, *map(self.of, self._parts(value)))
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if isinstance(value, set | frozenset):
            return sorted(map(self.of, value))
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        if type(value).__module__ == "numpy" and type(value).__name__ == "ndarray" and not value.dtype.hasobject:
            # Its pickle would be a copy, held to the end.
            return [str(value.dtype), value.shape, hashlib.sha256(value.ravel().view("u1")).hexdigest()]
        if isinstance(value, CodeType):
            return [getattr(value, f"co_{part}") for part in _CODE_PARTS]
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        if callable(value) and _is_importable(value):
            self.modules.add(value.__module__)
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, type):
            return [value.__bases__, {key: each for key, each in vars(value).items() if key not in _BOOKKEEPING}]
        return _state(value)

    def _function_parts(self, function: FunctionType) -> list[Any]:
        names: set[str] = set()
        for code in _nested(function.__code__):
            steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
            names.update(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
            for before, step in itertools.pairwise(steps):
                if step.opname == "IMPORT_NAME":
                    self.modules.update([step.argval, *(f"{step.argval}.{name}" for name in before.argval or ())])
        cells = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):
                cells.append(cell.cell_contents)
        used = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
        defaults = function.__defaults__, function.__kwdefaults__
        # The annotation decides which form of the model a pass is given.
        return [function.__code__, defaults, function.__annotations__, vars(function), cells, used]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _nested(each)


def _is_importable(value: Any) -> bool:
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not isinstance(module, str) or not isinstance(name, str) or module == "__main__":
        return False
    found: object = sys.modules.get(module)
    if getattr(found, "__spec__", None) is None:
        return False
    for part in name.split("."):
        found = getattr(found, part, None)
    return found is value


def _state(value: Any) -> list[Any]:
    """What pickle would keep of an object."""
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, staticmethod | classmethod) or hasattr(value, "cache_info"):
        return [getattr(value, "__wrapped__", None)]
    # A tensor's pickle holds its address.
    with contextlib.suppress(Exception):
        return [value.detach().cpu().numpy()]
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:
        return [type(value), getattr(value, "__dict__", None)]
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _module_stamps(names: set[str]) -> Mapping[str, object]:
    """An installed package's version and date; the contents of the user's own files, and of what those import."""
    stamps: dict[str, object] = {}
    pending, seen = list(names), set()
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        top, *rest = name.split(".")
        if top == "perflab" or top in sys.stdlib_module_names:
            stamps[top] = VERSION if top == "perflab" else sys.version
            continue
        try:
            spec = importlib.util.find_spec(top)
        except (ImportError, ValueError):
            spec = None
        if spec is None:
            continue
        places = [Path(each) for each in spec.submodule_search_locations or ()]
        origin = Path(spec.origin) if spec.origin and spec.has_location else None
        if any(map(_is_installed, [origin] if origin else places)):
            if top not in stamps:
                stamps[top] = _version(top), origin and origin.stat().st_mtime
            continue
        stems = [place.joinpath(*rest) for place in places]
        files = [file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py"))]
        file = next(filter(Path.is_file, files), None) if rest else origin
        pending += [name.rpartition(".")[0]] * bool(rest)
        with contextlib.suppress(OSError):
            if file:
                stamps[name] = hashlib.sha256(source := file.read_bytes()).hexdigest()
                pending += _imports(source, name if file.stem == "__init__" else name.rpartition(".")[0])
    return stamps


def _is_installed(path: Path) -> bool:
    in_library = path.is_relative_to(sysconfig.get_path("purelib"))
    return in_library or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _imports(source: bytes, package: str) -> list[str]:
    names: list[str] = []
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                with contextlib.suppress(ImportError):
                    base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names
