"""A grid: its text, its experiments, and the limits on its size."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import tomli
import tomli_w

from mcengine.engine.arrays import ratio
from mcengine.engine.cell import KEYS, column_of
from mcengine.engine.claims.base import Claim
from mcengine.engine.component import Component
from mcengine.errors import BadValue, UsageError
from mcengine.grid.catalog import Catalog
from mcengine.grid.entries.keys import KNOWN_KEYS, MOST_ROWS, syntax_hint, usual_key
from mcengine.grid.entries.presentation import read_name
from mcengine.grid.entries.table import read_entries
from mcengine.grid.entries.values import MOST_CELLS
from mcengine.grid.experiment import Experiment, build_experiment
from mcengine.grid.inputs import Caller, Inputs, in_this_process
from mcengine.grid.plugins import load_plugins, plugin_notices, plugin_problems
from mcengine.messages import plural, shown
from mcengine.store.folder import Folder
from mcengine.usercode.params import encoded

MOST_BYTES = 1 << 20
_MOST_PROBLEMS_SHOWN = 30
_NOTICED_ERROR = 0.02


@dataclass(frozen=True)
class Grid:
    text: str
    experiments: list[Experiment]
    inputs: Inputs
    idle_defaults: list[str]
    catalog: Catalog
    title: str | None

    @property
    def format_version(self) -> int:
        """The oldest format that can hold its results."""
        parts = [part for each in self.experiments for part in each.components]
        has_options = any(part.options for part in parts if column_of(part.kind) in KEYS)
        has_metrics = any(each.metrics for each in self.experiments)
        has_plugins = any(each.user_code for each in self.catalog.every(Component))
        return 2 if has_options or has_metrics or has_plugins else 1

    def notices(self) -> list[str]:
        idle = [f"{key}, at the top, applies to no cell of the grid" for key in self.idle_defaults]
        skipped = [
            f"experiment {shown(experiment.name)}: {count:,} cells skipped, since {reason}"
            for experiment in self.experiments
            for reason, count in experiment.cells.skipped.items()
        ]
        rounded = [notice for each in self.experiments for notice in _rounded_shares(each)]
        of_plugins = plugin_notices(self.catalog, self.experiments)
        return list(dict.fromkeys([*idle, *skipped, *rounded, *of_plugins, *self.inputs.notices]))


def _rounded_shares(experiment: Experiment) -> Iterator[str]:
    """A mechanism that hides a whole number of entries in each row may miss η by far."""
    cells = experiment.cells
    eta, share = cells.calibrated_eta, cells.missing_share
    error = np.nan_to_num(np.abs(share - eta))
    if count := int(np.count_nonzero(error > _NOTICED_ERROR * np.minimum(eta, 1 - eta) + 1e-12)):
        worst = int(np.argmax(ratio(error, np.minimum(eta, 1 - eta))))
        cell = cells[worst]
        others = f"; eta is missed in {plural(count - 1, 'other cell')} too" if count > 1 else ""
        yield (
            f"experiment {shown(experiment.name)}: at d = {cell.d:,} and eta = {cell.eta:g}, "
            f"{cell.stored('mechanism')} hides a share of {share[worst]:.3g}, "
            f"since a row has a whole number of gaps{others}"
        )


def read_grid(
    source: str | PathLike[str] | Mapping[str, Any],
    out: Folder | None = None,
    caller: Caller = in_this_process,
) -> Grid:
    """From a file, or from a dict of the same shape whose paths start at the working folder."""
    earlier = out.copies() if out else {}
    if isinstance(source, Mapping):
        try:
            text = tomli_w.dumps(_plain(source))
        except TypeError as error:
            raise UsageError(
                f"The grid holds a value that a grid file could not: {error}. "
                "It takes numbers, text, lists, and dicts with text for keys. Put anything else "
                'in a function, and name that as estimator = "file.py:function".'
            ) from None
        return parse_grid(text, Inputs(Path.cwd(), {}, caller, earlier), "The grid")
    path = Path(source)
    copies = home.copies() if (home := Folder.of_grid(path)) else {}
    return parse_grid(read_text(path), Inputs(path.parent, copies, caller, earlier), str(path))


def stored_grid(folder: Folder) -> Grid:
    """The grid of a folder's last run. Reading it runs nobody's code."""
    if folder.manifest() is None:
        raise UsageError(f"{folder.path} holds no results. Run a grid first.")
    file = folder.path / "grid.toml"
    return parse_grid(read_text(file), Inputs(folder.path, folder.copies(), None), str(file))


def _plain(value: Any, in_params: bool = False) -> Any:
    """A key set to None is left out, except in an estimator's values, which stay as they are."""
    if isinstance(value, Mapping):
        if in_params:
            return {_plain(key, True): _plain(each, True) for key, each in value.items()}
        plain = {key: _plain(each) for key, each in value.items() if each is not None}
        if "estimator" in value:
            plain |= _estimator_values(value)
        return plain
    if isinstance(value, list | tuple | range):
        if len(value) > MOST_CELLS:
            raise UsageError(f"The grid has more than {MOST_CELLS:,} cells, the limit.")
        entries = [_plain(each, in_params) for each in value]
        return tuple(entries) if in_params and isinstance(value, tuple) else entries
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return fspath(value) if isinstance(value, PathLike) else value


