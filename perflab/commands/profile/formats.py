"""Other profilers' files that a profile is written to and read from."""

from collections.abc import Callable

from perflab.commands.profile.snakeviz import snakeviz_page
from perflab.core.document import Document
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.profiling import callgraph
from perflab.profiling.formats import folded, folded_writing, pprof, pstats, speedscope
from perflab.profiling.profile import Profile
from perflab.profiling.recorder import Recording
from perflab.profiling.summary import summarise
from perflab.reports.loading import Reader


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


WRITERS = {
    ".prof": pstats.write,
    ".pstats": pstats.write,
    ".speedscope.json": speedscope.write,
    ".folded": folded_writing.write,
    ".collapsed": folded_writing.write,
    ".pprof": pprof.write,
    ".pb": pprof.write,
    ".dot": callgraph.to_dot,
    ".svg": callgraph.to_svg,
    ".snakeviz.html": lambda result: snakeviz_page(Profile.of(result)),
}
READERS = [
    Reader(title, module.recognises, as_profile(module.read))
    for title, module in {"pstats": pstats, "speedscope": speedscope, "pprof": pprof, "folded stacks": folded}.items()
]
