"""The pages: their links, what is generated for them, and their examples, which run in a real kernel."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from perflab.commands import NAMES, find_command
from perflab.magics.dispatch import read_request
from tests.support import reference, scenery
from tests.support.kernel import Kernel

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text("utf-8"))
    return [(language, code) for language, code in found if language in languages]


def test_the_reference_is_what_the_definitions_give():
    assert reference.PAGE.read_text("utf-8") == reference.reference() + "\n", "Run: make reference"


@pytest.mark.parametrize("name", NAMES)
def test_the_examples_in_the_reference_parse(name):
    for example in find_command(name).examples:
        line = example.partition("\n")[0].partition(" ")[2]
        assert read_request(line, None, example.startswith("%%")).command.name == name


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"(?m)^\| \[.+?\]\((.+?)\)", PAGES[0].read_text("utf-8")))
    assert linked == {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} | {"notebooks/README.md"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.+)", target.read_text("utf-8")) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def with_examples():
    """extensions.md has its own test."""
    for page in PAGES:
        if blocks(page, "python") and page.stem != "extensions":
            heavy = page.stem in scenery.WITH_FRAMEWORKS
            yield pytest.param(page, marks=pytest.mark.frameworks if heavy else pytest.mark.system, id=page.stem)


@pytest.mark.parametrize("page", list(with_examples()))
def test_the_examples_run(page, tmp_path):
    with Kernel(tmp_path) as kernel:
        kernel.run(f"%load_ext perflab\nimport sys; sys.path.append({str(ROOT)!r})")
        kernel.run(f"from tests.support.scenery import set_up; set_up({page.stem!r}, globals())")
        for language, code in blocks(page, "python", "sh", "toml", "json"):
            if language == "python":
                # In the README, each line is a cell.
                for cell in code.splitlines() if page.stem == "README" else [code]:
                    kernel.run(cell)
            elif language == "sh":
                for line in re.findall(r"(?m)^perflab (?!.*tcp://HOST).*", code):
                    done = subprocess.run(["sh", "-c", line], env=shell_environment(), capture_output=True, text=True)
                    assert done.returncode == 0 or "Failed" in done.stdout, (line, done.stderr)
            else:
                Path(file := f"shown.{language}").write_text(code, "utf-8")
                kernel.run(f"shown = %perflab {'sweep' if language == 'toml' else 'load'} {file}")
        assert kernel.value("len(__import__('perflab').runs())")


def shell_environment():
    return os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
