"""Pieces: a table in which every byte of the input is in exactly one row. All breakdowns are sums over it.

A row has `file_bytes` and `vm_bytes`; a `name`, which is empty unless it is a symbol or a weight; `shared`, for a
symbol that is not local; and a label in any of `LABELLED`, null where none applies.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from perflab.binary.blob import Blob, Damaged, Flags, Ints
from perflab.binary.image import Image, Span, Symbols, Units, as_text
from perflab.binary.ranges import claim, holder, sums, uncovered

Pieces: TypeAlias = pa.Table
LABELLED = ("file", "arch", "member", "segment", "section", "unit", "role", "dtype", "module")
NOT_LOADED = "[not loaded]"
_LABEL = pa.dictionary(pa.int32(), pa.string())
_ALWAYS_ALLOWED, _LARGEST_TABLE = 1 << 26, (1 << 31) - 1
_INLINE, _PREFIX = 12, 4


def listed(sizes: Sequence[int], names: Sequence[str] = (), **labels: Sequence[str | None]) -> Pieces:
    """Pieces that are never loaded as a program is."""
    encoded = [name.encode(errors="replace") for name in names] or [b""] * len(sizes)
    columns = {level: pa.array([text and as_text(text) for text in texts], _LABEL) for level, texts in labels.items()}
    nothing = np.zeros(len(sizes), np.int64)
    return _table(np.array(sizes, np.int64), nothing, pa.array(encoded, pa.large_binary()), nothing > 0, columns)


def labelled(pieces: Pieces, level: str, text: str) -> Pieces:
    """All of them under one label."""
    column = _coded(np.zeros(len(pieces), np.int32), [as_text(text)])
    return pieces.set_column(pieces.schema.get_field_index(level), level, column)


def joined(parts: Iterable[Pieces]) -> Pieces:
    tables = [part for part in parts if len(part)] or [listed([])]
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables).unify_dictionaries().combine_chunks()


def image_pieces(image: Image, file_size: int, units: Units | None = None) -> Pieces:
    """Rows for the symbols, for units' own debug info, for the rest of each section and segment, and for the rest."""
    sections, segments, symbols = _Owned.of(image.sections, image.segments), _Owned.of(image.segments), image.symbols
    owners, in_file, in_memory = _owners(symbols, sections)
    home, count = symbols.section[owners], len(image.sections)
    file_left, memory_left = (
        sections.stored - sums(home, in_file, count),
        sections.loaded - sums(home, in_memory, count),
    )
    units = units or Units([])
    shares = _unit_shares(units, image.sections, file_left)
    file_gaps = uncovered(segments.offset, segments.stored, sections.offset, sections.stored)
    memory_gaps = uncovered(segments.address, segments.loaded, sections.address, sections.loaded)
    outside = file_size - sections.stored.sum() - file_gaps.sum()

    file_bytes = np.concatenate([in_file, shares[:, 2], file_left, file_gaps, [outside]])
    vm_bytes = np.concatenate([in_memory, 0 * shares[:, 2], memory_left, memory_gaps, [0]])
    section = np.concatenate([home, shares[:, 1], np.arange(count)])
    segment = np.concatenate([sections.segments(segments)[section], np.arange(len(file_gaps)), [-1]])
    section = np.pad(section, (0, len(file_gaps) + 1), constant_values=-1)
    unit = np.concatenate([_units_at(units, sections.address[home] + symbols.start[owners]), shares[:, 0]])
    unit = np.pad(unit, (0, len(section) - len(unit)), constant_values=-1)
    kept = np.flatnonzero((file_bytes > 0) | (vm_bytes > 0))
    labels = {
        "segment": _coded(segment[kept] + 1, [NOT_LOADED, *(each.name for each in image.segments)]),
        "section": _coded(section[kept], [each.name for each in image.sections]),
        "role": _coded(section[kept], [each.role for each in image.sections]),
        "unit": _coded(unit[kept], units.names),
    }
    shared = np.pad(symbols.shared[owners], (0, len(kept) - len(owners)))
    return _table(file_bytes[kept], vm_bytes[kept], names_of(symbols, owners, len(kept)), shared, labels)


