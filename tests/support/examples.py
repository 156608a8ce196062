"""Running the examples of a page in a real kernel.

As a program (`make examples`), it writes what each example shows into the `text` block right after it, if there is
one. `README` or `timing` picks a page.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.kernel import Kernel

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
LOCAL_PATH = re.compile(r"(?<![\w.~/-])/(tmp|home|root|work|Users|var|opt|mnt)/|[A-Z]:\\\\Users|\.venv|ipykernel_\d")
TABLE_LINES = 5
_EXAMPLE = re.compile(r"(?ms)^```(python|sh|toml|json)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?")


@dataclass(frozen=True)
class Example:
    language: str
    code: str
    output: slice | None  # Where in the page its output stands.


def examples(text):
    return [
        Example(found[1], found[2], None if found[3] is None else slice(*found.span(3)))
        for found in _EXAMPLE.finditer(text)
    ]


def outputs(name, chosen, folder, brief):
    """What each example shows last, as plain text. `brief` cuts every budget short."""
    with Kernel(folder) as kernel:
        kernel.run(
            f"%load_ext perflab\nimport sys; sys.path.append({str(ROOT)!r})\n"
            f"from tests.support.scenery import set_up; set_up({name!r}, globals(), {brief})"
        )
        return [_run(example, kernel) for example in chosen]


def first_lines(text):
    """A result's headline and the top of its first table. Its title and id would tell a reader nothing."""
    paragraphs = text.strip("\n").split("\n\n")
    if re.search(r"\bid [0-9a-f]{12}\b", paragraphs[0]):
        paragraphs = paragraphs[1:]
    lines = "".join(paragraphs[1:2]).splitlines()
    table = lines if len(lines) <= TABLE_LINES + 1 else [*lines[:TABLE_LINES], "..."]
    return "\n".join([paragraphs[0], "", *table]).rstrip() + "\n"


def renewed(page, folder):
    """The page's text with fresh outputs. The examples after the last output are not run."""
    text = page.read_text("utf-8")
    chosen = examples(text)
    while not chosen[-1].output:
        chosen.pop()
    shown = outputs(page.stem, chosen, folder, brief=False)
    for example, output in reversed(list(zip(chosen, shown, strict=True))):
        if example.output:
            lines = first_lines(output)
            assert lines.strip(), f"This shows nothing:\n{example.code}"
            assert not LOCAL_PATH.search(lines), f"This has a path of the machine:\n{lines}"
            text = text[: example.output.start] + lines + text[example.output.stop :]
    return text


def _run(example, kernel):
    if example.language == "sh":
        printed = [_shell(line, kernel.folder) for line in re.findall(r"(?m)^perflab (?!.*tcp://HOST).*", example.code)]
        return "".join(printed[-1:])
    code = example.code
    if example.language != "python":
        (kernel.folder / f"shown.{example.language}").write_text(code, "utf-8")
        code = f"shown = %perflab {'sweep' if example.language == 'toml' else 'load'} shown.{example.language}"
    reply = kernel.run(code)
    shown = [each.get("text/plain") for each in (*reply.updates[-1:], *reply.displays, reply.value or {})]
    return max([reply.printed, *filter(None, shown)], key=len)


def _shell(line, folder):
    environment = {key: value for key, value in os.environ.items() if key != "PERFLAB_HOME"}
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(["sh", "-c", line], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 or "Failed" in done.stdout, (line, done.stderr)
    return done.stdout


def main(names):
    pages = [page for page in PAGES if any(example.output for example in examples(page.read_text("utf-8")))]
    if unknown := set(names) - {page.stem for page in pages}:
        sys.exit(f"No page {unknown.pop()!r} has outputs. These do: {', '.join(page.stem for page in pages)}.")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PERFLAB_CACHE"] = cache
        for page in pages:
            if not names or page.stem in names:
                began = time.monotonic()
                with tempfile.TemporaryDirectory() as scratch:
                    page.write_text(renewed(page, Path(scratch)), "utf-8")
                print(f"{page.name}: {time.monotonic() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
