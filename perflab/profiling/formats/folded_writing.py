"""Writing folded stacks. Reading is apart from this, as the native mode needs it before pandas may be imported."""

import re

from perflab.core.result import Result
from perflab.profiling.profile import Frame, Profile, whole_stacks


def write(result: Result) -> str:
    profile = Profile.of(result)
    unit, scale = ("bytes", 1.0) if profile.unit == "bytes" else ("microseconds", 1e6)
    lines = []
    for (thread, stack), own in whole_stacks(profile).items():
        if amount := round(own * scale):
            frames = [f"{thread} [{unit}]", *map(_spelt, stack)]
            lines.append(f"{';'.join(_plain(frame) for frame in frames)} {amount}\n")
    return "".join(lines)


def _spelt(frame: Frame) -> str:
    place = f"{frame.file}:{frame.line}" if frame.line else frame.file
    return f"{frame.function} ({place})" if place else frame.function


def _plain(frame: str) -> str:
    return re.sub(r"[\s\x00-\x1f]", " ", frame.replace(";", ",")).lstrip("#")
