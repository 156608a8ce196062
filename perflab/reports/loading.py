"""Reading files as results. A file's content tells its format, whatever its name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from perflab.core.document import Document
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.profiling.formats import folded, pstats, speedscope
from perflab.profiling.formats.reading import as_profile
from perflab.reports.formats import json_format
from perflab.timeline.chrome_json import is_chrome_trace
from perflab.timeline.files import read_traces
from perflab.timeline.perfetto_reader import is_perfetto_trace


@dataclass(frozen=True)
class Reader:
    """`recognises` should be cheap. `read` is given one document or, only if it `merges`, several."""

    title: str
    recognises: Callable[[Document], bool]
    read: Callable[[list[Document]], Result]
    merges: bool = False


class UnknownFormatError(PerflabError):
    """No reader recognises the file."""


# The first that recognises a file reads it.
_READERS = [
    Reader("Chrome trace", is_chrome_trace, read_traces, merges=True),
    Reader("Perfetto trace", is_perfetto_trace, read_traces, merges=True),
    Reader("pstats", pstats.recognises, as_profile(pstats.read), merges=True),
    Reader("speedscope", speedscope.recognises, as_profile(speedscope.read), merges=True),
    Reader("folded stacks", folded.recognises, as_profile(folded.read), merges=True),
]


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
        if not reader.merges:
            raise PerflabError(f"Files of this format ({reader.title}) can't be merged. Load them one at a time.")
    result = first.read(documents)
    result.name = documents[0].name + (f" and {len(others)} more" if others else "")
    result.meta["files"] = [document.name for document in documents]
    return result


def _reader_of(document: Document) -> Reader:
    if not document.data:
        raise UnknownFormatError(f"{document.name!r} is empty.")
    for reader in _READERS:
        if reader.recognises(document):
            return reader
    titles = ", ".join([*(reader.title for reader in _READERS), "perflab's JSON"])
    raise UnknownFormatError(f"{document.name!r} is in none of the formats that `load` opens: {titles}.")
