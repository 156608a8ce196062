"""Choosing an execution provider, and noticing when onnxruntime uses the CPU's in its place."""

from collections import Counter
from typing import Any

import onnxruntime as ort

from perflab.core.errors import PerflabError, suggest
from perflab.engines.protocol import Settings

CPU = "CPUExecutionProvider"
_KEY = "provider"


def is_provider_option(key: str) -> bool:
    return key.partition(".")[0] == _KEY


def chosen_provider(settings: Settings) -> tuple[str, dict[str, str]]:
    """The provider's full name, and its own options, which are given as `provider.KEY`."""
    wanted = str(settings.options.get(_KEY, CPU))
    here = {_short(name): name for name in ort.get_available_providers()}
    if _short(wanted) not in here:
        if _short(wanted) in map(_short, ort.get_all_providers()):
            raise PerflabError(
                f"This build of onnxruntime has no provider {wanted!r}, and would run on the CPU without a word. "
                f"It has: {', '.join(here)}."
            )
        raise PerflabError(f"No provider {wanted!r} in onnxruntime. {suggest(_short(wanted), here)}")
    own = {key.partition(".")[2]: str(value) for key, value in settings.options.items() if key.startswith(f"{_KEY}.")}
    if own and here[_short(wanted)] == CPU:
        raise PerflabError(f"The CPU provider would ignore 'provider.{next(iter(own))}'. Name another in 'provider'.")
    return here[_short(wanted)], own


def require_provider(session: Any, provider: str) -> None:
    """Refuse a session that would run wholly on the CPU, whose figures would pass for the provider's."""
    if provider == CPU:
        return
    if provider not in session.get_providers():
        cause, advice = "failed to start", "Check its drivers and libraries"
    elif not _nodes_by_provider(session)[provider]:
        cause, advice = "took no node", "Choose another provider"
    else:
        return
    raise PerflabError(
        f"{provider} {cause}, so onnxruntime fell back to the CPU for the whole model. "
        f"{advice}, or leave out the option {_KEY!r} to measure the CPU."
    )


def fallback_notes(session: Any, provider: str) -> list[str]:
    if provider == CPU or not (nodes := _nodes_by_provider(session))[CPU]:
        return []
    share = f"{nodes[CPU]:,} of {nodes.total():,} nodes"
    return [f"onnxruntime fell back to the CPU for {share}, which {provider} didn't take."]


def _nodes_by_provider(session: Any) -> Counter[str]:
    nodes: Counter[str] = Counter()
    for part in session.get_provider_graph_assignment_info():
        nodes[part.ep_name] += len(part.get_nodes())
    return nodes


def _short(name: str) -> str:
    return name.lower().removesuffix("executionprovider")
