"""The line under a race's title: what it ran on, and for how long."""

from perflab.core import units
from perflab.core.environment import engine_in_words
from perflab.core.result import Result


def engines_of(result: Result) -> list[str]:
    setups = result.meta["variants"].values()
    return list(dict.fromkeys(engine_in_words(setup, result.meta["versions"]) for setup in setups))


def race_context(result: Result) -> list[str]:
    context = []
    if "variants" in result.meta:
        context += engines_of(result)
        inputs = result.tables["inputs"].drop_duplicates(["input", "shape"])
        shown = [
            f"{', '.join(group['input'][:3])}{', …' * (len(group) > 3)} {shape}"
            for shape, group in inputs.groupby("shape", sort=False)
        ]
        context += ["; ".join(shown) + (" (generated)" if inputs["generated"].all() else "")] if shown else []
    if "wall_s" in result.meta:
        return [*context, f"took {units.seconds(result.meta['wall_s'], 2)}"]
    early = ", stopped early" if result.meta["ended"] == "clear" else ""
    return [*context, f"measured for {units.seconds(result.meta['measured_s'], 2)}{early}"]
