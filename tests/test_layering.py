import ast
import graphlib
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import perflab
from perflab.commands import NAMES

ROOT = Path(perflab.__file__).parents[1]
EXTENSIONS = {"perflab_torch", "perflab_paddle", "perflab_openvino"}
LAYERS = [
    {"core"},
    {"accuracy", "workers"},
    {"timing", "profiling", "timeline", "graph", "binary"},
    {"store", "render"},
    {"engines"},
    {"conversion"},
    EXTENSIONS,
    {"workloads"},
    {"models"},
    {"runner", "reports", "widgets"},
    {"commands"},
    {"magics", "cli"},
    {"__init__", "__main__"},
]
RANK = {package: rank for rank, layer in enumerate(LAYERS) for package in layer}
FILES = {
    ".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"): file
    for folder, pattern in ((ROOT, "perflab/**/*.py"), (ROOT / "extensions", "perflab_*/**/*.py"))
    for file in folder.glob(pattern)
}
TREES = {module: ast.parse(file.read_text("utf-8")) for module, file in FILES.items()}


def imports():
    """Those inside functions too."""
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from ((module, name if name in FILES else node.module) for name in inner)
            elif isinstance(node, ast.Import):
                yield from ((module, alias.name) for alias in node.names)


def layer_of(module):
    top, *rest = module.split(".")
    return top if top in EXTENSIONS else [*rest, "__init__"][0]


def test_a_package_imports_only_from_the_layers_before_it():
    pairs = {(module, other) for module, other in imports() if other in FILES and layer_of(module) != layer_of(other)}
    assert len(pairs) > 500
    assert {pair for pair in pairs if RANK[layer_of(pair[1])] >= RANK[layer_of(pair[0])]} == set()
    assert {pair for pair in pairs if layer_of(pair[1]) in EXTENSIONS} == set()


def home_of(module):
    """Its subpackage, or else the module itself."""
    parts = module.split(".")
    return ".".join(parts[:3]) if parts[0] == "perflab" else module


@pytest.mark.parametrize("unit", [str, home_of], ids=["modules", "subpackages"])
def test_there_is_no_circle(unit):
    needs = defaultdict(set)
    for module, other in imports():
        if other in FILES and unit(module) != unit(other):
            needs[unit(module)].add(unit(other))
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) > 100


def test_only_a_command_knows_the_name_of_a_kind():
    def is_kind(node):
        return isinstance(node, ast.Attribute) and node.attr == "kind"

    def names_one(node):
        return any(isinstance(each, ast.Constant) and each.value in NAMES for each in ast.walk(node))

    switches = {
        module
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare) and is_kind(node.left) and names_one(node)
    }
    assert "perflab.commands.check" in switches
    assert {
        module for module in switches if layer_of(module) not in ("commands", "profiling") or "dashboard" in module
    } == set()


def test_no_framework_is_imported():
    assert not {other.split(".")[0] for module, other in imports() if layer_of(module) not in EXTENSIONS} & {
        "torch",
        "paddle",
        "openvino",
    }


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
