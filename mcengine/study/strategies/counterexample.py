"""The small grid that shows a violated claim: the search's own entries, with one value each."""

import textwrap
from collections.abc import Mapping
from typing import Any

import tomli_w

from mcengine.engine.cell import KEYS
from mcengine.engine.component import Component
from mcengine.grid.entries.values import ALIASES
from mcengine.grid.questions import Question
from mcengine.messages import printable
from mcengine.study.strategies.probes import Probe

_KEPT = ("plugins", "metrics", "measure", "coefficients")


def counterexample(question: Question, probe: Probe, repetitions: int, sentence: str) -> str:
    cell, typed = probe.cell, {ALIASES.get(key, key): x for key, x in question.typed.items()}
    grid: dict[str, Any] = {"name": f"A counterexample to {question.subject}"}
    grid |= {key: typed[key] for key in _KEPT if key in typed}
    for key, part in (
        ("model", cell.model),
        ("mechanism", cell.mechanism),
        ("methods", probe.methods[0]),
    ):
        if part and part.stored_name and key in typed:
            grid[key] = _entries(typed[key], part)
    (product,) = probe.alone.products
    taken = product.takes - {*product.derived, *grid, "model", "mechanism"} | {*product.expressions}
    plain: dict[str, Any] = {
        key: getattr(cell, key) for key in KEYS if key in typed and key in taken
    }
    if "evaluation" in plain:
        plain["evaluation"] = cell.scoring
    if cell.matrix is not None:
        plain["covariance"] = _file_of(
            typed["covariance"], question.template.file_names[cell.get("covariance")]
        )
    if cell.test:
        plain["test"] = cell.test.changes
        if cell.test.mechanism:
            plain["test"]["mechanism"] = _entries(typed["test"]["mechanism"], cell.test.mechanism)
    plain |= {"seed": probe.seed, "repetitions": repetitions or question.template.repetitions}
    comment = f"{printable(sentence)} Run this grid beside any files that it names."
    return (
        textwrap.fill(comment, 98, initial_indent="# ", subsequent_indent="# ")
        + "\n"
        + tomli_w.dumps(grid | plain)
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _entries(typed: Any, component: Component) -> list[Any]:
    """The entries that name the component, with each axis of options at the component's value."""

    def pinned(table: Mapping[str, Any]) -> dict[str, Any]:
        options = {
            k: v for k, v in component.options.items() if isinstance(v, bool | int | float | str)
        }
        inner = {"sweep": pinned(table["sweep"])} if "sweep" in table else {}
        return {key: options.get(key, value) for key, value in table.items()} | inner

    tables = [{"name": entry} if isinstance(entry, str) else entry for entry in _listed(typed)]
    own = [
        pinned(each) for each in tables if each["name"].strip().lower() == component.name.lower()
    ]
    changed = [
        name for name, x in component.declared.items() if component.options[name] != x.default
    ]
    exact = [
        each
        for each in own
        if all(name in each or name in each.get("sweep", ()) for name in changed)
    ]
    entry = (exact or own or tables)[0]
    return [entry["name"] if list(entry) == ["name"] else entry]


def _file_of(typed: Any, name: str) -> Any:
    paths = ((x, x["path"] if isinstance(x, Mapping) else x) for x in _listed(typed))
    return next(entry for entry, path in paths if path.endswith(name))
