"""Refusing a `.pt2` file that is more than data, before torch reads it.

torch evaluates the file's shapes and guards, pastes its names into Python source, calls the functions that it names,
imports the modules that its containers name, unpickles its objects and loads its libraries.
"""

import functools
import io
import json
import pickle
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import torch
from torch.export.pt2_archive import PT2ArchiveReader
from torch.utils import _pytree

from perflab_torch.expressions import is_guard, is_inert, is_key, is_shape

_FUNCTION = re.compile(
    r"_operator\.(getitem|add|sub|mul|truediv|floordiv|mod|pow|neg|pos|abs|eq|ne|[lg][te]|and_|or_|not_|[lr]shift)"
    r"|math\.(ceil|floor|trunc)|torch\.(sym_(int|float|ite|max|min|not|sum|sqrt)|_sym_sqrt)"
    r"|torch\._functorch\.predispatch\.(_(add|remove)_batch_dim|_vmap_(in|de)crement_nesting|lazy_load_decompositions)"
    # These call only the graphs and operators among their arguments, which are checked in turn.
    r"|torch\.ops\.higher_order\.(cond|while_loop|map_impl|(associative_)?scan|wrap_with_(autocast|set_grad_enabled)"
    r"|auto_functionalized(_v2)?|with_effects|flex_attention|out_dtype|invoke_subgraph|hints_wrapper)"
)
_OPERATOR = re.compile(
    r"torch\.ops\.(aten|prims|_?quantized|quantized_decomposed|mkldnn|onednn|onnx|onnx_symbolic|profiler)"
    r"\.(?!(from_file|save)\.)\w+\.\w+"
)
# Fields that map names of the file's own choice to values.
_TABLES = re.compile(
    r"\w+_values|as_string_to_argument|range_constraints|opset_version|treespec_namedtuple_fields|config"
)
_TRANSFORMERS_OUTPUT = re.compile(r'\\"type\\": \\"(transformers\.[\w.]+Output\w*)')
_CONTAINERS = ("builtins.tuple", "builtins.list", "builtins.dict", "collections.OrderedDict")


class NotData(Exception):
    """Its text says what the file holds."""


def require_data(stream: BinaryIO) -> set[str]:
    """Raises NotData, or UnpicklingError for objects and libraries. torch must be held to `weights_only` as well.

    Returns the names of the transformers classes that are among the program's containers.
    """
    classes: set[str] = set()
    for name, read in _records(stream):
        if re.search("aotinductor/|(opaque|custom)_obj_", name, re.IGNORECASE):
            raise pickle.UnpicklingError
        if re.match("models/|data/.*_config.json|serialized_exported_program", name, re.IGNORECASE):
            _check(json.loads(text := read().decode()), "")
            classes.update(_TRANSFORMERS_OUTPUT.findall(text))
        elif re.match("data/sample_inputs/|serialized_example_inputs", name, re.IGNORECASE) and (data := read()):
            _check_sample(torch.load(io.BytesIO(data), map_location="meta", weights_only=True))
    stream.seek(0)
    return classes


def _records(stream: BinaryIO) -> Iterator[tuple[str, Callable[[], bytes]]]:
    """Through the readers that torch uses, since two readers can be made to see different things in one zip file."""
    with zipfile.ZipFile(stream) as archive:
        older = "version" in archive.namelist()
        for name in archive.namelist() if older else ():
            yield name, functools.partial(archive.read, name)
    stream.seek(0)
    try:
        reader = PT2ArchiveReader(stream)
    except RuntimeError:
        if older:
            return
        raise
    for name in reader.get_file_names():
        yield name, functools.partial(reader.read_bytes, name)


def _check(value: Any, field: str, in_node: bool = False) -> None:
    if isinstance(value, list):
        for item in value:
            _check(item, field, in_node)
    elif isinstance(value, dict) and field == "metadata":
        # Inductor copies these into comments.
        for key, text in value.items():
            _require(key == "stack_trace" or str(text).isprintable(), "a note of several lines", text)
    elif isinstance(value, dict):
        table = _TABLES.fullmatch(field)
        for key, item in value.items():
            _require(is_inert(key), "a name with quotes or control characters", key)
            _check(item, "" if table else key, field == "nodes" or (in_node and key != "graph"))
    # An operator's string arguments are the only ones that torch escapes.
    elif isinstance(value, str) and not (in_node and field in ("as_string", "as_strings")):
        _check_text(value, field)


def _check_text(text: str, field: str) -> None:
    match field:
        case "expr_str":
            _require(is_shape(text), "a shape that is not arithmetic on sizes", text)
        case "guards_code":
            _require(is_guard(text), "a guard that is not arithmetic on sizes", text)
        case "target" | "as_operator":
            known = _is_operator(text) or (field == "target" and _FUNCTION.fullmatch(text))
            _require(known, "a call of something other than torch's own tensor operators", text)
        case "name" | "as_name" | "forward_arg_names":
            _require(not text or text.isidentifier(), "a name that is not an identifier", text)
        case "in_spec" | "out_spec":
            _check_structure(json.loads(text)[1], field == "in_spec")
        case "path_name" if re.search("(opaque|custom)_obj_", text):
            raise pickle.UnpicklingError
        case _:
            _require(is_inert(text), "a text with quotes or control characters", text)
            if field.endswith("_name"):
                _require(not re.search(r"(^|\.)__\w+__(\.|$)", text), "a name of Python's internals", text)


def _is_operator(name: str) -> bool:
    if not _OPERATOR.fullmatch(name):
        return False
    found = functools.reduce(lambda owner, part: getattr(owner, part, None), name.split(".")[1:], torch)
    # Some are registered only by an import in torch's loader, which names those that it doesn't know.
    return found is None or isinstance(found, torch._ops.OpOverload)


def _check_structure(spec: Any, of_inputs: bool, depth: int = 0) -> None:
    """The containers of the inputs or the outputs. The inputs' are a tuple of the arguments and the keywords."""
    kind, context = spec["type"], spec["context"]
    _require(isinstance(context, str | None), "a container that names a module to import", kind)

    def refuse(item: dict[str, Any]) -> None:
        _require(False, "a container that names a module to import", item)

    # A named tuple's context is the name under which it was registered.
    keys = json.loads(context, object_hook=refuse) if context and kind != "collections.namedtuple" else None
    if of_inputs and keys is not None:
        for key in keys if isinstance(keys, list) and kind in _CONTAINERS else [keys]:
            plain = str(key).isidentifier() if depth < 2 else _is_plain(key)
            _require(plain, "an input whose key is not a plain name", key)
    for child in spec["children_spec"]:
        _check_structure(child, of_inputs, depth + 1)


def _check_sample(inputs: Any) -> None:
    """torch writes guards of its own, with the sample's keys in them."""
    for path, _ in _pytree.tree_leaves_with_path(inputs):
        for key in (step.key for step in path if hasattr(step, "key")):
            _require(_is_plain(key), "an input whose key is not a plain name", key)


def _is_plain(key: object) -> bool:
    return type(key) is int or (type(key) is str and is_key(key))


def _require(condition: object, what: str, text: object) -> None:
    if not condition:
        raise NotData(f"{what}: {text!r:.100}")
