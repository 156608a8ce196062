"""The oldest versions that perflab takes, and results that pass between them and the newest.

OTHER_VERSIONS names the Python of an environment with the other set. `make test-oldest` gives it.
"""

import os
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
OTHER = os.environ.get("OTHER_VERSIONS") or sys.executable
WRITE = """
import perflab
from tests.support.results import of_every_kind
from perflab.store.history import history

results = list(of_every_kind().values())
for result in results:
    history.add(result)
perflab.export("all.json", results)
"""
READ = """
import pickle, sys, perflab
from perflab.core.frames import type_name

def described(result):
    columns = {(name, key): column for name, table in result.tables.items() for key, column in table.items()}
    values = {key: (type_name(column), repr(column.tolist())) for key, column in columns.items()}
    return values, repr(result), perflab.diff(result, result).findings

results = perflab.load(sys.argv[1]) if sys.argv[1:] else [perflab.load(id) for id in perflab.runs()["id"]]
sys.stdout.buffer.write(pickle.dumps({result.id: described(result) for result in results}))
"""


def versions(requirements, operator):
    return {(each.name, part.version) for each in requirements for part in each.specifier if part.operator == operator}


def test_the_oldest_set_pins_every_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [each for extra in project["optional-dependencies"].values() for each in extra]
    bounds = versions(map(Requirement, project["dependencies"] + extras), ">=")
    assert {name for name, _ in bounds} >= {Requirement(each).name for each in project["dependencies"]}
    lines = (ROOT / "tests/oldest.txt").read_text("utf-8").splitlines()
    pins = [Requirement(line) for line in lines if line and not line.startswith("#")]
    on_x86 = [each for each in pins if not each.marker or each.marker.evaluate({"platform_machine": "x86_64"})]
    # That bound is for models by name. A user's own module may come from an older one, which is the one to test.
    assert {name for name, _ in bounds - versions(on_x86, "==")} == {"transformers"}


def run(python, code, store, *arguments):
    settings = {"PERFLAB_HOME": store, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "extensions")])}
    return subprocess.check_output([python, "-c", code, *arguments], env=os.environ | settings)


@pytest.mark.system
@pytest.mark.parametrize(("writer", "reader"), [(sys.executable, OTHER), (OTHER, sys.executable)], ids=["out", "in"])
def test_results_open_under_the_other_versions_with_the_same_values_and_types(writer, reader):
    run(writer, WRITE, "store")
    expected = pickle.loads(run(writer, READ, "scratch", "all.json"))
    assert len(expected) == 8
    assert pickle.loads(run(reader, READ, "store")) == expected
    assert pickle.loads(run(reader, READ, "another", "all.json")) == expected
