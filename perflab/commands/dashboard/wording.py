"""Advice in the form's own terms: where a command says `--budget 12`, the form has a field called Budget."""

import re
from dataclasses import replace

from perflab.commands.dashboard.drafts import FIELDS, NO_CHECK, OTHER_OPTIONS, SETTINGS
from perflab.commands.syntax.definition import Command, Option
from perflab.core.findings import Finding
from perflab.render.view import Block, Image, Table, View

# The user's own names, and lines that are to be run as they stand.
_KEPT = r"`[^`]*`|(?<!\w)'[^']*'(?!\w)|\"[^\"]*\"|%+perflab .*"
_VERBS = r"(?P<verb>\b(?:[Pp]ass|[Uu]se|[Tt]ry|[Aa]dd|[Ll]eave out) |: )?"
_FLAG = r"(?<![\w-])(?P<flag>--[a-z][a-z-]*)(?P<aside> \(\w+=\w+\))?"
_VALUE = r"(?: (?P<value>\d[\d.,]*(?<![.,])(?:e-?\d+)?%?|[\w.]+=[^\s,]*[^\s,.]|[a-z]\w*))?"
_MENTION = re.compile(f"{_KEPT}|{_VERBS}{_FLAG}{_VALUE}")
# Two flags in a row.
_SECOND = re.compile(r"(” to \S+) (“[^”]+”) set to")
_LABELS = FIELDS | SETTINGS


def in_form_terms(text: str, task: Command) -> str:
    options = {option.flag: option for option in task.options}

    def reworded(found: re.Match[str]) -> str:
        if (option := options.get(found["flag"] or "--")) is None:
            return found[0]
        verb, value = found["verb"] or "", found["value"] or ""
        is_value = value[:1].isdigit() or "=" in value or (bool(value) and value in option.choices())
        said = _mention(option, verb, value if is_value else "")
        return f"{said} {value}" if value and not is_value else said

    said = _SECOND.sub(r"\1 and \2 to", _MENTION.sub(reworded, text))
    return Finding(said, text.kind, text.weight) if isinstance(text, Finding) else said


def _mention(option: Option, verb: str, value: str) -> str:
    def like_the_verb(words: str) -> str:
        return f": {words}" if verb == ": " else words.capitalize() if verb[:1].isupper() else words

    if option.name == "check":
        label, value = FIELDS["metric"], f"“{NO_CHECK}”"
    elif option.name in ("on", "off"):
        return f"{verb}the {'ticked' if option.name == 'on' else 'unticked'} passes{f' ({value})' * bool(value)}"
    elif (label := _LABELS.get(option.name, "")) == "":
        return f"{verb}{option.flag}{f' {value}' * bool(value)} (in “{OTHER_OPTIONS}”)"
    if verb.lower() == "leave out ":
        return f"{like_the_verb('clear')} “{label}”"
    if value:
        return f"{like_the_verb('set')} “{label}” to {value}" if verb else f"“{label}” set to {value}"
    return f"{like_the_verb('fill in')} “{label}”" if verb and verb != ": " else f"{verb}“{label}”"


def view_in_form_terms(view: View, task: Command) -> View:
    def block(each: Block) -> Block:
        return replace(each, note=in_form_terms(each.note, task)) if isinstance(each, Table | Image) else each

    return replace(
        view,
        lead=in_form_terms(view.lead, task),
        doubts=tuple(in_form_terms(each, task) for each in view.doubts),
        findings=[in_form_terms(each, task) for each in view.findings],
        blocks=list(map(block, view.blocks)),
    )
