"""Folded stacks, as flamegraph.pl reads them and py-spy writes them: `a;b;c 12`, one stack a line."""

import math
import re
from collections.abc import Iterator

from perflab.core.document import Document
from perflab.core.errors import PerflabError
from perflab.profiling.formats.frames import Forest, grouped, parse_frame, spy_thread
from perflab.profiling.record import Site
from perflab.profiling.recorder import Recording
from perflab.profiling.tally import Tally

_LINE = re.compile(r"([^\x00-\x08]*\S)?[ \t]+(\d+(?:\.\d+)?)\s*")
# The format has no place for a unit, so ours stands in the thread's frame.
_OUR_THREAD = re.compile(r"(.*) \[(microseconds|bytes)\]")
# torch's export_stacks writes microseconds, and an underscore for each space.
_TORCH_FRAME = re.compile(r"^(\S+)\((\d+)\):_(\S+)$")
_TORCHS = re.compile(r"(?m)(?:^|;)(?:[^\s;]+\(\d+\):_|<built-in_|nn\.Module:_)\S* \d+\s*$")
_SAMPLE_S = 0.01
DISTORTION = "Folded stacks hold counts, not times. The times here take a sample as 10 ms, which is py-spy's default."


def recognises(document: Document) -> bool:
    lines = [line for line in document.head.splitlines() if line.strip() and not line.startswith("#")]
    # The last line of the head may be cut short, or may be all there is of one very long stack.
    whole = lines[:-1] or document.text.strip().splitlines()[-1:]
    stacked = any(";" in line or re.search(r"\) \d+\s*$", line) for line in lines)
    return stacked and all(_LINE.fullmatch(line) or line.strip().isdigit() for line in whole[:20])


def folded_stacks(text: str, name: str = "") -> Iterator[tuple[list[str], float]]:
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        parts = _LINE.fullmatch(line)
        if parts is None or not math.isfinite(float(parts[2])):
            raise PerflabError(f"Line {number} of {name!r} is not a stack and a count: {line[:60]!r}.")
        yield (parts[1] or "<unattributed>").strip().split(";"), float(parts[2])


def read(documents: list[Document]) -> tuple[Recording, str]:
    tally, kinds, samples = Tally(), set(), 0.0
    sites: dict[str, Site] = {}
    ours, theirs = Forest(lines_run=False), Forest(lines_run=True)
    for document in documents:
        is_torchs = bool(_TORCHS.search(document.head))
        for frames, count in folded_stacks(document.text, document.name):
            if is_torchs:
                kind, node = "microseconds", ours.root(document.name, document.name)
                frames = [_TORCH_FRAME.sub(r"\3 (\1:\2)", frame) for frame in frames]
            elif head := _OUR_THREAD.fullmatch(frames[0]):
                kind, node, frames = head[2], ours.root((document.name, head[1]), head[1]), frames[1:]
            else:
                at = next((at for at, frame in enumerate(frames[:8]) if spy_thread(frame)), -1)
                thread = (spy_thread(frames[at]) if at >= 0 else None) or (0, document.name)
                kind, node, frames = "samples", theirs.root((document.name, thread), thread[1]), frames[at + 1 :]
                samples += count
            kinds.add(kind)
            stack = [sites.get(frame) or sites.setdefault(frame, parse_frame(frame)) for frame in frames]
            for site in grouped(stack) or [Site("<unattributed>")]:
                node = node.child(site)
            node.own += count * {"samples": _SAMPLE_S, "microseconds": 1e-6, "bytes": 1}[kind]
    if "bytes" in kinds and len(kinds) > 1:
        raise PerflabError("These stacks hold both bytes and times, which can't be merged.")
    ours.add_to(tally)
    theirs.add_to(tally)
    recording = Recording(tally, "bytes" if "bytes" in kinds else "s", samples=round(samples) or None)
    return (
        recording,
        DISTORTION if samples else "The file doesn't say in which mode it was recorded, or what that distorts.",
    )