def _estimator_values(table: Mapping[str, Any]) -> dict[str, Any]:
    found = {}
    if table.get("params") is not None:
        found["params"] = encoded(_plain(table["params"], True))
    if isinstance(table.get("sweep"), Mapping):
        # There a tuple lists the values of an axis, as it does elsewhere in a grid.
        axes = _plain(table["sweep"], True).items()
        found["sweep"] = encoded({k: list(v) if isinstance(v, tuple) else v for k, v in axes})
    return found


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the grid {path}: {error.strerror}.") from None
    if len(content) > MOST_BYTES:
        raise UsageError(f"{path} is larger than 1 MiB, the limit. Use ranges for long axes.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def _load_toml(text: str, origin: str) -> dict[str, Any]:
    try:
        return tomli.loads(text)  # TOML 1.1, which the standard library has only from 3.15
    except (RecursionError, ValueError) as error:
        message = f"{origin} is not valid TOML: {error}"
    lines = text.split("\n")
    number = re.search(r"at line (\d+)", message)
    line = lines[int(number[1]) - 1 if number else -1].rstrip("\r")[:200]
    hint = syntax_hint(line)
    if "overwrite" in message or "Duplicate" in message:
        hint = "this key is set twice"
    if "\r" in line or "\0" in line:
        line, hint = "", "save the file as UTF-8, with LF or CRLF line ends"
    raise UsageError("\n  ".join([message, *filter(None, [line.strip(), hint])]))


def _respelled(table: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """With known keys in their usual spelling. The others stay as typed, for the messages."""
    typed: dict[str, str] = {}
    for key in table:
        usual = usual_key(key) if usual_key(key) in (*KNOWN_KEYS, "experiment") else key
        if typed.setdefault(usual, key) != key:
            raise UsageError(f"{origin}: {typed[usual]} and {key} are the same key; give one.")
    return {usual: table[key] for usual, key in typed.items()}


def parse_grid(text: str, inputs: Inputs, origin: str) -> Grid:
    if len(text.encode()) > MOST_BYTES:
        raise UsageError(f"{origin} is larger than 1 MiB, the limit. Use ranges for long axes.")
    top = _respelled(_load_toml(text, origin), origin)
    title = _read_title(top.pop("title", None), origin)
    tables = top.pop("experiment", None)
    if isinstance(tables, Mapping):
        tables = [tables]
    if tables is None:
        if "experiments" in top:
            raise UsageError(f"{origin} has [[experiments]]: did you mean [[experiment]]?")
        top, tables = {}, [top]
    if not (isinstance(tables, list) and tables and all(isinstance(t, Mapping) for t in tables)):
        raise UsageError(f"{origin}: start each experiment with a line [[experiment]].")
    tables = [_respelled(table, origin) for table in tables]

    catalog, problems = load_plugins([top, *tables], inputs)
    _refuse(origin, problems)
    defaults, wrong = read_entries(top, catalog, inputs)
    problems = [f"top level: {problem}" for problem in wrong]
    experiments, names = [], Counter[str]()
    for number, table in enumerate(tables, 1):
        own, wrong = read_entries(table, catalog, inputs)
        name = own.get("name") or f"{defaults.get('name') or 'experiment'} {number}"
        experiment, conflicts = build_experiment(name, own, defaults, catalog, inputs)
        names[name] += 1
        if names[name] == 2:
            conflicts.append("another experiment has this name")
        where = f"experiment {shown(name) if own.get('name') else number}"
        problems += [f"{where}: {problem}" for problem in wrong + conflicts]
        if experiment:
            experiments.append(experiment)
    _refuse(origin, problems + _size_problems(experiments))
    for experiment in experiments:
        if not len(experiment.cells):
            reasons = "; ".join(experiment.cells.skipped)
            problems.append(f"experiment {shown(experiment.name)}: no cell is possible: {reasons}")
    _refuse(origin, problems or list(plugin_problems(catalog, experiments)))
    used = {key for each in experiments for product in each.products for key in product.takes}
    idle = [key for key in defaults if key in KEYS and key not in used]
    if any(claim.user_code for claim in catalog.every(Claim)):
        for experiment in experiments:
            _ = experiment.claims  # users' bounds are evaluated now, and stored with the inputs
    return Grid(text, experiments, inputs, idle, catalog, title)


def _read_title(value: Any, origin: str) -> str | None:
    try:
        return None if value is None else read_name(value)
    except BadValue as error:
        raise UsageError(f"{origin} has title = {shown(value)}, which {error}.") from None


def _refuse(origin: str, problems: list[str]) -> None:
    if problems:
        lines = problems[:_MOST_PROBLEMS_SHOWN]
        if len(problems) > len(lines):
            lines.append(f"and {len(problems) - len(lines)} more")
        count = "a problem" if len(problems) == 1 else f"{len(problems)} problems"
        raise UsageError("\n  ".join([f"{origin} has {count}:", *lines]))


def _size_problems(experiments: list[Experiment]) -> list[str]:
    sizes = [sum(product.size for product in each.products) for each in experiments]
    if sum(sizes) > MOST_CELLS:
        return [f"the grid has {sum(sizes):,} cells; the limit is {MOST_CELLS:,}"]
    rows = sum(
        size * len(each.jobs) * each.most_repetitions
        for size, each in zip(sizes, experiments, strict=True)
    )
    if rows > MOST_ROWS:
        return [f"the grid may reach {rows:,} rows; the limit is {MOST_ROWS:,}"]
    return []
