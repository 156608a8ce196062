"""A sweep as people write it, in a dict or a file, made uniform. Each refusal gives the place."""

import contextlib
import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perflab.accuracy.metrics.catalogue import find_metric
from perflab.core import checks, limits, units
from perflab.core.errors import PerflabError, suggest
from perflab.core.files import as_path, is_paddle_json, read_json
from perflab.graph.passes.catalogue import pass_names
from perflab.models.consent import names_code
from perflab.timing.intervals import checked_margin
from perflab.workloads.inputs.shapes import read_shape
from perflab.workloads.prompts import names_a_file

_SPELLINGS = {"model": "models", "shape": "shapes", "variant": "variants", "input": "inputs", "option": "options"}
_SPELLINGS |= {"models": "model"} | dict.fromkeys(("batches", "batch_size", "batch_sizes"), "batch")


def is_spec_file(path: Path) -> bool:
    """A .json may be a Paddle program too."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return path.suffix.lower() == ".toml"
    return not is_paddle_json(path)


def read_spec_file(path: Path) -> dict[str, Any]:
    limits.SWEEP_FILE.check_file(path)
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
        loaded = read_json(path) if path.suffix.lower() == ".json" else tomllib.loads(re.sub(r"\r\n?", "\n", text))
    except OSError as error:
        raise PerflabError(f"Can't read the sweep file {str(path)!r}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise PerflabError(f"{path.name!r} is not Unicode text. Save it as UTF-8.") from None
    except RecursionError:
        raise limits.NESTING.refusal(repr(path.name)) from None
    except ValueError as error:
        hint = " Write a path with / or in single quotes." if "\\" in text else ""
        hint = " Use straight quotes." if re.search("[\u201c\u201d\u2018\u2019]", text) else hint
        raise PerflabError(f"{path.name!r} is not valid TOML: {error}.{hint}") from None
    limits.check_nesting(loaded, repr(path.name))
    if not isinstance(loaded, dict):
        raise PerflabError(f"{path.name!r} must hold keys such as 'models', not a {type(loaded).__name__}.")
    return Reader(repr(path.name), text, path.parent).read(loaded)


@dataclass(frozen=True)
class Reader:
    """`text` is the file's, to find lines in. Paths start from `folder`."""

    origin: str
    text: str = ""
    folder: Path | None = None

    def read(self, given: Mapping[Any, Any]) -> dict[str, Any]:
        readers = self._shared() | {
            "models": lambda value: list(map(self._path, _listed(value))),
            "shapes": lambda value: list(map(_shapes, _listed(value))),
            "batch": lambda value: list(checks.wholes("batch size", _whole(value))),
            "variants": self._variants,
            "inputs": self._path,
            "samples": lambda value: (
                list(map(self._path, value)) if self.text and type(value) is list else self._path(value)
            ),
            "prompts": lambda value: self._path(value) if isinstance(value, str) and names_a_file(value) else value,
            "prompt_length": lambda value: list(checks.wholes("prompt length", _whole(value))),
            "new_tokens": lambda value: checks.whole("number of new tokens", _whole(_number(value, int))),
            "tokenizer": self._path,
            "metric": lambda value: value if callable(value) else _metric(value),
            "aggregate": str,
            "concurrency": lambda value: list(checks.wholes("concurrency", _whole(value))),
            "rate": _rates,
            "budget": lambda value: checks.positive("budget", _number(value, units.read_seconds)),
            "timeout": lambda value: checks.positive("timeout", _number(value, units.read_seconds)),
            "tolerance": lambda value: checks.positive("tolerance", _number(value, units.read_share), or_zero=True),
            "margin": lambda value: checked_margin(_number(value, units.read_share)),
            "check": _switch,
            "name": str,
        }
        return self._table(given, readers, ())

    def _shared(self) -> dict[str, Callable[[Any], Any]]:
        return {
            "engine": str,
            "on": lambda value: list(pass_names(value)),
            "off": lambda value: list(pass_names(value)),
            "threads": lambda value: checks.whole("number of threads", _whole(_number(value, int))),
            "level": str,
            "options": self._options,
            "python": self._python,
        }

    def _python(self, given: object) -> object:
        if self.folder is not None:
            raise PerflabError("A file can't have an interpreter started. If you trust it, pass it with --python.")
        return given

    def _options(self, given: object) -> dict[str, object]:
        options = _options(given)
        if self.folder is not None and (code := next(filter(names_code, options), None)):
            raise PerflabError(f"A file can't have a library loaded. If you trust it, pass --option {code}=PATH.")
        return options

    def _table(self, given: Mapping[Any, Any], readers: dict[str, Any], within: tuple[str, ...]) -> dict[str, Any]:
        read: dict[str, Any] = {}
        for written, value in given.items():
            key = str(written).strip().lower().replace("-", "_").replace(" ", "_")
            key = key if key in readers else _SPELLINGS.get(key, key)
            with self._at(*within, str(written)):
                if key not in readers:
                    raise PerflabError(f"There is no key {written!r}. {suggest(str(written), readers)}")
                if key in read:
                    raise PerflabError(f"{key!r} is given twice.")
                if value is not None:
                    read[key] = readers[key](value)
                if (
                    key in ("models", "shapes", "prompt_length", "batch", "concurrency", "rate", "variants")
                    and value is not None
                    and not read[key]
                ):
                    raise PerflabError(f"{key!r} is empty. List at least one, or leave it out.")
        return read

    def _variants(self, given: object) -> dict[str, dict[str, Any]]:
        named = list(given.items()) if isinstance(given, Mapping) else [(None, each) for each in _listed(given)]
        readers = self._shared() | {"model": self._one_model, "name": str}
        variants: dict[str, dict[str, Any]] = {}
        for number, (name, own) in enumerate(named, 1):
            if not isinstance(own, Mapping):
                raise PerflabError(f"Each variant is a table of settings, as in [variants.fast], not {own!r:.60}.")
            settings = self._table(own, readers, ("variants", str(number if name is None else name)))
            title = settings.pop("name", f"variant {number}" if name is None else str(name))
            if title in variants:
                raise PerflabError(f"Two variants are called {title!r}.")
            variants[title] = settings
        return variants

    def _one_model(self, value: object) -> object:
        if len(models := _listed(value)) != 1:
            raise PerflabError(f"A variant has one model, not {len(models)}.")
        return self._path(models[0])

    def _path(self, value: object) -> object:
        if self.folder is None or not isinstance(value, str) or "://" in value:
            if self.folder is not None and isinstance(value, int | float):
                raise PerflabError(f"A path is text in quotes, not {value!r}.")
            return value
        path, as_on_windows = (as_path(each.strip(), "file") for each in (value, value.replace("\\", "/")))
        return str(self.folder / (path if os.path.exists(self.folder / path) else as_on_windows))

    @contextlib.contextmanager
    def _at(self, *keys: str) -> Iterator[None]:
        try:
            yield
        except PerflabError as error:
            if str(error).startswith(f"In {self.origin}"):
                raise
            position = 0
            for key in keys:
                found = re.compile(rf"^[^#\n]*?\b({re.escape(key)})\b[\"']?\s*[=:.\]]", re.MULTILINE)
                match = found.search(self.text, self.text.rfind("\n", 0, position) + 1)
                position = match.start(1) if match else position
            line = f"line {self.text.count(chr(10), 0, position) + 1}, " if self.text else ""
            raise PerflabError(f"In {self.origin}, {line}at {'.'.join(keys)}: {error}") from None


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _number(value: object, read: Callable[[str], float]) -> object:
    """Numbers come in quotes from spreadsheets and templates. What is no number is left for a check to refuse."""
    with contextlib.suppress(ValueError):
        return read(value.strip().lower()) if isinstance(value, str) else value
    return value


