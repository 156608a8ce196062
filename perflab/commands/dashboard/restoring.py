"""From a stored race back to the form that would repeat it."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from perflab.accuracy.metrics.max_error import limit_of
from perflab.commands.dashboard.drafts import Draft
from perflab.commands.syntax.words import split_words
from perflab.core.result import Result
from perflab.engines.registry import find_engine, own_engine
from perflab.models.consent import named_paths
from perflab.models.variants import resolve_variants

_SETTINGS = ("model", "engine", "on", "off", "threads", "level", "options", "python")
_CARRIED = ("--sync", "--timeout")
# A name that only spells the settings would go on saying so after they are changed.
_SPELT = re.compile(r"(model|engine|on|off|threads|level|option|python) \S+(, \w+ \S+)*")
_USUAL_MARGIN = 0.02


def form_of(result: Result) -> tuple[dict[str, str], list[Draft]]:
    """The fields and the columns."""
    typed = _typed(result)
    model = typed.get("model", result.meta["model"])
    fields = {"model": model, "inputs": typed.get("--inputs", ""), "name": typed.get("--name", "")}
    if "variants" not in result.meta:
        base = _draft("", result.meta["options"], _plain(model), [])
        return fields | {"shapes": typed.get("--shape", "")}, [base, Draft(on=base.on, off=base.off)]
    inputs, options = result.tables["inputs"].drop_duplicates("input"), result.meta["options"]
    made = [each for each in inputs.itertuples() if each.generated and re.fullmatch(r"[\dx]+", each.shape)]
    fields["shapes"] = " ".join(_word(f"{each.input}={each.shape}") for each in made)
    fields["budget"] = f"{options['budget']:g}s"
    more = [f"--tolerance {options['tolerance']:g}"] if not limit_of(options).follows_noise else []
    more += [f"--margin {options['margin']:g}"] * (options["margin"] != _USUAL_MARGIN)
    (_, first), *others = result.meta["variants"].items()
    if first["model"] != result.meta["model"]:
        fields["model"] = typed.get("model", first["model"])
    more += ["--no-check"] * (not options["check"])
    more += [f"{flag} {_word(typed[flag])}" for flag in _CARRIED if flag in typed]
    base = _draft("", first, _plain(first["model"]), more)
    return fields, [
        base,
        *(
            _draft("" if _SPELT.fullmatch(name) or named_paths(variant) else name, variant, first, [])
            for name, variant in others
        ),
    ]


def repeats(result: Result, arguments: Mapping[str, Any]) -> bool:
    """Whether these arguments give the result's variants. A Python call can say things that the form can't."""
    common = {key: arguments.get(key) for key in _SETTINGS}
    ours = [each.describe() for each in resolve_variants(common, arguments.get("variants"))]

    def effect(variant: Mapping[str, Any]) -> list[object]:
        return [variant.get(key) for key in ("engine", "threads", "level", "options", "python")]

    same_inputs = "inputs" in arguments or result.tables["inputs"]["generated"].all()
    return bool(same_inputs) and list(map(effect, ours)) == list(map(effect, result.meta["variants"].values()))


def _typed(result: Result) -> dict[str, str]:
    """The model and the options as they were written. Only that knows the names of variables."""
    command = str(result.meta.get("command", ""))
    words = [word.text for word in split_words(command)] if command.startswith("%perflab ") else []
    typed: dict[str, str] = {"model": words[2]} if words[2:] and not words[2].startswith("--") else {}
    for flag, value in itertools.pairwise(words):
        if flag == "--shape":
            typed[flag] = f"{typed.get(flag, '')} {_word(value)}".strip()
        elif flag in ("--inputs", "--name", *_CARRIED):
            typed[flag] = value
    return typed


def _plain(model: str) -> dict[str, str]:
    """What a baseline need not say."""
    return {"model": model, "engine": (own_engine(model) or find_engine()).name}


def _draft(name: str, variant: Mapping[str, Any], base: Mapping[str, Any], more: list[str]) -> Draft:
    same_engine = variant["engine"] == base.get("engine")

    def own(key: str) -> str:
        inherited = base.get(key) if same_engine or key in ("threads", "model") else None
        return "" if variant.get(key) in (None, inherited) else str(variant[key])

    more = [*more, *([f"--model {_word(own('model'))}"] if own("model") else [])]
    if own("options"):
        # A stored result is data: the user types again what would start an interpreter or load a library.
        kept = {key: value for key, value in variant["options"].items() if key not in named_paths(variant)}
        more += [f"--option {_word(f'{key}={value}')}" for key, value in kept.items()]
    on, off = tuple(variant["on"]), tuple(variant["off"])
    return Draft(name, own("engine"), own("level"), own("threads"), on, off, " ".join(more))


def _word(text: str) -> str:
    return f'"{text}"' if re.search(r"\s|'", text) else text
