"""Damaged files from a seed, and a process in which a reader meets them under a cap on memory and CPU time.

    def test_a_reader(cage):                       # a fixture that yields from `with Cage() as cage`
        outcomes = cage.feed(reader, "m.json", damaged(sound_bytes, count(40, 2000), "a seed", "json"))
        assert any(each.refusal for each in outcomes)

The reader is given the path. It may return, or raise a PerflabError. Anything else fails the test.
"""

import contextlib
import copy
import faulthandler
import gzip
import json
import math
import os
import pickle
import random
import resource
import signal
import subprocess
import sys
import threading
import time
import tomllib
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

import cloudpickle
import psutil

from perflab.core.errors import PerflabError, PerflabWarning

_HANG_S = 300
_EXTREME_BYTES = [b"\0", b"\xff", b"\x80", b"\xff" * 4, b"\xff" * 8, b"\0" * 8, b"\xff\xff\xff\x7f", b"9", b"/"]
_EXTREME_VALUES = [None, True, 0, -1, 1.5, 2**31, 2**63, -(2**63), 10**30, 10**400, 1e308, -1e308, 1e-320, math.nan]
_EXTREME_VALUES += [math.inf, "", " ", "0", "<b>&$\\x{", "a\0b", "\ud800", "é" * 3000, [], [[]], [None], {}, {"": {}}]
_OTHER_FORMATS = {
    "one zero": b"\0",
    "zeros": bytes(4096),
    "blank lines": b" \r\n\n",
    "a byte order mark": b"\xef\xbb\xbf",
    "half of UTF-16": b"\xff\xfe{",
    "prose": "Ceci n'est pas un modèle.\n".encode("latin-1"),
    "a web page": b"<!DOCTYPE html><html><body>404</body></html>",
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "a picture": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "a pickle": pickle.dumps({"weights": [1.0]}),
    "an empty zip": b"PK\5\6" + bytes(18),
    "an empty gzip": gzip.compress(b"", mtime=0),
    "null": b"null",
    "a number": b"9" * 5000,
    "an empty list": b"[]",
    "an empty object": b"{}",
    "deep lists": b"[" * 100_000 + b"]" * 100_000,
    "deep objects": b'{"a":' * 100_000 + b"1" + b"}" * 100_000,
    "noise": random.Random(0).randbytes(4096),
}


def damaged(data, count, seed, structure=None):
    """(label, bytes): `data` cut, other formats in its place, and `count` mutants. `structure` is "json" or "toml"."""
    yield from truncated(data)
    yield from mislabelled()
    restructure = count * 2 // 3 if structure else 0
    yield from mutated(data, count - restructure, seed)
    if structure:
        yield from restructured(data, restructure, seed, structure)


