"""The user's pandas options change no answer, hold for the user's code, and are as they were afterwards."""

import ast
import contextlib
import math
import warnings
from pathlib import Path

import pandas as pd
import pytest
from pyarrow import parquet

import perflab
from perflab.core.frames import TEXT
from tests.support.every_kind import FIRST_FORMAT, stored_results
from tests.support.models import RELU, saved
from tests.support.results import traced, work

ROOT = Path(__file__).parents[2]
UNUSUAL = {
    "display.float_format": "{:.0f}".format,
    "display.max_colwidth": 5,
    "display.max_rows": 2,
    "display.precision": 0,
    "future.distinguish_nan_and_na": True,
    "future.infer_string": pd.__version__.startswith("2."),
    "future.no_silent_downcasting": True,
    "future.python_scalars": True,
    "io.parquet.engine": "fastparquet",
    "mode.chained_assignment": "raise",
    "mode.string_storage": "pyarrow" if pd.__version__.startswith("2.") else "python",
    "mode.use_inf_as_na": True,
}


def options():
    found = {}
    for name in UNUSUAL:
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(pd.errors.OptionError):
            found[name] = pd.get_option(name)
    return found


@contextlib.contextmanager
def unusual_options():
    wanted = {name: UNUSUAL[name] for name in options()}
    with warnings.catch_warnings(action="ignore"), pd.option_context(*sum(wanted.items(), ())):
        yield wanted
        assert options() == wanted


def test_stored_results_are_shown_compared_and_exported_alike():
    def answers():
        results = [perflab.load(id) for id in ids]
        files = [perflab.export(f"all.{ending}", results).read_bytes() for ending in ("json", "csv")]
        files.append(parquet.read_table(perflab.export("all.parquet", results)).to_pydict())
        differences = [perflab.diff(result, result) for result in results]
        return list(map(repr, results)), files, [(each.findings, each.frame.to_dict()) for each in differences]

    ids = [result.id for result in stored_results()]
    usual = answers()
    with unusual_options():
        assert repr(answers()) == repr(usual)


def test_new_results_have_the_same_types_and_gaps():
    def forms():
        results = [
            perflab.compare({"one": work, "fails": lambda: 1 / 0}, 0.01),
            perflab.profile(lambda: work(10), "calls"),
            perflab.trace(traced, frameworks=False),
            perflab.run(saved(RELU), budget=1e-4),
        ]
        assert perflab.check(results[-1], results[-1]).meta["passed"]
        assert results[0].frame["error"].isna().tolist() == [True, False]
        assert [each.id for each in results] == [perflab.load(each.id).id for each in results]
        return [{name: table.dtypes.astype(str).to_dict() for name, table in each.tables.items()} for each in results]

    usual = forms()
    with unusual_options():
        assert forms() == usual


def test_an_infinite_error_is_not_exported_as_a_missing_one():
    result = perflab.Result("doctor", "x", {"checks": pd.DataFrame({"max_error": [math.inf, math.nan]})})
    with unusual_options():
        result.export("x.json")
    assert '"values":["inf",null]' in Path("x.json").read_text("utf-8")


@pytest.mark.parametrize("command", [perflab.profile, perflab.trace, lambda fn: perflab.time(fn, 0.001)])
def test_measured_code_runs_under_the_users_options(command):
    seen = []
    with unusual_options() as wanted:
        command(lambda: seen.append(options()))
    assert seen[0] == seen[-1] == wanted


def test_an_error_puts_them_back():
    with unusual_options(), pytest.raises(perflab.PerflabError, match="absent"):
        perflab.load("absent")


def test_text_is_loaded_as_one_type():
    for result in [*stored_results(), *perflab.load(FIRST_FORMAT / "results.json.gz")]:
        texts = [column for _, column in result.frame.items() if pd.api.types.infer_dtype(column) == "string"]
        assert {column.dtype for column in texts} <= {TEXT}


def test_no_source_names_the_text_type_by_a_string():
    """On pandas 2 that turns a missing value into a word."""
    files = [path for folder in ("perflab", "extensions") for path in (ROOT / folder).rglob("*.py")]
    places = [
        f"{path.relative_to(ROOT).as_posix()}:{node.lineno}"
        for path in files
        if path != ROOT / "perflab/core/frames.py" and '"str"' in (source := path.read_text("utf-8"))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Constant) and node.value == "str"
    ]
    assert places == [], "Write TEXT, from perflab.core.frames."
