import io
import sys

from perflab.core.progress import Progress
from tests.support.simulation import Clock


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_only_long_work_shows_progress_and_the_line_is_cleared(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    clock = Clock()
    with Progress("run", clock) as progress:
        progress.show(0.1, "early")
        clock.now = 3
        progress.show(0.5, "measuring")
        progress.show(0.6, "too soon")
    *_, shown, _, cleared, _ = sys.stderr.getvalue().split("\r")
    assert "perflab run: measuring  50%" in shown
    assert not cleared.strip()
    assert "early" not in sys.stderr.getvalue()
