"""Whether the output check catches planted faults and passes right set-ups, beside Polygraphy's default comparison."""

import contextlib
import functools
import itertools
import math
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization
from polygraphy.comparator import Comparator, IterationResult, RunResults
from polygraphy.logger import G_LOGGER

import perflab
from benchmarks.figure import Figure, trials
from benchmarks.seeded import faults
from benchmarks.seeded.subjects import FOLDER, Subject, plain_outputs, subjects
from perflab.accuracy.comparison import DIFFER, MATCH, NOT_CHECKED, Comparison
from perflab.accuracy.fingerprints import Fingerprint, compare_fingerprints
from perflab.models.variants import resolve_variants
from perflab.runner.checking.terms import Terms
from perflab.runner.context import open_context
from perflab.runner.fixture import Fixture, prepare_fixture
from perflab.runner.plan import RacePlan
from perflab.timing.measurements import Measurements

_FAULTS_EACH, _STORED_EVERY, _MOST_DRAWS = 40, 3, 400
_CHANGED = 0.01
_SETUPS: list[dict[str, Any]] = [{}, {"level": "basic"}, {"level": "extended"}, {"threads": 1}, {"engine": "openvino"}]
_FAILED = "failed"


@dataclass
class Judge:
    """What `run` does with a variant before it times it."""

    fixture: Fixture
    outputs: Any = None

    def __call__(self, setup: dict[str, Any]) -> tuple[str, bool]:
        """perflab's word on the outputs, and whether Polygraphy passes them. Those of the first input are kept."""
        (variant,) = resolve_variants({"model": self.fixture.plan.model}, {"variant": setup})
        prepared, measurements, seen = self.fixture.ready(variant), Measurements(["variant"], by_process=True), []
        group = self.fixture.group({"variant": prepared}, measurements)
        group.judge = lambda prepared, answers: seen.append(answers.own[0]) or self.fixture.judge(prepared, answers)  # type: ignore[func-returns-value]
        # One whose outputs have other shapes is refused as another model.
        with contextlib.suppress(perflab.PerflabError):
            list(group(["variant"]))
        if not seen:
            return _FAILED, False
        _log(prepared.comparison or Comparison())
        assert self.fixture.reference is not None
        self.outputs = list(seen[0].values())
        return prepared.comparison.status if prepared.comparison else DIFFER, _peer_passes(
            self.fixture.reference.outputs, seen[0]
        )


@contextlib.contextmanager
def _judge(subject: Subject, real: bool = False) -> Iterator[Judge]:
    inputs, shapes = (subject.real, None) if real else (None, subject.shapes)
    plan = RacePlan(subject.file, resolve_variants({"model": subject.file}, None), inputs, shapes, terms=Terms())
    with open_context("run", 600) as context:
        yield Judge(prepare_fixture(plan, context))


def _log(found: Comparison, how: str = "") -> None:
    print(f"  {how}{found.status}, {found.error:.2g} of {found.limit:.2g}. {found.reason or ''}", file=sys.stderr)


def _peer_passes(expected: Any, found: Any) -> bool:
    results = RunResults()
    results["reference"], results["variant"] = [IterationResult(dict(expected))], [IterationResult(dict(found))]
    with G_LOGGER.verbosity(G_LOGGER.CRITICAL):
        return bool(Comparator.compare_accuracy(results))


def _distance(expected: Any, found: Any) -> float:
    if expected.shape != found.shape or not np.isfinite(found).all():
        return math.inf
    return float(np.linalg.norm(found.astype(float) - expected) / np.linalg.norm(expected))


def _planted(subject: Subject, folder: Path) -> Iterator[tuple[str, Path]]:
    """Faults that run, and move the answer on real data by 1%, or by more than a lossy file is off its source."""
    original, rng, seen = onnx.load(subject.file), np.random.default_rng(0), set()
    expected = subject.answer(plain_outputs(subject.file, subject.real))
    lost = _distance(subject.answer(plain_outputs(subject.exact, subject.real)), expected) if subject.exact else 0
    for number, kind in zip(range(_MOST_DRAWS), itertools.cycle(faults.KINDS), strict=False):
        (model := onnx.ModelProto()).CopyFrom(original)
        try:
            if (what := kind(model, rng)) in seen:
                continue
            seen.add(what)
            outputs = plain_outputs(data := model.SerializeToString(), subject.real)
            moved = _distance(expected, subject.answer(outputs))
        except Exception:
            continue
        if moved > max(_CHANGED, lost):
            print(f"{subject.name}, {what}: the answer moves by {moved:.2g}", file=sys.stderr)
            (file := folder / f"fault{number}.onnx").write_bytes(data)
            yield kind.__name__.replace("_", " "), file
            file.unlink()


