"""A result as it may be sent: without the home folder, the names of hosts, or what the user's code printed."""

import dataclasses
import platform
import re
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from perflab.core.findings import Finding, as_findings
from perflab.core.paths import without_home
from perflab.core.result import Result

Scrub = Callable[[str], str]
# A host may be called by a plain word, which elsewhere may mean something else.
_FREE_TEXT = ("host", "error", "detail", "log")


def for_sending(results: list[Result], texts: bool = False) -> list[Result]:
    """Copies. A host has the same number in all of them. A language model's prompts and `texts` go only if asked."""
    results = results if texts else list(map(_without_texts, results))
    known = (host for result in results for table in result.tables.values() for host in _hosts_in(table))
    hosts = dict.fromkeys(host for host in (*known, platform.node()) if not re.fullmatch(r"|localhost|host \d+", host))
    numbered = {host: f"host {number}" for number, host in enumerate(hosts, 1)}
    numbered = {host.partition(".")[0]: alias for host, alias in numbered.items() if host[0].isalpha()} | numbered
    anywhere = _scrub({host: alias for host, alias in numbered.items() if not host.isalpha()})
    return [_copy(result, anywhere, _scrub(numbered)) for result in results]


def _without_texts(result: Result) -> Result:
    return dataclasses.replace(result, tables={name: table for name, table in result.tables.items() if name != "texts"})


def _hosts_in(table: pd.DataFrame) -> Iterable[str]:
    return map(str, table["host"].dropna().unique()) if "host" in table else ()


def _scrub(aliases: dict[str, str]) -> Scrub:
    names = "|".join(map(re.escape, sorted(aliases, key=len, reverse=True))) or "(?!)"
    pattern = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])")
    return lambda text: pattern.sub(lambda found: aliases[found[0]], without_home(text))


def _copy(result: Result, anywhere: Scrub, in_free_text: Scrub) -> Result:
    tables = dict(result.tables)
    if "source" in (logs := tables.get("logs", ())):
        tables["logs"] = tables["logs"][logs["source"] == "traceback"].reset_index(drop=True)
    for name, table in tables.items():
        for column in table.columns.unique() if table.columns.is_unique else ():
            scrubbed = _column(table[column], in_free_text if column in _FREE_TEXT else anywhere)
            if scrubbed is not None:
                tables[name] = tables[name].copy(deep=False)
                tables[name][column] = scrubbed
    findings = [Finding(in_free_text(each), each.kind, each.weight) for each in as_findings(result.findings)]
    name, meta = _nested(result.name, anywhere), _nested(result.meta, anywhere)
    return dataclasses.replace(result, name=name, tables=tables, meta=meta, findings=list(findings))


def _column(values: pd.Series, scrub: Scrub) -> pd.Series | None:
    """None if nothing in it changes."""
    if values.dtype.kind != "O":
        return None
    texts = {each for each in (values if values.dtype == object else values.unique()) if isinstance(each, str)}
    if not (changed := {text: clean for text in texts if (clean := scrub(text)) != text}):
        return None
    kind = "category" if isinstance(values.dtype, pd.CategoricalDtype) else values.dtype
    return (
        values.astype(object).map(lambda each: changed.get(each, each) if isinstance(each, str) else each).astype(kind)
    )


def _nested(value: Any, scrub: Scrub) -> Any:
    if isinstance(value, dict):
        return {_nested(key, scrub): _nested(each, scrub) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_nested(each, scrub) for each in value)
    return scrub(value) if isinstance(value, str) else value
