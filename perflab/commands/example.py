import os
from pathlib import Path
from typing import Annotated

from perflab.commands.syntax.definition import Option, command
from perflab.core.errors import PerflabError
from perflab.core.files import as_path, write_atomically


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
    if target.is_file() and target.read_bytes() != data:
        raise PerflabError(f"{str(target)!r} exists and is some other file. Choose another name, or delete it.")
    write_atomically(target, data)
    return target
