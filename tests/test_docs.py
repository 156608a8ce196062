"""The pages: their links, what is generated for them, and their examples, which run in a real kernel."""

import re

import pytest

from perflab.commands import NAMES, find_command
from perflab.magics.dispatch import read_request
from tests.support import reference, scenery
from tests.support.examples import LOCAL_PATH, PAGES, ROOT, examples, first_lines, outputs, renewed


def test_the_reference_is_what_the_definitions_give():
    assert reference.PAGE.read_text("utf-8") == reference.reference() + "\n", "Run: make reference"


@pytest.mark.parametrize("name", NAMES)
def test_the_examples_in_the_reference_parse(name):
    for example in find_command(name).examples:
        line = example.partition("\n")[0].partition(" ")[2]
        assert read_request(line, None, example.startswith("%%")).command.name == name


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\((.+?)\)", PAGES[0].read_text("utf-8").partition("\n## The manual\n")[2]))
    assert linked == {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} | {"notebooks/README.md"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.+)", target.read_text("utf-8")) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_stored_outputs_are_there_and_hold_no_local_path(page):
    text = page.read_text("utf-8")
    for output in (text[example.output] for example in examples(text) if example.output):
        assert output.strip(), "Run: make examples"
        assert not LOCAL_PATH.search(output)


def test_an_output_is_cut_to_its_headline_and_the_top_of_its_table():
    rows = "\n".join(f"row {number}" for number in range(9))
    whole = f"run: m\nmeasured for 1 s · id 0123456789ab\n\nIt is\nfaster.\n\n{rows}\n\n* A finding."
    assert first_lines(whole) == "It is\nfaster.\n\nrow 0\nrow 1\nrow 2\nrow 3\nrow 4\n...\n"


@pytest.mark.system
def test_renewing_writes_each_output_and_nothing_else(tmp_path):
    form = "# A\n\n```python\nx = 6\n```\n\nSo:\n\n```text\nkept\n```\n\n```python\nx * 7\n```\n\n```text\n{}\n```\n"
    (page := tmp_path / "page.md").write_text(form.format("stale"))
    assert renewed(page, tmp_path) == form.format("42")


def with_examples():
    """CONTRIBUTING.md and extensions.md have tests of their own."""
    for page in PAGES:
        languages = {example.language for example in examples(page.read_text("utf-8"))}
        if "python" in languages and page.stem not in ("CONTRIBUTING", "extensions"):
            heavy = page.stem in scenery.WITH_FRAMEWORKS
            yield pytest.param(page, marks=pytest.mark.frameworks if heavy else pytest.mark.system, id=page.stem)


@pytest.mark.parametrize("page", list(with_examples()))
def test_the_examples_run(page, tmp_path):
    outputs(page.stem, examples(page.read_text("utf-8")), tmp_path, brief=True)
