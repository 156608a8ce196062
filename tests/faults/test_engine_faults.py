"""An engine that crashes, hangs or takes all the memory costs its own row, and no other."""

import contextlib

import psutil
import pytest

import perflab
from perflab.engines import registry
from perflab.workers import worker
from tests.support.models import RELU, saved
from tests.support.plugins import register
from tests.support.soak import count

pytestmark = pytest.mark.system
CAUSES = {"segfault": "SIGSEGV", "abort": "SIGABRT", "hang": "no answer in 15 s", "swell": "about to run out"}


@pytest.fixture(autouse=True)
def faulty(tmp_path, monkeypatch):
    register(tmp_path, monkeypatch, "perflab.engines", "faulty = tests.support.faulty_engine:Faulty")
    monkeypatch.setattr(registry, "_entry_points", registry._entry_points.__wrapped__)

    def free_memory():
        """As on a machine where no worker can have more than 600 MB."""
        sizes = [0]
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                sizes.append(child.memory_info().rss)
        return 600_000_000 - max(sizes)

    monkeypatch.setattr(worker, "free_memory", free_memory)


ALL = [(command, after) for command in ("run", "sweep") for after in ("load", 0, 3)]


@pytest.mark.parametrize(("command", "after"), count([("run", 3)], ALL))
def test_the_others_finish(command, after):
    variants = {fault: {"engine": "faulty", "options": {"fault": fault, "after": after}} for fault in CAUSES}
    variants = {"first": {}, **variants, "last": {"threads": 1}}
    result = getattr(perflab, command)(saved(RELU), variants=variants, timeout=15, budget=0.05)
    frame = result.frame.set_index("variant")
    for fault, cause in CAUSES.items():
        assert (frame.loc[fault, "verdict"], cause in frame.loc[fault, "error"]) == ("failed", True), frame["error"]
    assert frame.loc["last", "ratio_low"] > 0
