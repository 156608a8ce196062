"""Answering the calls of the user's own sessions with stand-ins."""

import contextlib
import dataclasses
import hashlib
import itertools
import sys
import traceback
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from perflab.core.patching import replacing
from perflab.engines.hooks import Description, StandIn, ThreadState

# Other hooks may lie between a session's `run` and the native one.
_MOST_FRAMES = 8


def identity_of(description: Description) -> object:
    """The passes that are off are known only for a session that was made during a recording."""
    source, _ = description.key  # type: ignore[misc]
    source = hashlib.sha256(source).digest() if isinstance(source, bytes) else source  # type: ignore[has-type]
    return source, repr(dataclasses.replace(description.settings, off=()))


class SessionSwapper:
    """It wraps the native call, which a method that was bound earlier reaches too."""

    def __init__(self, ort: Any, describe: Callable[[Any], Description]) -> None:
        self._native, self._describe = ort.capi.onnxruntime_pybind11_state.InferenceSession, describe
        self._known: weakref.WeakKeyDictionary[Any, tuple[object, list[str]]] = weakref.WeakKeyDictionary()
        self._thread = ThreadState()

    def swap(self, stand_ins: Mapping[object, StandIn]) -> contextlib.AbstractContextManager[None]:
        def wrap(original: Any) -> Any:
            def run(native: Any, /, *args: Any, **kwargs: Any) -> Any:
                __tracebackhide__ = True
                # A call with options of its own may be cancelled by them, or have an adapter.
                if self._thread.is_inside or kwargs or len(args) != 3 or args[2] is not None:
                    return original(native, *args, **kwargs)
                identity, outputs = self._known.get(native) or self._look_up(native)
                if (stand_in := stand_ins.get(identity)) is None or not isinstance(inputs := args[1], Mapping):
                    return original(native, *args)
                names = args[0] or outputs
                self._thread.is_inside = True
                try:
                    return stand_in.answer(
                        inputs,
                        lambda: _picked(stand_in.run(inputs), outputs, names),
                        lambda: original(native, *args),
                        lambda values: dict(zip(names, values, strict=True)),
                    )
                finally:
                    self._thread.is_inside = False

            return run

        return replacing(self._native, "run", wrap)

    def _look_up(self, native: Any) -> tuple[object, list[str]]:
        found: tuple[object, list[str]] = None, []
        for frame, _ in itertools.islice(traceback.walk_stack(sys._getframe(2)), _MOST_FRAMES):
            session = frame.f_locals.get("self") if frame.f_code.co_name == "run" else None
            if getattr(session, "_sess", None) is native and session is not None:
                with contextlib.suppress(Exception):
                    found = identity_of(self._describe(session)), [each.name for each in session.get_outputs()]
                break
        self._known[native] = found
        return found


def _picked(given: Mapping[str, Any], outputs: list[str], wanted: list[str]) -> list[Any]:
    """Another engine may have names of its own for the outputs, in the same order."""
    by_name = given if given.keys() == set(outputs) else dict(zip(outputs, given.values(), strict=True))
    return [by_name[name] for name in wanted]
