"""What a quantiser owes, so that `quantize` can choose its layers."""

from dataclasses import dataclass, field

from perflab.graph.passes.catalogue import PassSpec, catalogue

NO_SAMPLES = "It must be calibrated on real inputs, and there are none. Pass --samples."


@dataclass
class Layer:
    """A node that has float32 weights, so many of them. `nodes` are it and the light ones that go with it.

    One that is `nested` lies in a branch or a loop.
    """

    name: str
    op: str
    weights: int
    nodes: list[str] = field(default_factory=list)
    nested: bool = False


@dataclass(frozen=True)
class Quantizer(PassSpec):
    """A lossy pass that can be applied layer by layer.

    `ways` is the `module:name` of a generator. Given a plain model (see `layers.plain_form`), the calibration inputs
    and whether the full int8 range is safe, it yields a label and the whole model quantised, for each way to do that.
    The values that layers hand on must keep their names. `operators` are those of the layers that it may take, and
    `engine` is the one whose kernels it is meant for. Its layers are `likely` to be so many times as fast, which sets
    the order of trying.
    """

    precision: str = ""
    ways: str = ""
    operators: tuple[str, ...] = ()
    engine: str = "onnxruntime"
    likely: float = 1.0
    # Whether it heeds the range, since its kernels may saturate.
    saturates: bool = True


def quantizers() -> dict[str, Quantizer]:
    found = [spec for spec in catalogue().values() if isinstance(spec, Quantizer)]
    return {spec.name: spec for spec in sorted(found, key=lambda spec: -spec.likely)}
