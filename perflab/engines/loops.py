"""Greedy generation as plain code, to follow an engine's recipe."""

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

def generate(tokens, new_tokens):  # from a list of token ids to the ids that follow
    tokens, earlier = list(tokens), 0
{start}
    for _ in range(new_tokens):
        fed, total = tokens[earlier:], len(tokens)
        inputs = {{{inputs}}}
{step}
        tokens.append(int(logits.reshape(-1, logits.shape[-1])[-1].argmax()))
        earlier = {earlier}
    return tokens[-new_tokens:]
"""
_COPIED = (
    "    cache = {{name: np.zeros(shape, dtype) for name, dtype, shape in {pasts}}}",
    """        outputs = dict(zip({outputs}, run(inputs | cache)))
        logits, cache = outputs[{logits!r}], {{name: outputs[each].copy() for name, each in zip(cache, {presents})}}""",
)
_IN_PLACE = (
    """    binding, most = session.io_binding(), len(tokens) + new_tokens
    binding.bind_output({logits!r})
    cache = {{name: ort.OrtValue.ortvalue_from_numpy(np.zeros(shape, dtype)) for name, dtype, shape in {pasts}}}
    for (name, value), present in zip(cache.items(), {presents}):
        binding.bind_ortvalue_input(name, value)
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
    pasts = "".join(f"({each.name!r}, {each.dtype!r}, ({own})), " for each, own in zip(spec.pasts, sizes, strict=True))
    names = {"pasts": f"[{pasts.removesuffix(', ')}]", "outputs": outputs, "logits": logits, "presents": presents}
    start, step = (each.format(**names) for each in (_IN_PLACE if in_place else _COPIED))
    inputs = ", ".join(f"{name!r}: np.array({_VALUES[name]}, {dtype!r})" for name, dtype in spec.inputs.items())
    return _LOOP.format(start=start, step=step, inputs=inputs, earlier="total" if spec.pasts else 0)
