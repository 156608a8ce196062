"""What a format's reader gives, as a Result."""

from collections.abc import Callable

from perflab.core.document import Document
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.profiling.recorder import Recording
from perflab.profiling.summary import summarise


def as_profile(read: Callable[[list[Document]], tuple[Recording, str]]) -> Callable[[list[Document]], Result]:
    """`read` gives the recording and its likely distortion."""

    def load(documents: list[Document]) -> Result:
        if cut := [document.name for document in documents if document.cut_short]:
            raise PerflabError(f"{cut[0]!r} is a gzip file that is cut short.")
        recording, distortion = read(documents)
        if not recording.tally.functions:
            raise PerflabError(f"{documents[0].name!r} is a profile with nothing in it.")
        return summarise(recording, "", "file", distortion)

    return load
