"""Greedy generation in a worker: timed, free, or with another model's tokens forced on it."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from perflab.core.errors import PerflabError
from perflab.engines.decoding import Decoder, DecoderSpec
from perflab.engines.server import WorkerServer
from perflab.timing.turns import Sync, Timing, synchroniser, warm_again
from perflab.workers.serving import resident
from perflab.workloads.workload import Workload

PROMPT, DECODING = "prompt", "decoding"
# An engine may compile anew for a first step, and again once it sees the cache grow.
_WARMING_STEPS = 4
_HOPELESS = -30


class Generation(Workload):
    """A case is one of the `prompts`: its number, and its rows of tokens. No token ends a generation early."""

    phase = DECODING

    def __init__(
        self, spec: DecoderSpec, prompts: Sequence[tuple[int, Any]], new_tokens: int, sync: Sync | None = None
    ) -> None:
        self.cases, self._spec, self._prompts = len(prompts), spec, prompts
        self._new_tokens, self._sync = new_tokens, sync

    def start(self, server: WorkerServer) -> float:
        self._decoder, self._wait = server.decoder(self._spec), synchroniser(self._sync)
        # The longest leaves the engine with all the memory that it will need.
        longest = max((rows for _, rows in self._prompts), key=np.size)
        first_s, *_, self._step_s = self._times(longest, min(_WARMING_STEPS, self._new_tokens))
        return first_s

    def turn(self, case: int, rewarm: bool) -> list[Timing]:
        number, rows = self._prompts[case]
        # With one token, since a service would not have seen the prompt's shape.
        warm_again(lambda: self._times(rows[:, :1], 1)[0], self._step_s)
        cpu = time.process_time()
        first, *rest = self._times(rows, self._new_tokens)
        busy = (time.process_time() - cpu) / (first + sum(rest))
        return [
            Timing(times, busy * sum(times) / len(times), number, phase, [number] * len(times))
            for phase, times in ((PROMPT, [first]), (DECODING, rest))
        ]

    def _times(self, rows: Any, count: int) -> list[float]:
        marks = [time.perf_counter()]
        for _ in _steps(self._decoder, rows, count):
            self._wait()
            marks.append(time.perf_counter())
        times: list[float] = np.diff(marks).tolist()
        return times


def _steps(decoder: Decoder, rows: Any, count: int, forced: Sequence[int] = ()) -> Iterator[Any]:
    """The logits of each new token, by row."""
    decoder.begin(len(rows), rows.shape[1] + count)
    for step in range(count):
        logits = decoder.feed(rows)[:, -1]
        rows = np.full((len(rows), 1), forced[step]) if forced else logits.argmax(-1)[:, None]
        yield logits


def stepwise(spec: DecoderSpec, rows: Any, count: int, forced: Sequence[int] = ()) -> Any:
    """On the loaded model: the last row's logits for each new token, less their median."""
    steps = _steps(resident(WorkerServer).decoder(spec), rows, count, forced)
    return _centred(np.array([logits[-1].astype(np.float32) for logits in steps]))


def greedy(spec: DecoderSpec, rows: Any, count: int) -> list[int]:
    return [int(logits[-1].argmax()) for logits in _steps(resident(WorkerServer).decoder(spec), rows, count)]


def at_once(spec: DecoderSpec, rows: Any, count: int, forced: Sequence[int]) -> Any:
    """As `stepwise` but for rounding, and in one call where the model gives the logits of every token."""
    tokens = np.array([[*rows[-1], *forced[: count - 1]]])
    (decoder := resident(WorkerServer).decoder(spec)).begin(1, tokens.size)
    logits = decoder.feed(tokens, count)[0]
    return _centred(logits.astype(np.float32)) if len(logits) == count else stepwise(spec, rows, count, forced)


def _centred(logits: Any) -> Any:
    """An error is relative to the largest value, and neither what all logits share nor a hopeless one sways a choice.

    Either can be 1,000, and would hide a real error.
    """
    return (logits - np.nan_to_num(np.median(logits, -1, keepdims=True), posinf=0, neginf=0)).clip(_HOPELESS)


def require_causal(spec: DecoderSpec) -> None:
    """A model with no cache may be an encoder, whose earlier logits change with a later token."""
    decoder, found = resident(WorkerServer).decoder(spec), []
    for last in (1, 2):
        decoder.begin(1, 2)
        found.append(decoder.feed(np.array([[0, last]]), 2)[0])
    gaps = abs(found[0] - found[1]).max(-1)
    if found[0].shape != (2, spec.vocabulary or found[0].shape[-1]) or gaps[0] > 0.1 * gaps[-1]:
        raise PerflabError("This is no causal language model: it doesn't give each next token's logits. Use `run`.")


class Divergences:
    """Holds a reference in a worker, for a quick figure on one model after another."""

    def keep(self, spec: DecoderSpec, cases: Sequence[tuple[Any, Sequence[int], Any]]) -> None:
        """Each case is a prompt's rows, the reference's tokens, and its logits."""
        self._spec, self._cases = spec, [(rows, forced, _logarithms(logits)) for rows, forced, logits in cases]

    def mean(self) -> float:
        """The KL divergence of the loaded model, for each token."""
        gaps = (
            (np.exp(expected) * (expected - _logarithms(at_once(self._spec, rows, len(forced), forced)))).sum(-1).mean()
            for rows, forced, expected in self._cases
        )
        return float(np.nan_to_num(np.mean(list(gaps)), nan=np.inf))


def _logarithms(logits: Any) -> Any:
    shifted = (logits - logits.max(-1, keepdims=True)).clip(-100)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
