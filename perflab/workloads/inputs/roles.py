"""What a model's inputs are for, as far as their names and shapes tell: masks, lengths, and a decoder's past."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from perflab.accuracy.padding import marks_padding
from perflab.engines.past_spec import PastSpec
from perflab.engines.protocol import InputSpec

_LENGTH = re.compile(r"(seq(uence)?_?)?lengths?|(^|_)(seq_?)?lens?($|_|(?=\d))")
# These count something other than the real steps of a padded sequence.
_OTHER_COUNT = re.compile(r"(^|_)(max|min|past|total|cache)|seqlens_k")
_PAST = re.compile(r"past|(^|[_.])(key|value|k|v|kv)_?cache|cache_?(key|value|k|v)($|[_.\d])")
_CROSS = re.compile(r"encoder|cross")
_COMPANION = re.compile(r"mask|position|token_type|segment|type_id")
_STATE = re.compile(r"state|cache|past|^[hc]_?(0|n|in)?$")
_TIME = re.compile(r"time|seq|len|frame|sample|token|step|phoneme|^t$")
_FEATURES = re.compile(r"feat|mel|chan|dim$|hidden|embed|freq|bins|^[cdf]$")
_MEL_BINS = 80


class Axis(NamedTuple):
    input: str
    place: int


@dataclass(frozen=True)
class Decoder:
    """The axes of a model that attends to a past.

    `pasts` count the earlier tokens, `tokens` the new ones (the ids first), and `masks` both together. `memories` have
    the length of an encoder's output, and `heads` are the axes of a past that the weights decide.
    """

    pasts: tuple[Axis, ...] = ()
    tokens: tuple[Axis, ...] = ()
    masks: tuple[Axis, ...] = ()
    memories: tuple[Axis, ...] = ()
    batches: tuple[Axis, ...] = ()
    heads: tuple[Axis, ...] = ()


def with_ranks(specs: Sequence[InputSpec], shapes: Mapping[str, Sequence[int]]) -> list[InputSpec]:
    """The inputs that are in `shapes`. One that declares no shape gets an unnamed dimension for each axis."""
    return [
        spec if spec.shape is not None else replace(spec, shape=(None,) * len(shapes[spec.name]))
        for spec in specs
        if spec.name in shapes
    ]


def true_means_padding(spec: InputSpec) -> bool:
    return marks_padding(spec.name, spec.dtype)


def is_mask(spec: InputSpec) -> bool:
    return "mask" in spec.name.lower() or true_means_padding(spec)


def is_segments(spec: InputSpec) -> bool:
    """Whether it says which of two sentences each token is in."""
    return "int" in spec.dtype and bool(re.search("token_type|segment|type_id", spec.name.lower()))


def is_length(spec: InputSpec) -> bool:
    return "int" in spec.dtype and not is_mask(spec) and bool(_LENGTH.search(spec.name.lower()))


def length_inputs(specs: Sequence[InputSpec], values: Mapping[str, Any]) -> dict[str, int]:
    """Each input that holds the lengths of padded sequences, with the size of the time axis that it follows."""
    shapes = {name: value.shape for name, value in values.items() if hasattr(value, "shape")}
    followed = time_axes(specs, shapes).items()
    return {name: shapes[time.input][time.place] for name, time in followed if not _OTHER_COUNT.search(name.lower())}


def time_axes(specs: Sequence[InputSpec], shapes: Mapping[str, Sequence[int]]) -> dict[str, Axis]:
    """The axis that each input with a length in its name follows."""
    specs = with_ranks(specs, shapes)
    return {
        lengths.name: Axis(sequence.name, _time_axis(sequence, lengths, specs, shapes))
        for lengths, sequence in sequences_of_lengths(specs)
    }


def sequences_of_lengths(specs: Sequence[InputSpec]) -> list[tuple[InputSpec, InputSpec]]:
    """Each lengths input with its sequence: by name, or else by their order among the inputs."""
    lengths = [spec for spec in specs if is_length(spec)]
    others = [spec for spec in specs if spec not in lengths]
    sequences = [spec for spec in others if len(_dims(spec)) > 1] or [spec for spec in others if _dims(spec)]
    main = [spec for spec in sequences if not (is_mask(spec) or _is(spec, _COMPANION) or _is(spec, _STATE))]
    main = main or sequences
    if not main:
        return []
    pairs = {}
    for spec in lengths:
        best = max([*main, *sequences], key=lambda sequence: _likeness(spec.name, sequence.name))
        if _likeness(spec.name, best.name):
            pairs[spec] = best
    left = [spec for spec in lengths if spec not in pairs]
    free = [spec for spec in main if spec not in pairs.values()] or main
    for place, spec in enumerate(left):
        before = [each for each in free if specs.index(each) < specs.index(spec)] or free
        # Lengths come after their sequence, but an input that is fixed in size is less likely to be one.
        varying = [each for each in before if not all(isinstance(dim, int) for dim in _dims(each)[1:])] or before
        pairs[spec] = free[place] if len(left) == len(free) else varying[-1]
    return list(pairs.items())


def batch_axis(spec: InputSpec) -> int:
    return next((place for place, dim in enumerate(_dims(spec)) if "batch" in str(dim).lower()), 0)


def find_decoder(specs: Sequence[InputSpec]) -> Decoder:
    """All its axes are empty for a model of another kind."""
    caches = {spec: place for spec in specs if (place := _past_axis(spec)) is not None}
    pasts = [Axis(spec.name, place) for spec, place in caches.items() if not _is(spec, _CROSS)]
    own = [spec for spec in specs if spec not in caches and _dims(spec) and not _is(spec, _CROSS)]
    if any("decoder_input" in spec.name for spec in own):
        own = [spec for spec in own if re.search("decoder|position", spec.name)]
    masks = [spec for spec in own if is_mask(spec) and len(_dims(spec)) > 1]
    if not pasts and not any(re.search("past|total", str(_dims(spec)[-1])) for spec in masks):
        return Decoder()
    sources = [spec for spec in own if len(_dims(spec)) > 1 and not (is_mask(spec) or _is(spec, _COMPANION))]
    ids = sorted(sources, key=lambda spec: not re.search("input_ids|inputs_embeds|token", spec.name))[:1]
    companions = [spec for spec in own if _is(spec, _COMPANION) and not is_mask(spec)]
    tokens = [
        Axis(spec.name, len(_dims(spec)) - (1 if "int" in spec.dtype else min(2, len(_dims(spec)) - 1))) for spec in ids
    ]
    tokens += [Axis(spec.name, len(_dims(spec)) - 1) for spec in companions]
    tokens += [Axis(spec.name, len(_dims(spec)) - 2) for spec in masks if len(_dims(spec)) > 2 and _dims(spec)[-2] != 1]
    encoded = [spec for spec in specs if _is(spec, _CROSS) and spec not in caches and len(_dims(spec)) > 1]
    memories = [Axis(spec.name, 1) for spec in encoded]
    memories += [Axis(spec.name, place) for spec, place in caches.items() if _is(spec, _CROSS)]
    batches = [Axis(spec.name, 0) for spec in (*ids, *masks, *encoded)]
    batches += [Axis(spec.name, len(_dims(spec)) - 2) for spec in companions if len(_dims(spec)) > 1]
    batches += [Axis(spec.name, len(_dims(spec)) - 4) for spec in caches if len(_dims(spec)) > 3]
    heads = [
        Axis(spec.name, place)
        for spec, length in caches.items()
        for place in range(len(_dims(spec)))
        if place not in (length, max(0, len(_dims(spec)) - 4), batch_axis(spec))
    ]
    totals = [Axis(spec.name, len(_dims(spec)) - 1) for spec in masks]
    return Decoder(*map(tuple, (pasts, tokens, totals, memories, batches, heads)))


def _past_axis(spec: InputSpec) -> int | None:
    dims = _dims(spec)
    if len(dims) < 3 or is_mask(spec):
        return None
    named = [place for place, dim in enumerate(dims) if "past" in str(dim).lower()]
    if not _is(spec, _PAST):
        return named[0] if named else None
    shown = spec.sizes if isinstance(spec, PastSpec) else (None,) * len(dims)
    first = max(1, len(dims) - 3)
    free = [place for place in range(first, len(dims)) if not isinstance(dims[place], int) and not shown[place]]
    # Exporters that number their dimensions put the input's name in each, so several may hold "past".
    for places in (named, [place for place in free if _TIME.search(str(dims[place]).lower())], free):
        if len(places) == 1:
            return places[0]
    return len(dims) - 2


def _time_axis(spec: InputSpec, lengths: InputSpec, specs: list[InputSpec], shapes: Mapping[str, Sequence[int]]) -> int:
    dims, shape, count = _dims(spec), shapes[spec.name], shapes[lengths.name][:1]
    batch_name = next((dim for dim in _dims(lengths)[:1] if isinstance(dim, str)), "")
    if batch_name in dims:
        batch = dims.index(batch_name)
    elif count and count[0] != shape[0] and count[0] in shape:
        batch = shape.index(count[0])
    elif not count and len(dims) == 2 and isinstance(dims[1], int) and not isinstance(dims[0], int):
        return 0
    else:
        batch = batch_axis(spec)
    masked = [shapes[each.name][-1] for each in specs if is_mask(each) and len(_dims(each)) == 2]

    def evidence(place: int) -> tuple[bool, ...]:
        name = dims[place].lower() if isinstance(dims[place], str) else ""  # type: ignore[union-attr]
        return (
            not isinstance(dims[place], int),
            bool(_TIME.search(name)),
            not _FEATURES.search(name),
            shape[place] in masked,
            shape[place] > 1,
            # NeMo puts the features first.
            spec.name.endswith("_signal") and place == len(dims) - 1,
            shape[place] != _MEL_BINS,
        )

    return max((place for place in range(len(dims)) if place != batch), key=evidence, default=0)


def _likeness(lengths: str, sequence: str) -> tuple[int, int] | tuple[()]:
    """How well the rest of a lengths input's name fits a sequence's, or nothing if no word is shared."""
    ours, theirs = _words(_LENGTH.sub("_", lengths.lower())), _words(sequence.lower())
    shared = sum(any(_same_word(word, other) for other in theirs) for word in ours)
    return (shared, -len(theirs)) if shared else ()


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", name)


def _same_word(first: str, second: str) -> bool:
    """One may be short for the other, as `feat` is for `features`."""
    shared = max(3, min(len(first), len(second)) - 1)
    return first[:shared] == second[:shared]


def _dims(spec: InputSpec) -> tuple[int | str | None, ...]:
    return spec.shape or ()


def _is(spec: InputSpec, pattern: re.Pattern[str]) -> bool:
    return bool(pattern.search(spec.name.lower()))
