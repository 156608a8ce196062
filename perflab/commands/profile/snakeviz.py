"""snakeviz's own page, with all that its server would have sent put inside it.

This is the one place that knows how snakeviz's files are laid out.
"""

import base64
import pstats
import re
from importlib import resources
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from perflab.core.errors import PerflabError
from perflab.profiling.formats.pstats import Stats, stats_of
from perflab.profiling.profile import Profile
from perflab.render.html import templates

_MOST_FUNCTIONS = 600
_LONGEST_NAME = 150


def snakeviz_page(profile: Profile) -> str:
    import snakeviz.stats
    import tornado.template

    if not profile.whole:
        raise PerflabError("This profile has nothing in it to draw.")
    stats: Any = pstats.Stats()
    stats.stats = _heaviest(stats_of(profile, 1e-6 if profile.unit == "bytes" else 1.0))
    # Names are filled in last, so that nothing in them can be taken for a part of the page.
    values = {"table_rows": snakeviz.stats.table_rows(stats), "callees": snakeviz.stats.json_stats(stats)}
    template = tornado.template.Template(_asset("templates/viz.html"))
    page = template.generate(profile_name="snakeviz", **{name: f"@@{name}@@" for name in values}).decode()
    page = re.sub(r'<a [^>]*href="https:[^"]*"', "<a", page)
    # Its worker loads two libraries from a CDN. They are in the page anyway, and are handed to it from there.
    page = _replaced(r"// Try loading JS from CDN.*?(?=var depth = 0)", "", page)
    page = _replaced(r"(?=<!-- Do initial setup)", templates().get_template("snakeviz.html").render(), page)
    page = _replaced(r"<meta charset[^>]*>", templates().get_template("offline.html").render(), page)
    page = re.sub(r'<link href="/([^"]+)" rel="stylesheet">', lambda found: f"<style>{_style(found[1])}</style>", page)
    page = re.sub(r"""<script src=["']/([^"']+)["']>""", lambda found: _script(found[1], profile.unit), page)
    return re.sub("@@(table_rows|callees)@@", lambda found: htmlsafe_json_dumps(values[found[1]]), page)


def _heaviest(stats: Stats) -> Stats:
    kept = sorted(stats, key=lambda key: -stats[key][3])[:_MOST_FUNCTIONS]
    # snakeviz takes a name apart by a pattern that knows no line breaks.
    names = {key: (key[0], key[1], " ".join(key[2].split())[:_LONGEST_NAME]) for key in kept}
    callers = {key: {names[each]: figures for each, figures in stats[key][4].items() if each in names} for key in kept}
    return {names[key]: (*stats[key][:4], callers[key]) for key in reversed(kept)}


def _replaced(pattern: str, new: str, page: str) -> str:
    page, count = re.subn(pattern, lambda found: new, page, count=1, flags=re.DOTALL)
    if not count:
        raise PerflabError(
            "This version of snakeviz can't be shown inline. Install 2.2, or export a .prof file for it."
        )
    return page


def _style(path: str) -> str:
    def picture(found: re.Match[str]) -> str:
        file = resources.files("snakeviz") / "static/images" / found[1]
        return (
            f"url(data:image/png;base64,{base64.b64encode(file.read_bytes()).decode()})" if file.is_file() else "none"
        )

    return re.sub(r"""url\(["']?[^)]*?([\w.]+\.png)["']?\)""", picture, _asset(path))


def _script(path: str, unit: str) -> str:
    text = _asset(path)
    if unit == "bytes" and path.endswith("drawsvg.js"):
        text = text.replace('" s"', '" MB"').replace("%> s (", "%> MB (").replace("Cumulative Time", "Memory")
    return f'<script data-file="{path}">' + text.replace("</script", r"<\/script")


def _asset(path: str) -> str:
    return (resources.files("snakeviz") / path).read_text("utf-8")
