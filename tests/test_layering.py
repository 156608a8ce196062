import ast
import subprocess
import sys
from pathlib import Path

import perflab

ROOT = Path(perflab.__file__).parent
LAYERS = [
    {"core"},
    {"accuracy"},
    {"timing", "profiling", "timeline", "graph", "binary"},
    {"store", "render"},
    {"engines"},
    {"conversion"},
    {"experiments", "reports"},
    {"commands"},
    {"widgets"},
    {"magics", "cli"},
    {"__init__", "__main__"},
]
RANK = {package: rank for rank, layer in enumerate(LAYERS) for package in layer}
# Result's display, plot and export.
UPWARD = {("core/result.py", f"perflab.{name}") for name in ("render.text", "render.html", "render.plots")}
UPWARD.add(("core/result.py", "perflab.reports.export"))
UPWARD.add(("commands/dashboard.py", "perflab.commands.dashboard.opening"))


def imports():
    for path in ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            file = path.relative_to(ROOT).as_posix()
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{file} has a relative import"
                yield file, node.module
            elif isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)


def test_a_package_imports_only_from_the_layers_before_it():
    upward = set()
    for file, module in imports():
        own = file.split("/")[0].removesuffix(".py")
        if module.split(".")[0] == "perflab":
            other = [*module.split("."), "__init__"][1]
            if other != own and RANK[other] >= RANK[own]:
                upward.add((file, module))
    assert upward == UPWARD


def test_no_framework_is_imported():
    assert not {module.split(".")[0] for _, module in imports()} & {"torch", "paddle", "openvino"}


def loaded_after(code):
    script = f"{code}\nimport sys; print(' '.join(sys.modules))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_loading_the_extension_and_asking_for_help_import_nothing_heavy():
    loaded = loaded_after(
        "from IPython import InteractiveShell\n"
        "InteractiveShell.instance().run_cell('%load_ext perflab\\n%perflab\\n%perflab run --help').raise_error()"
    )
    assert "perflab.commands.run" in loaded
    assert not loaded & {"numpy", "pandas", "matplotlib", "onnx", "onnxruntime", "scipy", "jinja2"}


def test_the_engine_is_never_imported_by_the_users_process(transformer):
    loaded = loaded_after(f"import perflab; perflab.passes({str(transformer)!r})")
    assert "pandas" in loaded
    assert not loaded & {"onnxruntime", "onnx"}