def _rates(given: object) -> list[float]:
    words = [word for each in _listed(given) for word in (checks.names(each) if isinstance(each, str) else [each])]
    return list(dict.fromkeys(checks.positive("rate", _number(word, float)) for word in words))


def _metric(given: object) -> object:
    find_metric(given, 0)
    return given


def _whole(value: object) -> object:
    """Spreadsheets and JavaScript write 8 as 8.0."""
    if isinstance(value, list):
        return list(map(_whole, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _plain(value: object) -> object:
    if isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return value.strip().lower() == "true"
    return _number(value, int)


def _switch(value: object) -> bool:
    if (plain := _plain(value)) not in (True, False):
        raise PerflabError(f"It must be true or false, not {value!r}.")
    return bool(plain)


def _options(given: object, prefix: str = "") -> dict[str, object]:
    """TOML makes nested tables of a key with dots in it."""
    if not isinstance(given, Mapping):
        raise PerflabError(f"An engine's options are a table, as in {{static = true}}, not {given!r:.60}.")
    options: dict[str, object] = {}
    for key, value in given.items():
        options |= (
            _options(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": _plain(value)}
        )
    return options


def _shapes(given: object) -> dict[str, tuple[int, ...]]:
    """One point's shapes: a dict as `run` takes, text such as `x=1x64 mask=1x64`, or the first input's sizes."""
    if isinstance(given, str):
        words = re.split(r"[\s;,]+(?=[^\s=;,]+=)", re.sub(r"\s*=\s*", "=", given.strip()))
        given = {word.rpartition("=")[0]: word.rpartition("=")[2] for word in words}
    named = given if isinstance(given, Mapping) else {"": given}
    return {
        str(name): read_shape([_number(size, int) for size in value] if isinstance(value, list) else value, str(name))
        for name, value in named.items()
    }
