"""Reports to read: one self-contained HTML page, or Markdown."""

import base64
import warnings

from perflab.core import units
from perflab.core.result import Result
from perflab.render.html import templates
from perflab.render.markdown import escape, to_markdown
from perflab.render.views import view_of

# The other kinds' tables say all that their plots would.
_PLOTTED = ("time", "compare", "run")


def html_report(results: list[Result], title: str) -> str:
    sections = [{"view": view_of(each), "picture": _picture(each), "provenance": _provenance(each)} for each in results]
    return templates().get_template("report.html").render(title=title, sections=sections)


def markdown_report(results: list[Result], title: str) -> str:
    sections = [f"{to_markdown(result)}\n\n{escape(_provenance(result))}" for result in results]
    return "\n\n".join([f"# {escape(title)}", *sections]) + "\n"


def _picture(result: Result) -> str:
    if result.kind not in _PLOTTED or not result.frame["samples"].any():
        return ""
    from perflab.render.plots import plot, to_png

    with warnings.catch_warnings():
        # The table above the picture has the names in full, whatever matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return base64.b64encode(to_png(plot(result))).decode()


def _provenance(result: Result) -> str:
    parts = [f"Measured {result.created:%Y-%m-%d %H:%M} UTC"]
    if machine := result.meta.get("machine"):
        memory = units.size(machine["memory_bytes"])
        parts.append(f"on {machine['processor']} ({machine['cores']:g} usable cores, {memory}), {machine['system']}")
    if versions := result.meta.get("versions"):
        parts.append("with " + ", ".join(f"{name} {version}" for name, version in versions.items()))
    model = f" Model: {result.meta['model']}" if "model" in result.meta else ""
    return f"{' '.join(parts)}.{model}"
