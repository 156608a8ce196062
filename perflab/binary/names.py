"""Half a million names cut from a string table, with no Python object for each."""

import numpy as np
import pyarrow as pa

from perflab.binary.blob import Blob, Damaged, Ints
from perflab.binary.image import Symbols

_ALWAYS_ALLOWED, _LARGEST_TABLE = 1 << 26, (1 << 31) - 1
_INLINE, _PREFIX = 12, 4


def names_of(symbols: Symbols, chosen: Ints, rows: int) -> pa.Array:
    """The names of the `chosen`, and then empty ones up to `rows`."""
    text = symbols.text
    table = text.table(0, text.size, np.dtype("u1"), "names") if isinstance(text, Blob) else np.frombuffer(text, "u1")
    starts = symbols.name_start[chosen]
    lengths = symbols.name_end[chosen] - starts
    if len(table) > _LARGEST_TABLE:
        raise Damaged(f"its table of symbol names has {len(table):,} bytes, and the limit is {_LARGEST_TABLE:,}")
    # Names may share their ends, but real ones never so much.
    if lengths.sum() > _ALWAYS_ALLOWED + 8 * len(table):
        raise Damaged(f"its symbols claim {lengths.sum():,} bytes of names from a table of {len(table):,}")
    if pa.cpp_version_info < (19,):
        # It can't make views over a buffer, so this takes an object for each name after all.
        data, ends = table.tobytes(), starts + lengths
        names = [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
        return pa.array(names + [b""] * (rows - len(names)), pa.large_binary())
    # Arrow's view of a string is its length, and then either all of it, or its start, a buffer's number and its place.
    views = np.zeros((rows, 4), np.int32)
    letters = views.view(np.uint8)[:, 4:]
    short, long = np.flatnonzero((lengths > 0) & (lengths <= _INLINE)), np.flatnonzero(lengths > _INLINE)
    views[: len(chosen), 0], views[long, 3] = lengths, starts[long]
    if len(long):
        letters[long, :_PREFIX] = np.lib.stride_tricks.sliding_window_view(table, _PREFIX)[starts[long]]
    steps = np.arange(_INLINE)
    letters[short] = table.take(starts[short, None] + steps, mode="clip") * (steps < lengths[short, None])
    buffers = [None, pa.py_buffer(views), pa.py_buffer(table)]
    return pa.Array.from_buffers(pa.binary_view(), rows, buffers).cast(pa.large_binary())
