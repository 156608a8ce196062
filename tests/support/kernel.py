"""A real Jupyter kernel to run cells in."""

import ast
import os
import textwrap
import time
from dataclasses import dataclass, field

from jupyter_client.manager import KernelManager

PATIENCE_S = 180


def announced(code, word="now"):
    """As one statement. IPython compiles each as it comes to it, and an interrupt in there can wedge the kernel."""
    return f"if True:\n print({word!r}, flush=True)\n{textwrap.indent(code, ' ')}"


@dataclass
class Reply:
    count: int = 0
    error: str | None = None
    traceback: list = field(default_factory=list)
    value: dict | None = None
    displays: list = field(default_factory=list)
    updates: list = field(default_factory=list)
    printed: str = ""
    interrupted_at: float | None = None


class Kernel:
    def __init__(self, folder, python=None):
        self.folder = folder
        self.manager = KernelManager()
        if python:
            self.manager.kernel_spec.argv[0] = str(python)
        environment = {key: value for key, value in os.environ.items() if key != "PERFLAB_HOME"}
        self.manager.start_kernel(cwd=str(folder), env=environment | {"IPYTHONDIR": str(folder / ".ipython")})
        self.client = self.manager.blocking_client()
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE_S)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def attempt(self, code, interrupt_on=None, delay=0.05):
        """Run a cell that may fail. It is interrupted `delay` seconds after it has printed `interrupt_on`."""
        reply = Reply()

        def collect(message):
            nonlocal interrupt_on
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                reply.printed += content["text"]
            elif kind == "execute_result":
                reply.value = content["data"]
            elif kind == "display_data" and "display_id" not in content.get("transient", {}):
                reply.displays.append(content["data"])
            elif kind in ("display_data", "update_display_data"):
                reply.updates.append(content["data"])
            elif kind == "error":
                reply.traceback = content["traceback"]
            if interrupt_on and interrupt_on in reply.printed:
                interrupt_on = None
                time.sleep(delay)
                reply.interrupted_at = time.monotonic()
                self.manager.interrupt_kernel()

        done = self.client.execute_interactive(code, timeout=PATIENCE_S, output_hook=collect, stop_on_error=False)
        reply.count, reply.error = done["content"].get("execution_count"), done["content"].get("ename")
        return reply

    def run(self, code):
        reply = self.attempt(code)
        assert reply.error is None, "\n".join(reply.traceback)
        return reply

    def value(self, expression):
        return ast.literal_eval(self.run(f"print(repr({expression}))").printed)

    def complete(self, line):
        """The line as each completion would leave it."""
        content = self.client.complete(line, reply=True, timeout=PATIENCE_S)["content"]
        return [line[: content["cursor_start"]] + match for match in content["matches"]]
