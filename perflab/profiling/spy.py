"""py-spy, which reads the stacks of a Python process from outside it."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sysconfig
import time
from collections.abc import Sequence
from pathlib import Path

RATE = 100
PATIENCE_S = 60


def find_spy() -> str | None:
    return shutil.which("py-spy", path=os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")]))


class Spy:
    """`spent_s` is the CPU time of all that have ended. The system counts it among that of the user's children."""

    spent_s = 0.0

    def __init__(self, program: str, pid: int, options: Sequence[str], folder: Path) -> None:
        self._log, self._output = folder / f"{pid}.log", folder / f"{pid}.folded"
        common = ["--idle", "--full-filenames", "--format", "raw", "--rate", str(RATE), "--output", str(self._output)]
        self.began = time.perf_counter()
        with self._log.open("wb") as log:
            # In a session of its own, it isn't ended by the interrupt that stops a cell.
            self.process = subprocess.Popen(
                [program, "record", "--pid", str(pid), *options, *common],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                env=os.environ | {"RUST_BACKTRACE": "0"},
            )

    @property
    def log(self) -> str:
        return self._log.read_text("utf-8", "replace")

    @property
    def was_refused(self) -> bool:
        return bool(re.search(r"permission denied|not permitted|EPERM", self.log, re.IGNORECASE))

    @property
    def last_words(self) -> str:
        lines = [line.strip() for line in self.log.splitlines() if line.strip() and not line.startswith("py-spy>")]
        return " ".join(lines[-3:])[:300] or "it gave no reason."

    def is_sampling(self) -> bool:
        """Until it also catches the signal that asks for the profile, that signal would kill it."""
        try:
            mask = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{self.process.pid}/status").read_text("utf-8"))
        except OSError:
            return False
        return "Sampling process" in self.log and (mask is None or bool(int(mask[1], 16) >> (signal.SIGINT - 1) & 1))

    def ask_to_end(self) -> None:
        self.process.send_signal(signal.SIGINT)

    def stacks(self) -> str:
        """Once it has been asked to end."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._wait(PATIENCE_S)
        return self._output.read_text("utf-8", "replace") if self._output.exists() else ""

    def kill(self) -> None:
        self.process.kill()
        self._wait(None)

    def abandon(self) -> None:
        """In a forked child. It is the parent's to end and to wait for."""
        self.process.returncode = 0

    def _wait(self, timeout: float | None) -> None:
        before = sum(os.times()[2:4])
        self.process.wait(timeout)
        Spy.spent_s += sum(os.times()[2:4]) - before
