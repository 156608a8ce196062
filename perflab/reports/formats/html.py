"""A report as one page that holds all it needs."""

from perflab.render.html import templates
from perflab.reports.outline import CONCLUSION, NOTES, RECOMMENDATION, REPEAT, Outline


def html_report(outline: Outline) -> str:
    headings = {"recommendation": RECOMMENDATION, "conclusion": CONCLUSION, "notes": NOTES, "repeat": REPEAT}
    return templates().get_template("report.html").render(outline=outline, headings=headings)