def _stored_catches(subject: Subject, file: Path, baseline: Sequence[Fingerprint]) -> bool:
    """What `check` does when the baseline's model is gone. A gap fails it too."""
    try:
        with _judge(replace(subject, file=file)) as judge:
            reference = judge.fixture.reference
            assert reference is not None
            found = compare_fingerprints(baseline, reference.fingerprints(), reference.limit)
    except perflab.PerflabError:
        return True
    _log(found, "stored: ")
    return found.status != MATCH


def _faults(subject: Subject, count: int) -> Counter[str]:
    tally = Counter[str]()
    with tempfile.TemporaryDirectory() as folder, _judge(subject) as judge:
        assert judge.fixture.reference is not None
        baseline = judge.fixture.reference.fingerprints()
        for number, (kind, file) in enumerate(itertools.islice(_planted(subject, Path(folder)), count)):
            status, peer_passes = judge({"model": file})
            tally.update({"all": 1, kind: 1, "caught": status in (DIFFER, _FAILED), "peer": not peer_passes})
            if number % _STORED_EVERY == 0:
                tally.update({"stored": 1, "stored caught": _stored_catches(subject, file, baseline)})
    return tally


def _lossy_forms(subject: Subject) -> Iterator[Subject]:
    """Made under a loose limit, since they are held to themselves. ResNet is quantised statically."""
    for name in () if subject.exact else ("float16", "quantize_int8"):
        file = FOLDER / f"{subject.file.stem}.{subject.name[:6]}.{name}.onnx"
        if not file.exists() and (subject.name, name) == ("ResNet-50", "quantize_int8"):
            reader = type("Reader", (), {"get_next": functools.partial(next, iter([subject.real]), None)})
            quantization.quantize_static(
                subject.file, file, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
            )
        elif not file.exists():
            perflab.optimize(subject.file, on=[name], output=file, shapes=subject.shapes, tolerance=10)
        yield replace(subject, name=f"{subject.name}, {name}", file=file, exact=subject.file)


def _setups(subject: Subject) -> Counter[str]:
    """One is right if on real data it is within 1% of float32's answer, or twice as far off as its lossy file."""
    tally, broken = Counter[str](), []
    exact = subject.answer(plain_outputs(subject.exact or subject.file, subject.real))
    lost = _distance(exact, subject.answer(plain_outputs(subject.file, subject.real))) if subject.exact else 0
    for real in (True, False):
        with _judge(subject, real) as judge:
            for setup in _SETUPS:
                print(f"{subject.name}, {'real' if real else 'generated'} inputs, {setup}", file=sys.stderr)
                status, peer_passes = judge(setup)
                if status == _FAILED:
                    tally[status] += 1
                    continue
                if real and (moved := _distance(exact, subject.answer(judge.outputs))) > max(_CHANGED, 2 * lost):
                    print(
                        f"  It is broken: the answer moves by {moved:.2g}, and in the file by {lost:.2g}",
                        file=sys.stderr,
                    )
                    broken.append(setup)
                if setup in broken:
                    tally.update({"broken": 1, "broken caught": status == DIFFER})
                else:
                    tally.update({status: 1, "all": 1, "peer": not peer_passes})
    return tally


def _wrongly(measure: str, tally: Counter[str]) -> Figure:
    others = f"{tally[NOT_CHECKED]} not checked; {tally[_FAILED]} more don't run"
    measured = f"{tally[DIFFER]} of {tally['all']} ({others}); Polygraphy {tally['peer']}"
    return Figure(f"right set-ups called wrong, {measure}", measured, "none", not tally[DIFFER])


def measure(scale: float) -> Iterator[Figure]:
    total, exact, lossy = Counter[str](), Counter[str](), Counter[str]()
    for subject in subjects():
        for form in (subject, *_lossy_forms(subject)):
            (lossy if form.exact else exact).update(_setups(form))
    yield _wrongly("float32", exact)
    yield _wrongly("float16 and int8 files", lossy)
    both = exact + lossy
    yield Figure("set-ups that an engine really breaks, called wrong", f"{both['broken caught']} of {both['broken']}")
    for subject in subjects():
        total += (tally := _faults(subject, trials(_FAULTS_EACH, scale)))
        measured = f"{tally['caught']} of {tally['all']}; Polygraphy {tally['peer']}"
        yield Figure(f"faults caught in {subject.name}", measured)
    kinds = ", ".join(f"{name} {total[name]}" for name in (each.__name__.replace("_", " ") for each in faults.KINDS))
    measured = f"{total['caught']} of {total['all']} ({kinds}); Polygraphy {total['peer']}"
    yield Figure(
        "faults caught in all", measured, "at least 99% of 300", total["caught"] >= 0.99 * max(300, total["all"])
    )
    yield Figure("every third, by a stored baseline's fingerprints", f"{total['stored caught']} of {total['stored']}")
