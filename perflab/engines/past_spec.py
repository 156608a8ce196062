"""What a graph shows of a decoder's past beyond its declared shape. The user's process reads it without onnx."""

from dataclasses import dataclass

from perflab.engines.protocol import InputSpec


@dataclass(frozen=True)
class PastSpec(InputSpec):
    """`sizes` has, for each axis, the only size that the graph works with, or None.

    With `steps_only`, a batch of several that has a past takes one new token at a time.
    """

    sizes: tuple[int | None, ...] = ()
    steps_only: bool = False
