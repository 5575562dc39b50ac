"""The small grid that shows a violated claim: the search's own entries, with one value each."""

import textwrap
from collections.abc import Mapping
from typing import Any

import tomli_w

from mcengine.engine.cell import KEYS
from mcengine.engine.component import Component
from mcengine.grid.catalog import Catalog
from mcengine.grid.entries.table import read_entries
from mcengine.grid.entries.values import ALIASES, listed
from mcengine.grid.questions import moved
from mcengine.messages import printable
from mcengine.study.strategies.probes import Probe, Prober
from mcengine.usercode.estimator import Part
from mcengine.usercode.params import encoded


def counterexample(prober: Prober, probe: Probe, repetitions: int, sentence: str) -> str:
    question, cell = prober.question, probe.cell
    typed = {ALIASES.get(key, key): value for key, value in question.typed.items()}
    grid: dict[str, Any] = {"name": f"A counterexample to {question.subject}"}
    # A default from the top of the grid may be one that this experiment has no use for.
    kept = ["plugins", "metrics"] if question.template.metrics else ["plugins"]
    grid |= {key: typed[key] for key in kept if key in typed}
    parts = {"model": cell.model, "mechanism": cell.mechanism, "methods": probe.methods[0]}
    for key, part in parts.items():
        if part and part.stored_name and key in typed:
            grid[key] = [_entry(prober, part, moved(part, prober.box.spans))]
    (product,) = probe.alone.products
    taken = product.takes - {*product.derived, *product.for_test, *grid, *parts} | {
        *product.expressions
    }
    grid |= {key: getattr(cell, key) for key in KEYS if key in typed and key in taken}
    if "evaluation" in grid:
        grid["evaluation"] = cell.scoring
    if cell.matrix is not None:
        grid["covariance"] = next(
            entry
            for entry in listed(typed["covariance"])
            for values in read_entries({"covariance": entry}, Catalog(), prober.inputs)[:1]
            if values["covariance"].values == (cell.covariance,)
        )
    if cell.test and (tested := product.tested_mechanism):
        grid["test"] = {k: value for k, value in cell.test.changes.items() if k in tested.keys}
        if mechanism := cell.test.mechanism:
            grid["test"]["mechanism"] = _entry(prober, mechanism, mechanism)
    grid |= {"seed": probe.seed, "repetitions": repetitions or question.template.repetitions}
    comment = f"{printable(sentence)} Run this grid where it lies, or beside the files it names."
    heading = textwrap.fill(comment, 98, initial_indent="# ", subsequent_indent="# ")
    return f"{heading}\n{tomli_w.dumps(grid)}"


def _entry(prober: Prober, component: Component, as_typed: Component) -> Any:
    """The entry that it came from, with each axis of options at the component's value."""
    options = {k: v for k, v in component.options.items() if type(v) in (bool, int, float, str)}

    def pinned(table: Mapping[str, Any]) -> dict[str, Any]:
        inner = {"sweep": pinned(table["sweep"])} if "sweep" in table else {}
        return {key: options.get(key, value) for key, value in table.items()} | inner

    entry = pinned(prober.inputs.entries[as_typed.kind, as_typed.stored_name])
    return entry["name"] if list(entry) == ["name"] else encoded(_with_references(entry))


def _with_references(value: Any) -> Any:
    """A live object is again the text by which the results folder keeps it."""
    if isinstance(value, Mapping):
        return {key: _with_references(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_with_references, value))
    return value.reference if isinstance(value, Part) else value
