"""Telling a language model from its inputs."""

from collections.abc import Sequence

from perflab.core.errors import PerflabError
from perflab.engines.decoding import KNOWN, PAST, POSITIONS, TOKENS, DecoderSpec, Past
from perflab.engines.protocol import InputSpec

_WANTED = "perflab generates with a causal language model that takes input_ids, and a cache that grows."


def spec_of(inputs: Sequence[InputSpec]) -> DecoderSpec:
    by_name = {each.name: each for each in inputs if not each.optional}
    if encoder := [name for name in by_name if "encoder" in name]:
        raise PerflabError(f"The model takes {encoder[0]!r}, so it is half of an encoder-decoder. {_WANTED}")
    if "token_type_ids" in by_name:
        raise PerflabError(f"The model takes 'token_type_ids', as an encoder does, so `run` is for it. {_WANTED}")
    pasts = [each for name, each in by_name.items() if PAST.match(name) and len(each.shape or ()) > 2]
    others = {name: each.dtype for name, each in by_name.items() if each not in pasts}
    if TOKENS not in others or others.keys() - KNOWN:
        unknown = [name for name in others if name not in KNOWN]
        raise PerflabError(f"The model takes {', '.join(map(repr, unknown[:3])) or 'no input_ids'}. {_WANTED}")
    if isinstance(length := (by_name[TOKENS].shape or (None,))[-1], int):
        raise PerflabError(
            f"The model takes exactly {length} tokens at a time, so it can't both read a prompt and go on from it. "
            "Name a merged decoder, or let `convert` export one."
        )
    context = by_name[POSITIONS].limit if POSITIONS in by_name else None
    return DecoderSpec(others, list(map(_past, pasts)), vocabulary=by_name[TOKENS].limit, context=context)


def _past(spec: InputSpec) -> Past:
    declared = spec.shape or ()
    shown = getattr(spec, "sizes", ()) or [None] * len(declared)
    shape = tuple(dim if isinstance(dim, int) else size for dim, size in zip(declared, shown, strict=True))
    if shape.count(None) != 2:
        raise PerflabError(
            f"The input {spec.name!r} must leave just its batch and its length open, and has the shape {declared}. "
            + _WANTED
        )
    return Past(spec.name, spec.dtype, shape)
