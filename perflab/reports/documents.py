"""Reports to read: one self-contained HTML page, or Markdown."""

import base64
import warnings

from perflab.core import units
from perflab.core.result import Result
from perflab.render.markdown import escape, to_markdown
from perflab.render.templating import templates
from perflab.render.views import view_of


def html_report(results: list[Result], title: str) -> str:
    sections = [
        {"view": view_of(each), "pictures": _pictures(each), "provenance": _provenance(each)} for each in results
    ]
    return templates().get_template("report.html").render(title=title, sections=sections)


def markdown_report(results: list[Result], title: str) -> str:
    sections = [f"{to_markdown(result)}\n\n{escape(_provenance(result))}" for result in results]
    return "\n\n".join([f"# {escape(title)}", *sections]) + "\n"


def _pictures(result: Result) -> list[str]:
    """As base64 PNG. For the other kinds, the tables say all that a plot would."""
    if result.kind != "optimize" and not ("samples" in result.frame and result.frame["samples"].any()):
        return []
    from perflab.render.figures import to_png
    from perflab.render.graph_plots import graph_parts

    with warnings.catch_warnings():
        # The tables have the names in full, whatever matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        parts: list[str | None] = [*graph_parts(result)]
        return [base64.b64encode(to_png(result.plot(part))).decode() for part in parts or [None]]


def _provenance(result: Result) -> str:
    verb = f"Read from {', '.join(result.meta['files'])} at" if "files" in result.meta else "Measured"
    parts = [f"{verb} {result.created:%Y-%m-%d %H:%M} UTC"]
    if machine := result.meta.get("machine"):
        memory = units.size(machine["memory_bytes"])
        parts.append(f"on {machine['processor']} ({machine['cores']:g} usable cores, {memory}), {machine['system']}")
    if versions := result.meta.get("versions"):
        parts.append("with " + ", ".join(f"{name} {version}" for name, version in versions.items()))
    model = f" Model: {result.meta['model']}" if "model" in result.meta else ""
    return f"{' '.join(parts)}.{model}"
