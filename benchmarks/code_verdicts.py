"""`compare` on code whose true ratio is known, beside `%timeit` and `torch.utils.benchmark`.

Every tool has one second for the pair; perflab may use less. The peers give no verdict, so they count as
calling a difference when their own spreads don't overlap: mean and deviation, or the quartiles.
"""

import functools
import math
import timeit
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from IPython import InteractiveShell
from torch.utils.benchmark import Timer

import perflab
from benchmarks.figure import Figure, trials
from benchmarks.load import CONDITIONS, machine

_BUDGET_S = 1.0
_SOURCE = """
import itertools
def work(steps):
    x = 0.5
    for _ in itertools.repeat(None, steps):
        x = x * 0.999 + 0.001
"""
Code = Callable[[], object]


class Answer(NamedTuple):
    ratio: float
    verdict: str


def measure(scale: float) -> Iterator[Figure]:
    probe = _work()
    steps = round(100_000 * 1e-3 / sorted(timeit.repeat(lambda: probe(100_000), number=1, repeat=101))[50], -2)
    for condition in CONDITIONS:
        with machine(condition):
            # Two functions of one source, as in two blocks of a cell.
            same = _trials(lambda: [functools.partial(_work(), int(steps)) for _ in "ab"], trials(200, scale), 10)
            # One function, with 1% more steps.
            longer = [functools.partial(probe, round(steps * factor)) for factor in (1, 1.01)]
            changed = _trials(lambda pair=longer: pair, trials(100, scale), 4)
        wrong = {tool: _share(answers, "faster", "slower") for tool, answers in same.items()}
        yield Figure(
            f"identical code called faster or slower, {condition}",
            _counts(same, wrong),
            "at most 5%",
            wrong["perflab"] <= 0.05,
        )
        found = {tool: _share(answers, "slower") for tool, answers in changed.items()}
        target = ("at least 95%", found["perflab"] >= 0.95) if condition == "idle" else ("", None)
        yield Figure(f"a 1% change in a 1 ms function found within 1 s, {condition}", _counts(changed, found), *target)
        errors = {tool: _rms(answers, 1.01) for tool, answers in changed.items()}
        gains = {tool: error / errors["perflab"] for tool, error in errors.items() if tool != "perflab"}
        peers = "; ".join(f"{tool} {errors[tool]:.1%}, {gain:.0f}x ours" for tool, gain in gains.items())
        target = ("at least 10x smaller", min(gains.values()) >= 10) if condition == "loaded" else ("", None)
        yield Figure(f"rms error of that ratio, {condition}", f"perflab {errors['perflab']:.2%}; {peers}", *target)


def _work() -> Callable[[int], None]:
    names: dict[str, Any] = {}
    exec(_SOURCE, names)
    return names["work"]


def _trials(pair: Callable[[], list[Code]], count: int, peers_every: int) -> dict[str, list[Answer]]:
    tools = {"perflab": _perflab, "`%timeit`": _timeit, "torch": _torch}
    answers: dict[str, list[Answer]] = {tool: [] for tool in tools}
    for trial in range(count):
        for tool, race in tools.items():
            if tool == "perflab" or trial % peers_every == 0:
                answers[tool].append(race(*pair()))
    return answers


def _perflab(a: Code, b: Code) -> Answer:
    row = perflab.compare({"a": a, "b": b}, _BUDGET_S).frame.iloc[1]
    return Answer(row["ratio"], row["verdict"])


def _timeit(a: Code, b: Code) -> Answer:
    def spread(code: Code) -> tuple[float, float, float]:
        shell = InteractiveShell.instance()
        shell.user_ns["code"] = code
        timed = shell.run_line_magic("timeit", f"-q -o -r 7 -n {math.ceil(_BUDGET_S / 2 / 7 / 1e-3)} code()")
        return timed.average - timed.stdev, timed.average, timed.average + timed.stdev

    return _from_spreads(spread(a), spread(b))


def _torch(a: Code, b: Code) -> Answer:
    def spread(code: Code) -> tuple[float, float, float]:
        timed = Timer("code()", globals={"code": code}).blocked_autorange(min_run_time=_BUDGET_S / 2)
        times = sorted(timed.times)
        return times[len(times) // 4], timed.median, times[len(times) * 3 // 4]

    return _from_spreads(spread(a), spread(b))


def _from_spreads(a: tuple[float, float, float], b: tuple[float, float, float]) -> Answer:
    return Answer(b[1] / a[1], "slower" if b[0] > a[2] else "faster" if b[2] < a[0] else "unclear")


def _share(answers: list[Answer], *verdicts: str) -> float:
    return sum(answer.verdict in verdicts for answer in answers) / len(answers)


def _rms(answers: list[Answer], truth: float) -> float:
    return math.sqrt(sum((answer.ratio / truth - 1) ** 2 for answer in answers) / len(answers))


def _counts(answers: dict[str, list[Answer]], shares: dict[str, float]) -> str:
    return "; ".join(f"{tool} {round(shares[tool] * len(each))} of {len(each)}" for tool, each in answers.items())
