"""The graph's part of a size result: its tables, and the answers to `why` and `cut`."""

from collections.abc import Sequence

import pandas as pd

from perflab.binary.links import ARROW, Graph, dropped_table, graph_tables, paths_to
from perflab.core import units
from perflab.core.errors import PerflabError

_MOST_NAMED = 5


def graph_report(
    graph: Graph | None, why: str | None, cuts: Sequence[str]
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    if graph is None:
        if why or cuts:
            raise PerflabError(
                "--why and --cut need a graph. Give a shared library or a program, or add --graph with the file that "
                "`cmake --graphviz` wrote."
            )
        return {}, []
    tables, findings = graph_tables(graph), []
    if why:
        goal = graph.find(why)
        paths, more = paths_to(graph, goal)
        rows = [(ARROW.join(path), len(path) - 1) for path in paths]
        tables["paths"] = pd.DataFrame(rows, columns=["path", "links"])
        findings.append(_why(graph, goal, paths, more))
    if cuts:
        links = [graph.find_link(text) for text in cuts]
        tables["dropped"] = dropped_table(graph, links)
        findings.append(_cut(graph, links, tables["dropped"]))
    return tables, findings


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)


def _why(graph: Graph, goal: str, paths: list[list[str]], more: bool) -> str:
    if not paths:
        return f"Nothing leads to {goal} from {some(graph.roots)}."
    if len(paths[0]) == 1:
        return f"{goal} is where the graph starts: nothing pulls it in."
    if len(paths) == 1 and not more:
        return f"One path leads to {goal}: {ARROW.join(paths[0])}."
    return f"{'At least ' * more}{len(paths)} paths lead to {goal}. The shortest is {ARROW.join(paths[0])}."


def _cut(graph: Graph, links: list[tuple[str, str]], dropped: pd.DataFrame) -> str:
    start = f"Cutting {' and '.join(ARROW.join(link) for link in links)}"
    if dropped.empty:
        source, target = links[0]
        other = graph.reach(without=links).get(target)
        reason = f"{other} pulls in {target} too" if other else f"{source} is not what brings in {target}"
        return f"{start} drops nothing: {reason}."
    unknown = int(dropped["file_bytes"].isna().sum())
    weight = units.size(dropped["file_bytes"].sum()) + f", not counting {unknown:,} with no file" * bool(unknown)
    sentence = f"{start} drops {units.counted(len(dropped), 'target')} ({some(list(dropped['target']))}): {weight}."
    if dropped["type"].isin(["static", "objects"]).any():
        sentence += " As a saving that is an estimate, since a linker takes only a part of a static library."
    return sentence
