"""Working a view as a user would, without a browser: only what is in sight and enabled can be used."""

import html
import re
import threading

import ipywidgets as w

from tests.support.waiting import wait_until


def in_sight(widget):
    if "pl-hidden" not in widget._dom_classes:
        yield widget
        children = getattr(widget, "children", ())
        for child in [children[widget.selected_index]] if isinstance(widget, w.Tab) else children:
            yield from in_sight(child)


def controls(view, label):
    return [each for each in in_sight(view) if getattr(each, "description", None) == label]


def control(view, label):
    (found,) = controls(view, label)
    return found


def click(view, label, nth=0):
    found = [each for each in controls(view, label) if isinstance(each, w.Button)][nth]
    assert not found.disabled
    found.click()


def fill(view, label, value, nth=0):
    found = controls(view, label)[nth]
    assert not found.disabled
    found.value = value


def turn_to(bench, title):
    tabs = next(each for each in in_sight(bench) if isinstance(each, w.Tab))
    tabs.selected_index = [tabs.get_title(index) for index in range(len(tabs.children))].index(title)


def markup_of(view):
    return "\n".join(each.value for each in in_sight(view) if isinstance(each, w.HTML))


def text_of(view):
    bare = re.sub(r"<style>.*?</style>|<[^>]*>", " ", markup_of(view).replace("<wbr>", ""), flags=re.S)
    return " ".join(html.unescape(bare).split())


def error_in(view):
    return " ".join(map(html.unescape, re.findall(r'role="alert">([^<]*)', markup_of(view))))


def settle():
    """Wait for every job, and for those that they start."""
    wait_until(lambda: not any(each.name == "perflab dashboard" for each in threading.enumerate()))
