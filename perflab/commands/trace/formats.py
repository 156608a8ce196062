"""Other programs' files that a trace is written to and read from."""

from perflab.reports.loading import Reader
from perflab.timeline.chrome_json import is_chrome_trace
from perflab.timeline.files import read_traces
from perflab.timeline.own_format import chrome_json
from perflab.timeline.perfetto import perfetto_bytes
from perflab.timeline.perfetto_reader import is_perfetto_trace

WRITERS = {".trace.json": chrome_json, ".pftrace": perfetto_bytes, ".perfetto-trace": perfetto_bytes}
READERS = [
    Reader("Chrome trace", is_chrome_trace, read_traces),
    Reader("Perfetto trace", is_perfetto_trace, read_traces),
]