def truncated(data):
    for length in sorted({0, 1, 3, 8, 20, 100, len(data) // 3, len(data) // 2, len(data) - 3, len(data) - 1}):
        if 0 <= length < len(data):
            yield f"cut to {length} bytes", data[:length]


def mislabelled():
    return iter(_OTHER_FORMATS.items())


def mutated(data, count, seed):
    """Most changes fall on bytes that are not zero, or beside them, which is where headers and tables are."""
    rng, busy = random.Random(seed), [at for at, byte in enumerate(data) if byte]
    for number in range(count):
        changed = bytearray(data)
        for _ in range(rng.choice((1, 1, 2, 4, 16))):
            at = rng.choice(busy[:64] if rng.random() < 0.2 else busy) + rng.randrange(4)
            piece = rng.choice(_EXTREME_BYTES) if rng.random() < 0.5 else rng.randbytes(1)
            changed[at : at + len(piece)] = piece
        yield f"mutant {number}", bytes(changed[: rng.randrange(len(data)) if rng.random() < 0.05 else len(data)])


def restructured(data, count, seed, structure):
    """Text that still parses, with values dropped, repeated, swapped or made extreme."""
    parse, write = {"json": (json.loads, json.dumps), "toml": (tomllib.loads, _toml)}[structure]
    for label, value in altered(parse(data.decode()), count, seed):
        yield label, write(value).encode()


def altered(value, count, seed):
    """(label, copy) for nested lists and dicts. Each kind of place is as likely as another, however long a list is."""
    rng = random.Random(seed)
    for number in range(count):
        changed, steps = copy.deepcopy(value), []
        for _ in range(rng.choice((1, 1, 1, 2, 3))):
            kinds = {}
            for route, holder, key in _places(changed, ""):
                kinds.setdefault(route, []).append((holder, key))
            if kinds:
                route = rng.choice(list(kinds))
                holder, key = rng.choice(kinds[route])
                donor, its_key = rng.choice(kinds[route if rng.random() < 0.5 else rng.choice(list(kinds))])
                steps.append(f"{route} {_alter(holder, key, copy.deepcopy(donor[its_key]), rng)}")
        yield f"altered {number}: {'; '.join(steps)}", changed


def _places(value, route):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        inner = f"{route}/{key if isinstance(value, dict) else '*'}"
        yield inner, value, key
        yield from _places(value[key], inner)


def _alter(holder, key, borrowed, rng):
    choice = rng.random()
    if choice < 0.15:
        del holder[key]
        return "dropped"
    if choice < 0.25 and isinstance(holder, list):
        holder.insert(key, copy.deepcopy(holder[key]))
        return "repeated"
    holder[key] = borrowed if choice < 0.45 else copy.deepcopy(rng.choice(_EXTREME_VALUES))
    return f"= {holder[key]!a:.40}"


def _toml(value, top=True):
    if isinstance(value, dict):
        pairs = [f"{json.dumps(key)} = {_toml(each, False)}" for key, each in value.items() if each is not None]
        return "\n".join(pairs) + "\n" if top else "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_toml(each, False) for each in value if each is not None) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


class Outcome(NamedTuple):
    """`refusal` is the PerflabError's message, or None where the reader returned `value`."""

    label: str
    refusal: str | None
    value: object


class Cage:
    """One child serves many readers, which spares its imports. The caps are for each file, beyond what is in use."""

    def __init__(self):
        self._process = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._stop()

    def feed(self, reader, path, cases, memory=1_500_000_000, cpu_s=60):
        """Write each (label, bytes) to `path` and call the reader. Fails at the end, with each distinct fault once."""
        path, outcomes, faults = Path(path).absolute(), [], {}
        for label, data in cases:
            # A reader may still have the last file mapped.
            path.unlink(missing_ok=True)
            path.write_bytes(data)
            kind, answer = self._ask(reader, path, memory, cpu_s)
            if kind != "fault":
                outcomes.append(Outcome(label, *((answer, None) if kind == "refused" else (None, answer))))
            elif answer[0] not in faults:
                kept = path.with_name(f"fault-{len(faults)}-{path.name}")
                kept.write_bytes(data)
                faults[answer[0]] = f"--- {label}, kept as {kept}\n{answer[1]}"
        assert not faults, "\n".join(faults.values())
        assert outcomes, "no file was tried"
        return outcomes

    def refusal(self, reader, path, memory=1_500_000_000, cpu_s=60):
        """The message with which the reader refuses what is at `path` already: a pipe, a bomb, a sparse file."""
        kind, answer = self._ask(reader, Path(path).absolute(), memory, cpu_s)
        assert kind == "refused", answer[1] if kind == "fault" else f"{path} was read"
        return answer

    def _ask(self, reader, path, memory, cpu_s):
        process = self._process = self._process or _start()
        alarm = threading.Timer(_HANG_S, process.kill)
        alarm.start()
        try:
            request = cloudpickle.dumps(reader), path, os.getcwd(), memory, cpu_s
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError):
            code = process.wait()
            self._stop()
            causes = {-signal.SIGXCPU: f"used {cpu_s} s of CPU time", -signal.SIGKILL: "hung"}
            cause = f"The reader {causes.get(code, f'died with status {code}')}. Its stack is on stderr."
            return "fault", (cause, cause)
        finally:
            alarm.cancel()
            alarm.join()

    def _stop(self):
        if process := self._process:
            self._process = None
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(OSError), process:
                pass


def _start():
    script = "import sys; sys.path[:] = sys.argv[1:]; from tests.support.damage import _serve; _serve()"
    command = [sys.executable, "-c", script, str(Path(__file__).parents[2]), *filter(None, sys.path)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "agg"}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)


def _serve():
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    os.dup2(0, 1)
    faulthandler.enable()
    faulthandler.register(signal.SIGXCPU, chain=True)
    warnings.simplefilter("ignore", PerflabWarning)
    _cap(resource.RLIMIT_CORE, 0)
    while requests.peek(1):
        reader, path, folder, memory, cpu_s = pickle.load(requests)
        os.chdir(folder)
        _cap(resource.RLIMIT_DATA, None)
        _cap(resource.RLIMIT_CPU, None)
        reader = pickle.loads(reader)
        _cap(resource.RLIMIT_DATA, getattr(psutil.Process().memory_info(), "data", 1 << 40) + memory)
        _cap(resource.RLIMIT_CPU, math.ceil(time.process_time() + cpu_s))
        replies.write(_attempt(reader, path))
        replies.flush()


def _cap(kind, most):
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (hard if most is None else most, hard))


def _attempt(reader, path):
    try:
        return cloudpickle.dumps(("read", reader(path)))
    except PerflabError as error:
        return pickle.dumps(("refused", str(error)))
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if "site-packages" not in frame.filename and frame.filename.endswith(".py")]
        ours = [frame for frame in ours if not frame.filename.startswith(os.path.dirname(os.__file__))]
        text = "".join(traceback.format_list(ours[-4:])) + f"{type(error).__name__}: {str(error)!a:.400}"
        return pickle.dumps(("fault", ((type(error).__name__, ours[-1].filename, ours[-1].lineno), text)))
