"""The stages of Paddle's dynamic-to-static conversion. Every private name of Paddle's that they need is here."""

import contextlib
import inspect
import itertools
import linecache
import os
import re
import shutil
import types
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from perflab.conversion.probe import Probe
from perflab.core.paths import short_path

SOURCE, TRANSFORM, GENERATION, LOADING = "source", "AST transform", "code generation", "loading the module"
TRACING, SAVING, SOT = "tracing", "saving", "SOT translation"
_COLUMNS = {SOURCE: "source_s", TRANSFORM: "transform_s", GENERATION: "generation_s", LOADING: "loading_s"}
_TRANSLATOR, _UTILS = "paddle.jit.dy2static.program_translator", "paddle.jit.dy2static.utils"
_STAGES = {
    f"{_TRANSLATOR}:func_to_source_code": SOURCE,
    f"{_TRANSLATOR}:ast_to_func": GENERATION,
    f"{_TRANSLATOR}:create_and_update_origin_info_map": GENERATION,
    f"{_TRANSLATOR}:ProgramCache._build_once": TRACING,
    "paddle.jit:save": SAVING,
    "paddle.jit.api:save_inference_model": SAVING,
}
# Python remembers source by file name, so no two generated files of a process may share one.
_file_numbers = itertools.count(1)


@contextlib.contextmanager
def watch(probe: Probe) -> Iterator[None]:
    functions = _Functions(probe)
    for target, stage in _STAGES.items():
        probe.time_calls(target, stage)
    probe.time_calls(f"{_TRANSLATOR}:FunctionCache._convert", TRANSFORM, lambda cache, function: _name(function))
    probe.replace(f"{_TRANSLATOR}:FunctionCache.convert_with_cache", functions.noting)
    probe.replace(f"{_TRANSLATOR}:DygraphToStaticAst.get_static_ast", functions.counting)
    probe.replace("importlib.util:module_from_spec", lambda original: _timing_loads(original, probe))
    translate = "paddle.jit.sot.opcode_translator.executor.executor_cache:start_translate"
    probe.time_calls(translate, SOT, lambda frame, **unused: str(frame.f_code.co_qualname))
    folder = probe.scratch / "paddle"
    # At exit Paddle would delete the folder, and this flag is how it remembers that it has arranged to.
    probe.replace(f"{_UTILS}:DEL_TEMP_DIR", lambda flag: False)
    probe.replace(f"{_UTILS}:get_temp_dir", lambda original: lambda: _made(folder))
    probe.replace(f"{_UTILS}:tempfile", functions.readable_names)
    owner = os.getpid()
    try:
        yield
    finally:
        functions.report()
        for file in folder.glob("*.py"):
            # Paddle reads generated code again when it traces anew, and for its error messages.
            lines = file.read_text("utf-8").splitlines(keepends=True)
            linecache.cache[str(file)] = (sum(map(len, lines)), None, lines, str(file))
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)


class _Functions:
    """The functions that were converted. One is cached if Paddle had transformed its source before."""

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._seen: dict[str, tuple[Any, Any, bool]] = {}
        self._current = "function"
        self._transforms = 0

    def counting(self, transform: Callable[..., Any]) -> Callable[..., Any]:
        def counted(*arguments: object) -> Any:
            self._transforms += 1
            return transform(*arguments)

        return counted

    def noting(self, convert: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        def noted(cache: Any, function: Any) -> Any:
            self._current = name = _name(function)
            before = self._transforms
            static = convert(cache, function)
            self._seen.setdefault(name, (function, static, self._transforms == before))
            return static

        return noted

    def readable_names(self, tempfile: types.ModuleType) -> object:
        def named(mode: str, dir: str, encoding: str, **unused: object) -> Any:
            stem = re.sub(r"\W+", "_", self._current)[-80:]
            return open(Path(dir, f"{stem}_{next(_file_numbers)}.py"), mode, encoding=encoding)

        return types.SimpleNamespace(**vars(tempfile) | {"NamedTemporaryFile": named})

    def report(self) -> None:
        seconds: dict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(_COLUMNS.values(), 0.0))
        for stretch in self._probe.log.stretches:
            if stretch.stage in _COLUMNS:
                seconds[stretch.subject][_COLUMNS[stretch.stage]] += stretch.duration_s
        rows = []
        for name, (function, static, cached) in self._seen.items():
            code = getattr(inspect.unwrap(function), "__code__", static.__code__)
            rows.append(
                {"function": name, "file": short_path(code.co_filename), "line": code.co_firstlineno, "cached": cached}
                | {"seconds": sum(seconds[name].values()), **seconds[name]}
                | {"code": "".join(linecache.getlines(static.__code__.co_filename))}
            )
        self._probe.tables["functions"] = rows
        self._probe.cached |= any(row["cached"] for row in rows[:1])
        if not rows and self._probe.log.calls[TRACING] and not self._probe.log.failed:
            self._probe.findings.append("No function went through the AST transform: Paddle's own layers need none.")


def _timing_loads(module_from_spec: Callable[[Any], Any], probe: Probe) -> Callable[[Any], Any]:
    """Paddle makes a module of a generated file, and then has that file's own loader run it."""

    def make(spec: Any) -> Any:
        if probe.log.recording and probe.log.current == GENERATION:
            spec.loader.exec_module = probe.log.stage(LOADING)(spec.loader.exec_module)
        return module_from_spec(spec)

    return make


def _name(function: Any) -> str:
    return str(getattr(function, "__qualname__", type(function).__name__)).replace("<locals>.", "")


def _made(folder: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    return str(folder)
