"""A few numbers for each output, by which a later run can be compared with this one, and which don't give it away.

An output is projected on a few random directions. Projections are linear, so the distance between two, over the length
of one, is about the outputs' own relative distance. The directions, and a factor that hides the size, come from a hash
of the inputs, which are not stored. Without the inputs the numbers say nothing, and yet two sets can be compared.
"""

import base64
import hashlib
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from perflab.accuracy.comparator import Comparator, kind_of, naming, pair_names
from perflab.accuracy.comparison import Comparison, worst_of
from perflab.accuracy.metrics.max_error import LEAST_LABEL_ERROR, NOISE_MARGIN, UNSTABLE, Expected, Limit
from perflab.accuracy.padding import MASKED
from perflab.accuracy.rounding import ROUNDING_OF_ONE, uniform
from perflab.accuracy.tensors import Tensor, as_tensor

if TYPE_CHECKING:
    import pandas as pd

# Stored fingerprints were made with all of these. To change one, change the name of the method too.
_METHOD = b"perflab fingerprint 1"
_DIRECTIONS, _WIDTH = 32, 1024
_LARGEST, _FINE = 1e25, 16
_LEAST_ID, _MIXED = 2048, 16
_STORED = "<f4"
# What storing the numbers in 32 bits can do to a distance.
_STORAGE_ERROR = 3e-7


class Fingerprint(NamedTuple):
    """Of one output on one input. `inputs` is a hash, and so is `form`: of the shape and of what is not finite.

    `kind` is `labels`, `numbers`, or `mixed` for numbers of very different sizes. `weight` turns a distance into an
    estimate of `max_error`, and `noise` is that estimate for rounding alone.
    """

    inputs: str
    output: str
    dtype: str
    form: str
    kind: str
    weight: float
    noise: float
    projections: str


def take_fingerprints(inputs: Mapping[str, Any], comparator: Comparator) -> Iterator[Fingerprint]:
    key = hashlib.sha256(b"".join([_METHOD, *(_contents(name, inputs[name]) for name in sorted(inputs))])).digest()
    labelled = any(each.tensor.holds_labels for each in comparator.expected.values())
    trials = comparator.trials(2 if labelled else 1)
    for name, expected in comparator.expected.items():
        tensor, kind = expected.tensor, _kind(expected)
        own, weight = _project(expected, tensor, kind, key), _weight(expected, kind)
        others = [other for each in trials if name in each and not tensor.unlike(other := as_tensor(each[name]))]
        errors = [_error(own, _project(expected, other, kind, key), kind, weight) for other in others]
        noise = float(f"{max([_rounding_of_one(expected, kind), *errors]):.2g}")
        text = base64.b64encode(own.astype(_STORED).tobytes()).decode()
        yield Fingerprint(
            _hash(key, b"inputs"),
            name,
            kind_of(comparator.outputs[name]),
            _form(expected, key),
            kind,
            weight,
            noise,
            text,
        )


def fingerprints_table(fingerprints: Sequence[Fingerprint]) -> "pd.DataFrame":
    import pandas as pd

    from perflab.core.frames import TEXT

    kinds = {name: TEXT if kind is str else kind for name, kind in Fingerprint.__annotations__.items()}
    return pd.DataFrame(fingerprints, columns=list(kinds)).astype(kinds)


def fingerprints_in(table: "pd.DataFrame | None") -> list[Fingerprint]:
    rows = () if table is None else table[list(Fingerprint._fields)].itertuples(index=False)
    return [Fingerprint(*row) for row in rows]


def compare_fingerprints(before: Sequence[Fingerprint], after: Sequence[Fingerprint], limit: Limit) -> Comparison:
    if not before or not after:
        return Comparison(gaps=(f"the {'result' if before else 'baseline'} holds no fingerprint of its outputs",))
    comparisons = []
    for inputs in dict.fromkeys(each.inputs for each in before):
        old, new = ({each.output: each for each in side if each.inputs == inputs} for side in (before, after))
        if not new:
            comparisons.append(Comparison(gaps=("the baseline ran on other inputs",)))
            continue
        pairs = pair_names(*({name: each.form for name, each in side.items()} for side in (old, new)))
        usable = [name for name in pairs if old[name].noise < UNSTABLE]
        comparisons += [_compare(old[name], new[pairs[name]], limit) for name in usable]
        retyped = ((name, old[name].dtype, new[other].dtype) for name, other in pairs.items())
        comparisons.append(
            Comparison(notes=tuple(f"the output {a!r} is {c}, not {b}" for a, b, c in retyped if b != c))
        )
        noise = tuple(f"rounding alone changes the output {name!r} entirely" for name in pairs if name not in usable)
        comparisons += [
            naming(list(old), list(new), pairs),
            Comparison(notes=noise) if usable else Comparison(gaps=noise),
        ]
    return worst_of(comparisons)


def _compare(old: Fingerprint, new: Fingerprint, limit: Limit) -> Comparison:
    title = f"the output {old.output!r}"
    if old.form != new.form or (old.kind == "labels") != (new.kind == "labels"):
        return Comparison(math.inf, limit.tolerance, f"{title} differs in shape or type, or in where it is not finite")
    ours, theirs = (
        np.frombuffer(base64.b64decode(each.projections), _STORED).astype(float).reshape(2, _DIRECTIONS)
        for each in (old, new)
    )
    error = _error(ours, theirs, old.kind, old.weight)
    most = max(limit.tolerance, NOISE_MARGIN * old.noise * limit.follows_noise)
    if old.kind == "labels" and error and not old.noise:
        error = max(error, LEAST_LABEL_ERROR)
    mismatch = f"{title} differs by about {error:.2g}, over the limit of {most:.2g}"
    return Comparison(error, most, "" if error <= most else mismatch)