@dataclass(frozen=True)
class _Owned:
    """What each of some spans is left with, in the file and in memory."""

    offset: Ints
    stored: Ints
    address: Ints
    loaded: Ints

    @staticmethod
    def of(spans: list[Span], inside: list[Span] | None = None) -> "_Owned":
        rows = [(each.offset * bool(each.file_size), each.file_size, each.address, each.vm_size) for each in spans]
        offset, stored, address, loaded = np.array(rows, np.int64).reshape(-1, 4).T
        if inside:
            segments = _Owned.of(inside)
            loaded = np.where(holder(segments.address, segments.loaded, address) >= 0, loaded, 0)
        return _Owned(*claim(offset, stored), *claim(address, loaded))

    def segments(self, segments: "_Owned") -> Ints:
        in_file = np.where(self.stored > 0, holder(segments.offset, segments.stored, self.offset), -1)
        return np.where(self.loaded > 0, holder(segments.address, segments.loaded, self.address), in_file)


def _owners(symbols: Symbols, sections: _Owned) -> tuple[Ints, Ints, Ints]:
    """The symbols that are left with any bytes, and their bytes in the file and in memory."""
    lengths = np.maximum(sections.stored, sections.loaded)
    inside = np.flatnonzero((symbols.start >= 0) & (symbols.start < lengths[symbols.section]))
    home = symbols.section[inside]
    # The sections are laid end to end, so that one pass serves them all.
    bases = (np.cumsum(lengths) - lengths)[home]
    starts = bases + symbols.start[inside]
    order = np.argsort(starts)
    inside, home, bases, starts = inside[order], home[order], bases[order], starts[order]
    sizes = np.minimum(symbols.size[inside], lengths[home] - symbols.start[inside])
    starts, sizes = claim(starts, sizes, _alias_ranks(symbols, inside, starts))
    in_file, in_memory = (
        np.clip(room[home] - (starts - bases), 0, sizes) for room in (sections.stored, sections.loaded)
    )
    return inside[sizes > 0], in_file[sizes > 0], in_memory[sizes > 0]


def _alias_ranks(symbols: Symbols, chosen: Ints, starts: Ints) -> Ints:
    """A public name goes before a local one, and then the alphabet decides, so that two builds pick the same."""
    same = starts[1:] == starts[:-1]
    ranks = np.zeros(len(chosen), np.int64)
    if same.any():
        aliases = np.flatnonzero(np.append(same, False) | np.append(False, same))
        names = names_of(symbols, chosen[aliases], len(aliases))
        ranks[aliases[pc.sort_indices(names).to_numpy()]] = np.arange(len(aliases))
        ranks[aliases] += len(aliases) * (
            pc.starts_with(names, "__").to_numpy(False) + 2 * ~symbols.shared[chosen[aliases]]
        )
    return ranks


def _units_at(units: Units, addresses: Ints) -> Ints:
    unit, starts, sizes = np.array(units.ranges, np.int64).reshape(-1, 3).T
    return np.append(unit, -1)[holder(*claim(starts, sizes), addresses)]


def _unit_shares(units: Units, sections: list[Span], left: Ints) -> Ints:
    """Rows of unit, section and bytes, which are taken out of `left`."""
    numbers = {each.name: number for number, each in enumerate(sections)} if units.shares else {}
    rows = []
    for unit, name, size in units.shares:
        if name in numbers and 0 < size <= left[numbers[name]]:
            left[numbers[name]] -= size
            rows.append((unit, numbers[name], size))
    return np.array(rows, np.int64).reshape(-1, 3)


def _coded(codes: Ints, texts: Sequence[str]) -> pa.Array:
    """A code of -1 is null."""
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    indices = np.array([*(numbers[text] for text in texts), 0], np.int32)[codes]
    return pa.DictionaryArray.from_arrays(indices, pa.array(numbers, pa.string()), mask=codes < 0, safe=False)


def _table(file_bytes: Ints, vm_bytes: Ints, names: pa.Array, shared: Flags, labels: Mapping[str, pa.Array]) -> Pieces:
    missing = pa.nulls(len(names), _LABEL)
    columns = {"file_bytes": file_bytes, "vm_bytes": vm_bytes, "name": names, "shared": shared}
    return pa.table(columns | {level: labels.get(level, missing) for level in LABELLED})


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
