"""What the search does to files, in a worker. All that it makes lies beside the plain float model."""

import contextlib
import logging
import math
import pkgutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perflab.core.errors import PerflabError, summarise
from perflab.graph.files import external_files, read_model, read_outline, weights_name
from perflab.graph.quantizers.protocol import Layer, Quantizer

Feed = Mapping[str, Any]
_LARGEST_INLINE_BYTES = 1_900_000_000


@dataclass(frozen=True)
class Plain:
    """The float model as the quantisers get it, with so many `weights`. With `full_range`, int8 can't saturate.

    `modules` are the source's, by the name of a node here.
    """

    source: Path
    file: Path
    layers: list[Layer]
    weights: int
    full_range: bool
    modules: Mapping[str, str]


@dataclass(frozen=True)
class Whole:
    """The model with every layer quantised that the quantiser takes. Each link is two layers and the values between."""

    label: str
    file: Path
    taken: list[int]
    links: list[tuple[int, int, int]]


def make_plain(source: Path, folder: Path) -> Plain:
    from perflab.graph.census import modules
    from perflab.graph.quantizers.int8 import full_range_is_safe
    from perflab.graph.quantizers.layers import find_layers, plain_form

    graph = (model := read_model(source)).graph
    # Old exporters list every weight as an input too, and no engine treats such a one as a constant.
    constants = {each.name for each in graph.initializer if len(each.dims) > 0}
    inputs = [value for value in graph.input if value.name not in constants]
    if len(inputs) < len(graph.input):
        del graph.input[:]
        graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)
    plain_form(model, source.parent, file := folder / "plain.onnx")
    graph = read_model(file).graph
    layers, floats = find_layers(graph), (each for each in graph.initializer if each.data_type == each.FLOAT)
    weights = max(sum(math.prod(each.dims) for each in floats), sum(each.weights for each in layers))
    return Plain(source, file, layers, weights, full_range_is_safe(), modules(model.graph, graph))


class Ways:
    """Holds a quantiser between its ways, so that it calibrates once."""

    def begin(self, plain: Plain, spec: Quantizer, feeds: Sequence[Feed], typical: Feed) -> None:
        import onnx

        # Libraries put copies of the model there, which a killed worker would leave behind.
        tempfile.tempdir = str(plain.file.parent)
        self._plain, self._spec, self._typical = plain, spec, typical
        self._ways: Iterator[tuple[str, Any]] = pkgutil.resolve_name(spec.ways)(
            onnx.load(plain.file), feeds, plain.full_range
        )

    def next(self) -> Whole | None:
        from perflab.graph.probing import shapes_on
        from perflab.graph.quantizers.splicing import save_beside, splicer_of

        plain = self._plain.file
        with _failing(self._spec):
            if (way := next(self._ways, None)) is None:
                return None
            save_beside(way[1], plain, file := plain.with_name(f"{self._spec.name} {way[0]}.onnx"))
            splicer = splicer_of(plain, file)
            names = list(dict.fromkeys(name for _, _, name in splicer.links))
            shapes = shapes_on(read_model(plain), plain.parent, names, self._typical)
        return Whole(way[0], file, splicer.taken, [(a, b, math.prod(shapes[name])) for a, b, name in splicer.links])


@contextlib.contextmanager
def _failing(spec: Quantizer) -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    except Exception as error:
        raise PerflabError(f"Its quantiser failed: {summarise(error)}") from error
    finally:
        logging.disable(logging.NOTSET)


def write_trial(plain: Path, whole: Path | None, chosen: Collection[int], target: Path) -> None:
    """The target must be beside the others, whose weights it shares."""
    from perflab.graph.quantizers.splicing import splicer_of

    target.write_bytes(splicer_of(plain, whole or plain).splice(chosen, by_layer=True).SerializeToString())


def write_mixture(plain: Path, whole: Path, other: Path, chosen: Collection[int], target: Path) -> None:
    """Another `Whole`'s file, with the chosen layers from the `other`."""
    from perflab.graph.quantizers.splicing import splicer_of

    target.write_bytes(splicer_of(plain, whole).with_layers_of(splicer_of(plain, other), chosen).SerializeToString())


def write_whole_file(plain: Plain, whole: Path | None, chosen: Collection[int], target: Path) -> None:
    """It stands alone, and keeps the source's metadata, the form of its outputs, and its way of storing weights."""
    import onnx

    from perflab.graph.map_types import to_ir, to_proto
    from perflab.graph.pipeline import METADATA
    from perflab.graph.quantizers.splicing import splicer_of
    from perflab.graph.source_traces import drop_source_traces

    drop_source_traces(spliced := to_ir(splicer_of(plain.file, whole or plain.file).splice(chosen)))
    model, original = to_proto(spliced), read_outline(plain.source)[0]
    onnx.load_external_data_for_model(model, str(plain.file.parent))
    for name in METADATA:
        setattr(model, name, getattr(original, name))
    del model.metadata_props[:], model.graph.output[:]
    model.metadata_props.extend(original.metadata_props)
    model.graph.output.extend(original.graph.output)
    size = sum(len(each.raw_data) for each in model.graph.initializer)
    apart = bool(external_files(original)) or size > _LARGEST_INLINE_BYTES
    onnx.save(model, target, "protobuf", save_as_external_data=apart, location=weights_name(target.name))
