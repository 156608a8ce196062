"""A real JupyterLab on loopback or, with TEST_FRONTEND=notebook, a real Notebook 7."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time

import nbformat
import psutil

from tests.support.kernel import PATIENCE_S

FRONTEND = os.environ.get("TEST_FRONTEND", "lab")
# Each one's module, its class of settings, and the start of a notebook's address.
_MODULE, _APP, _PATH = {
    "lab": ("jupyterlab", "LabApp", "lab/tree"),
    "notebook": ("notebook", "JupyterNotebookApp", "notebooks"),
}[FRONTEND]
_SESSION = "window.jupyterapp?.shell.currentWidget?.sessionContext"


@contextlib.contextmanager
def jupyterlab(folder, theme="Light"):
    """Yields a function from a notebook's name to its address."""
    settings = folder / ".jupyter/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "themes.jupyterlab-settings").write_text(json.dumps({"theme": f"JupyterLab {theme}"}))
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false", "checkForUpdates": false}')
    private = {f"JUPYTER_{part}_DIR": str(folder / ".jupyter") for part in ("CONFIG", "DATA", "RUNTIME")}
    options = ["--no-browser", "--ip=127.0.0.1", "--LabApp.extension_manager=readonly"]
    options += [f"--{_APP}.expose_app_in_browser=True"]
    options += ["--allow-root"] if os.geteuid() == 0 else []
    log = folder / ".jupyter/log"
    with log.open("w") as sink:
        program = [sys.executable, "-m", _MODULE, *options]
        server = psutil.Popen(program, cwd=folder, env=os.environ | private, stdout=sink, stderr=subprocess.STDOUT)
    try:
        base, token = _address(log)
        yield lambda notebook: f"{base}/{_PATH}/{notebook}{token}"
    finally:
        # Asked politely, the server can wait for ever on a kernel that is still starting.
        for process in [*server.children(recursive=True), server]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


def _address(log):
    for _ in range(600):
        if found := re.search(r"(http://127\.0\.0\.1:\d+)/(?:lab|tree)(\?token=\w+)\s", log.read_text()):
            return found.groups()
        time.sleep(0.1)
    raise AssertionError(log.read_text())


def write_notebook(path, *cells):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    code = [nbformat.v4.new_code_cell(cell) for cell in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": kernel}), path)


def open_notebook(browser, address, width=1300, height=1400):
    """A page whose kernel is ready."""
    page = browser.new_page(viewport={"width": width, "height": height}, color_scheme="null")
    page.set_default_timeout(PATIENCE_S * 1000)
    page.goto(address)
    page.wait_for_function(f"() => {_SESSION}?.session?.kernel?.connectionStatus === 'connected'")
    _await(page, "jupyterapp.restored")
    # A request that is sent while the kernel starts may get no answer, so it is repeated.
    ask = f"{_SESSION}.session.kernel.requestKernelInfo().then(answered)"
    _await(page, f"new Promise(answered => {{ window.asking = setInterval(() => {ask}, 1000) }})")
    page.evaluate("clearInterval(window.asking)")
    return page


def command(page, name):
    """Do what a menu's entry does, and wait until it is done."""
    _await(page, f"jupyterapp.commands.execute({json.dumps(name)})")


def _await(page, promise):
    """Left to itself, Playwright would wait for a promise for ever."""
    page.evaluate(f"() => {{ window.settled = false; {promise}.finally(() => {{ window.settled = true }}) }}")
    page.wait_for_function("() => window.settled", polling=100)


def run_cell(page, number):
    page.evaluate("number => { jupyterapp.shell.currentWidget.content.activeCellIndex = number }", number)
    command(page, "notebook:run-cell")
