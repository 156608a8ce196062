import os
from pathlib import Path
from typing import Annotated

from perflab.commands.shared.defining import command
from perflab.commands.syntax.definition import Option
from perflab.core.files import as_path, write_atomically
from perflab.core.overwriting import allow_writing


@command("%perflab example model.onnx")
def example(
    path: Annotated[str | os.PathLike[str], Option("the file to write", "FILE", "word")] = "example.onnx",
    *,
    name: Annotated[str, Option("the name of the model's graph", "NAME")] = "transformer",
) -> Path:
    """Write a small transformer with seeded weights, to try perflab on without a download."""
    from perflab.graph.example import example_transformer

    model = example_transformer()
    model.graph.name = name
    data, target = model.SerializeToString(), as_path(path, "file to write")
    if not target.is_file() or target.read_bytes() != data:
        allow_writing([target], advice=": it exists and is some other file")
    write_atomically(target, data)
    return target
