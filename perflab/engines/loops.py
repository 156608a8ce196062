"""Greedy generation as plain code, to follow an engine's recipe."""

import re

from perflab.engines.decoding import KNOWN, DecoderSpec

_VALUES = dict(
    zip(
        KNOWN,
        ["[fed]", "np.ones((1, total))", "[range(earlier, total)]", "[earlier > 0]", "range(earlier, total)", "1", "1"],
        strict=True,
    )
)
_LOOP = """
import numpy as np

def generate(tokens, new_tokens):  # from ids, as tokenizer(text)["input_ids"] gives them, to those that follow
    tokens, start, earlier = list(tokens), len(tokens), 0
{start}
    for _ in range(new_tokens):
        fed, total = tokens[earlier:], len(tokens)
        inputs = {{{inputs}}}
{step}
        tokens.append(int(logits.reshape(-1, logits.shape[-1])[-1].argmax()))
        earlier = {earlier}
    return tokens[start:]
"""
_COPIED = (
    """    pasts = {pasts}
    presents = {presents}
    names = {outputs}
    cache = {{name: np.zeros(shape, dtype) for name, (dtype, shape) in zip(pasts, {forms})}}""",
    """        outputs = dict(zip(names, run(inputs | cache)))
        logits, cache = outputs[{logits!r}], {{name: outputs[each].copy() for name, each in zip(pasts, presents)}}""",
)
_IN_PLACE = (
    """    binding, most = session.io_binding(), len(tokens) + new_tokens
    binding.bind_output({logits!r})
    pasts = {pasts}
    presents = {presents}
    cache = [ort.OrtValue.ortvalue_from_numpy(np.zeros(shape, dtype)) for dtype, shape in {forms}]
    for past, present, value in zip(pasts, presents, cache):
        binding.bind_ortvalue_input(past, value)
        binding.bind_ortvalue_output(present, value)""",
    """        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output({logits!r})
        session.run_with_iobinding(binding)
        logits = binding.get_outputs()[0].numpy()""",
)


def generation_code(spec: DecoderSpec, outputs: list[str], in_place: bool = False) -> str:
    """It defines `generate`, on the recipe's `run` or, `in_place`, on its onnxruntime `session`."""
    logits, presents = spec.outputs(outputs)
    sizes = (", ".join(map(str, each.sizes(1, -1 * in_place))).replace("-1", "most") for each in spec.pasts)
    forms = [f"({each.dtype!r}, ({own}))" for each, own in zip(spec.pasts, sizes, strict=True)]
    names = {
        "forms": f"[{forms[0]}] * {len(forms)}" if len(set(forms)) == 1 else f"[{', '.join(forms)}]",
        "pasts": _listed([each.name for each in spec.pasts]),
        "presents": _listed(presents),
        "outputs": f"[{logits!r}, *presents]" if outputs == [logits, *presents] else outputs,
        "logits": logits,
    }
    start, step = (each.format(**names) for each in (_IN_PLACE if in_place else _COPIED))
    inputs = ", ".join(f"{name!r}: np.array({_VALUES[name]}, {dtype!r})" for name, dtype in spec.inputs.items())
    return _LOOP.format(start=start, step=step, inputs=inputs, earlier="total" if spec.pasts else 0)


def _listed(names: list[str]) -> str:
    """As a comprehension over the layers, where that gives them."""
    patterns = list(dict.fromkeys(re.sub(r"\d+", "#", name) for name in names))
    layers = range(len(names) // max(1, len(patterns)))
    ways = {
        f"for n in range({len(layers)}) for each in {patterns}": [(n, each) for n in layers for each in patterns],
        f"for each in {patterns} for n in range({len(layers)})": [(n, each) for each in patterns for n in layers],
    }
    fitting = (
        way for way, pairs in ways.items() if names and names == [each.replace("#", str(n)) for n, each in pairs]
    )
    return next((f"[each.replace('#', str(n)) {way}]" for way in fitting), repr(names))
