import ctypes
import threading

import numpy as np
import pytest

import perflab
from perflab import PerflabError
from tests.support.profiles import by_function, finding

MB = 10**6
new, delete = (ctypes.CDLL("libstdc++.so.6")[name] for name in ("_Znwm", "_ZdlPv"))
new.restype, new.argtypes, delete.argtypes = ctypes.c_void_p, [ctypes.c_size_t], [ctypes.c_void_p]


class Buffers:
    def native(self):
        return new(60 * MB)


def early():
    return len(bytearray(40 * MB))


def work(kept):
    early()
    kept.append(np.ones(20 * MB, np.uint8))
    delete(Buffers().native())


def test_the_peak_and_who_held_it_native_allocations_included():
    kept = []
    result = perflab.profile(lambda: work(kept), "memory")
    held = by_function(result.frame, "self_bytes")
    assert [held["native"], held["ones"], held.get("early", 0)] == pytest.approx([60 * MB, 20 * MB, 0], abs=2 * MB)
    assert result.meta["peak_bytes"] == result.frame["self_bytes"].sum() == pytest.approx(80 * MB, abs=3 * MB)
    assert result.meta["retained_bytes"] == pytest.approx(20 * MB, abs=3 * MB)
    top = result.frame.iloc[0]
    assert (top["qualified"], top["line"]) == ("Buffers.native", Buffers.native.__code__.co_firstlineno)
    assert result.tables["lines"].nlargest(1, "total_bytes")["source"].item().strip() == "return new(60 * MB)"
    assert "Buffers.native" in finding(result, "of the peak")
    assert list(result.tables["packages"]["package"][:2]) == ["own code", "numpy"]


def test_a_with_block_and_its_threads():
    kept = []
    with perflab.Profiler("memory") as profiler:
        kept.append(bytearray(30 * MB))
        thread = threading.Thread(target=early, name="worker")
        thread.start()
        thread.join()
    stacks = profiler.result.tables["stacks"].query("self_bytes > 20e6")
    assert stacks[["thread", "function", "depth"]].values.tolist() == [
        ["MainThread", "test_a_with_block_and_its_threads", 0],
        ["worker", "early", 0],
    ]


def test_bytes_stay_bytes_in_files_and_diffs():
    result = perflab.profile(early, "memory")
    for file in ("m.folded", "m.speedscope.json"):
        assert perflab.load(result.export(file)).frame["self_bytes"].sum() == result.meta["peak_bytes"]
    with pytest.raises(PerflabError, match="holds times, not bytes"):
        result.export("m.prof")
    change = perflab.diff(result, perflab.profile(lambda: work([]), "memory")).frame.set_index("function")
    assert change.loc[["early", "native"], "verdict"].tolist() == ["gone", "new"]
    with pytest.raises(PerflabError, match="one measures memory"):
        perflab.diff(result, perflab.profile(early, "calls"))
