"""Reading files as results. A file's content tells its format, whatever its name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from perflab.core.document import Document
from perflab.core.errors import PerflabError
from perflab.core.kinds import catalogue
from perflab.core.result import Result
from perflab.reports.formats import json_format


@dataclass(frozen=True)
class Reader:
    """`recognises` should be cheap. `read` is given one document, or several to merge."""

    title: str
    recognises: Callable[[Document], bool]
    read: Callable[[list[Document]], Result]


class UnknownFormatError(PerflabError):
    """No reader recognises the file."""


def load_files(paths: list[Path]) -> list[Result]:
    """The results in perflab's own files, as they were exported; or one, merged from other programs' files."""
    documents = [Document.read(path) for path in paths]
    own = [document for document in documents if json_format.recognises(document)]
    if not own:
        return [_merge(documents)]
    if len(own) < len(documents):
        raise PerflabError(f"{own[0].name!r} is perflab's own JSON, and merges with no other format. Load it alone.")
    return [result for document in own for result in json_format.read(document)]


def _merge(documents: list[Document]) -> Result:
    first, *others = (_reader_of(document) for document in documents)
    for document, reader in zip(documents[1:], others, strict=True):
        if reader.read is not first.read:
            raise PerflabError(
                f"Can't merge {documents[0].name!r} ({first.title}) and {document.name!r} ({reader.title})."
            )
    result = first.read(documents)
    result.name = documents[0].name + (f" and {len(others)} more" if others else "")
    result.meta["files"] = [document.name for document in documents]
    return result


def _reader_of(document: Document) -> Reader:
    if not document.data:
        raise UnknownFormatError(f"{document.name!r} is empty.")
    # The first that recognises a file reads it. A trace has the surest marks, and folded stacks have none.
    kinds = reversed(catalogue().all_kinds().values())
    readers: list[Reader] = [reader for kind in kinds for reader in kind.load(kind.readers) or ()]
    for reader in readers:
        if reader.recognises(document):
            return reader
    titles = ", ".join([*(reader.title for reader in readers), "perflab's JSON"])
    raise UnknownFormatError(f"{document.name!r} is in none of the formats that `load` opens: {titles}.")
