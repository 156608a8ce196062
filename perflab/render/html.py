"""A view as HTML.

An untrusted notebook loses scripts, frames, style sheets and SVG, so the template uses inline styles alone.
An interactive piece starts hidden, and takes its fallback's place only if its frame and one style rule survive.
Text takes the page's colour and fills are translucent, which suits light and dark themes alike.
"""

from perflab.render.templating import templates
from perflab.render.view import View


def view_as_html(view: View) -> str:
    return templates().get_template("result.html").render(view=view)
