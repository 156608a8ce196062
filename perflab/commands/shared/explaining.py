"""The `layers` line that explains a wrong verdict, with the inputs that the user gave the command."""

import contextlib
from collections.abc import Mapping
from typing import Any

from perflab.commands import find_command
from perflab.commands.syntax.definition import given_values, is_unset
from perflab.core.findings import Finding, advice
from perflab.core.result import Result

_DATA = ("inputs", "shapes", "samples", "prompts", "tokenizer", "metric", "tolerance")
_SETTINGS = ("on", "off", "threads", "level", "options", "python")


def offer_layers(setup: Mapping[str, Any], **arguments: object) -> str:
    """A sentence. `arguments` are those of `layers` that are not the running command's own."""
    from perflab.commands.syntax.repeating import offer

    values = given_values()
    given = {"a": values.get("model"), **{name: values.get(name) for name in _DATA}, **arguments}
    given |= {name: setup.get(name) for name in ("engine", *_SETTINGS)}
    # The arguments are the user's objects, and may raise when looked at. That must not cost the result.
    with contextlib.suppress(Exception):
        arguments = {name: each for name, each in given.items() if not is_unset(each)}
        return f"To see the layer at which it goes wrong{offer(find_command('layers'), arguments)}"
    return "`layers` shows where it goes wrong."


def explanations(result: Result, values: Mapping[str, Any]) -> list[Finding]:
    """For the first row of a race of models that is wrong."""
    from perflab.engines.registry import own_engine
    from perflab.models.files import model_of

    frame, setups = result.tables.get("variants", result.frame), result.meta.get("variants", {})
    wrong = (
        [name for name in frame["variant"][frame["verdict"] == "wrong"] if name in setups]
        if {"variant", "verdict"} <= set(frame)
        else []
    )
    if not wrong or "model" not in values or "model" not in result.meta:
        return []
    setup, rows = dict(setups[wrong[0]]), values.get("variants") or {}
    other = rows.get(wrong[0], rows.get("", {}) if wrong[0] == next(iter(setups)) else {}).get("model")
    if (own := own_engine(model_of(values["model"] if other is None else other))) and own.name == setup["engine"]:
        del setup["engine"]
    return advice("layers", offer_layers(setup, b=other))