def _error(ours: Any, theirs: Any, kind: str, weight: float) -> float:
    lengths, gaps = np.linalg.norm(ours, axis=1), np.linalg.norm(theirs - ours, axis=1)
    with np.errstate(all="ignore"):
        plain, fine = np.where(gaps <= _STORAGE_ERROR * lengths, 0, gaps / lengths).tolist()
    if kind == "labels":
        return float(min(1, plain**2 / 2))
    return float(max(plain * weight, fine if kind == "mixed" else 0))


def _kind(expected: Expected) -> str:
    tensor = expected.tensor
    if tensor.holds_labels:
        return "labels"
    values = expected.counted(tensor)
    ids = tensor.array.dtype.itemsize > 2 and values.dtype.kind == "f" and values.min(initial=0) > MASKED
    if ids and _LEAST_ID < values.max(initial=0) < 2**18 and np.array_equal(values, np.rint(values)):
        return "labels"
    return "mixed" if expected.scales.sizes[0] > _MIXED * expected.scales.sizes[-1] else "numbers"


def _weight(expected: Expected, kind: str) -> float:
    """The largest of many errors is a few times their root mean square, and it is set against the largest value."""
    if kind == "labels" or not expected.tensor.array.size:
        return 1.0
    shares = np.abs(expected.counted(expected.tensor)) / expected.scales.sizes[0]
    peak = max(1, math.sqrt(2 * math.log(shares.size)))
    return float(f"{min(1, peak * math.sqrt(np.mean(shares**2))) or 1:.1g}")


def _rounding_of_one(expected: Expected, kind: str) -> float:
    """Where it matters, to the nearest power of ten: it depends on the output's size, which is to stay unknown."""
    if kind == "labels" or not (share := ROUNDING_OF_ONE / expected.scales.sizes[0]) > 1e-4:
        return 0.0
    values = expected.counted(expected.tensor).real
    return min(1.0, 10.0 ** round(math.log10(share))) if (values >= 0).all() or (values <= 0).all() else 0.0


def _project(expected: Expected, tensor: Tensor, kind: str, key: bytes) -> Any:
    """Two rows: of the values, and of their logarithms, in which large values don't hide small ones."""
    if kind == "labels":
        scrambled = _scrambled(tensor.array) * (1 if expected.ignored is None else ~expected.ignored)
        views = [scrambled, scrambled]
    else:
        values = np.ascontiguousarray(expected.counted(tensor)).view(np.float64)
        views = [np.clip(values, -_LARGEST, _LARGEST), np.arcsinh(np.clip(values, -_LARGEST, _LARGEST) * _FINE)]
    key += _form(expected, key).encode()
    size = views[0].size
    width, height = min(_WIDTH, size) or 1, math.ceil(size / _WIDTH)
    rows = []
    for number, view in enumerate(views):
        drawn = uniform(key + bytes([number]), 1 + (width + height) * _DIRECTIONS)
        right, left = np.split(drawn[1:].reshape(-1, _DIRECTIONS), [width])
        matrix = np.pad(np.ravel(view), (0, width * height - size)).reshape(height, width)
        # Not a matrix product: that would wake BLAS's threads, which then spin beside the race.
        rows.append(2 ** (10 * drawn[0]) * (np.einsum("hw,wd->hd", matrix, right) * left).sum(axis=0))
    return np.array(rows)


def _scrambled(labels: Any) -> Any:
    """A number from -1 to 1 for each label, so that neighbours are as far apart as any two."""
    distinct, places = np.unique(labels.astype(str) if labels.dtype.kind == "O" else labels, return_inverse=True)
    texts = (str(each if isinstance(each, str | bytes) else int(each)) for each in np.nan_to_num(distinct).tolist())
    codes = np.array([zlib.crc32(text.encode(errors="replace")) for text in texts], np.uint64)
    return ((codes * np.uint64(0x9E3779B97F4A7C15)).view(np.int64) / 2.0**63)[places].reshape(labels.shape)


def _form(expected: Expected, key: bytes) -> str:
    tensor, odd = expected.tensor, b""
    if not tensor.holds_labels:
        numbers = (
            tensor.numbers.real if expected.ignored is None else np.where(expected.ignored, 0, tensor.numbers.real)
        )
        places = np.flatnonzero(~np.isfinite(numbers))
        odd = places.astype("<i8").tobytes() + np.nan_to_num(numbers.flat[places]).astype("<f8").tobytes()
    return _hash(key, repr((tensor.array.shape, tensor.keys, tensor.parts)).encode() + odd)


def _contents(name: str, value: Any) -> bytes:
    tensor = as_tensor(value)
    array = tensor.array
    data = repr(array.tolist()).encode(errors="replace") if array.dtype.kind in "OU" else array.tobytes()
    return hashlib.sha256(repr((name, array.shape, tensor.keys)).encode(errors="replace") + data).digest()


def _hash(key: bytes, data: bytes) -> str:
    return hashlib.blake2b(data, key=key, digest_size=8).hexdigest()
