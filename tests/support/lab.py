"""A real JupyterLab on loopback."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time

import psutil


@contextlib.contextmanager
def jupyterlab(folder, theme="Light"):
    """Yields a function from a notebook's name to its address."""
    settings = folder / ".jupyter/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "themes.jupyterlab-settings").write_text(json.dumps({"theme": f"JupyterLab {theme}"}))
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false", "checkForUpdates": false}')
    private = {f"JUPYTER_{part}_DIR": str(folder / ".jupyter") for part in ("CONFIG", "DATA", "RUNTIME")}
    options = ["--no-browser", "--ip=127.0.0.1", "--LabApp.extension_manager=readonly"]
    options += ["--allow-root"] if os.geteuid() == 0 else []
    log = folder / ".jupyter/log"
    with log.open("w") as sink:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = psutil.Popen(command, cwd=folder, env=os.environ | private, stdout=sink, stderr=subprocess.STDOUT)
    try:
        base, token = _address(log)
        yield lambda notebook: f"{base}/tree/{notebook}{token}"
    finally:
        # Asked politely, the server can wait for ever on a kernel that is still starting.
        for process in [*server.children(recursive=True), server]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


def _address(log):
    for _ in range(600):
        if found := re.search(r"(http://127\.0\.0\.1:\d+/lab)(\?token=\w+)\s", log.read_text()):
            return found.groups()
        time.sleep(0.1)
    raise AssertionError(log.read_text())
