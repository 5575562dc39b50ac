"""A grid: its text, its experiments, and the limits on its size."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import tomli
import tomli_w

from mcengine.engine.arrays import ratio
from mcengine.engine.cell import KEYS
from mcengine.errors import BadValue, UsageError
from mcengine.grid.catalog import Catalog
from mcengine.grid.drafts import Draft, draft_experiment
from mcengine.grid.entries.keys import KNOWN_KEYS, MOST_ROWS, syntax_hint, usual_key
from mcengine.grid.entries.presentation import read_name
from mcengine.grid.entries.table import read_entries
from mcengine.grid.entries.values import MOST_CELLS
from mcengine.grid.experiment import Experiment
from mcengine.grid.inputs import Caller, Inputs, in_this_process
from mcengine.grid.plugins import load_plugins, plugin_notices, plugin_problems
from mcengine.grid.questions import Question, read_question, unasked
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
    # By the name of the experiment, whose own cells then only sample what may be searched.
    questions: dict[str, Question]

    @property
    def without_searches(self) -> "Grid":
        return replace(
            self, experiments=[x for x in self.experiments if x.name not in self.questions]
        )

    def notices(self) -> list[str]:
        listed = self.without_searches.experiments
        idle = [f"{key}, at the top, applies to no cell of the grid" for key in self.idle_defaults]
        skipped = [
            f"experiment {shown(experiment.name)}: {plural(count, 'cell')} skipped, since {reason}"
            for experiment in listed
            for reason, count in experiment.cells.skipped.items()
        ]
        rounded = [notice for each in listed for notice in _rounded_shares(each)]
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
    caller: Caller = in_this_process,
) -> Grid:
    """From a file, or from a dict of the same shape whose paths start at the working folder."""
    inputs = Inputs(Path.cwd(), {}, caller)
    if isinstance(source, Mapping):
        return parse_grid(tomli_w.dumps(_plain(source, inputs.objects)), inputs, "The grid")
    inputs.folder = (path := Path(source)).parent
    # A results folder's counterexamples find their files as its own grid does.
    own = path.with_name("grid.toml") if path.match("counterexample-*.toml") else path
    if home := Folder.of_grid(own):
        inputs.folder, inputs.copies = home.source_root(), home.copies()
    return parse_grid(read_text(path), inputs, str(path))


def _plain(value: Any, objects: dict[str, Any], in_params: bool = False) -> Any:
    """As a grid file could hold it. A text stands for each live object, which `objects` gets.

    A key set to None is left out, except in an estimator's values, which stay as they are.
    """
    if isinstance(value, Mapping):
        return _plain_table(value, objects, in_params)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif getattr(value, "ndim", None) == 1 and not in_params:  # such as a data frame's `columns`
        value = np.asarray(value).tolist()
    if isinstance(value, list | tuple | range):
        if len(value) > MOST_CELLS:
            raise UsageError(f"The grid has more than {MOST_CELLS:,} cells, the limit.")
        entries = [_plain(each, objects, in_params) for each in value]
        return tuple(entries) if in_params and isinstance(value, tuple) else entries
    if isinstance(value, bool | int | float | str) or (value is None and in_params):
        return value
    if value is None:
        raise UsageError("The grid has None in a list; leave it out.")
    return fspath(value) if isinstance(value, PathLike) else _reference(value, objects)


def _plain_table(table: Mapping[Any, Any], objects: dict[str, Any], in_params: bool) -> Any:
    if in_params:
        return {_plain(k, objects, True): _plain(each, objects, True) for k, each in table.items()}
    plain = {}
    for key, value in table.items():
        if not isinstance(key, str):
            raise UsageError(f"The grid has the key {key!r}, but its keys must be text.")
        if value is None:
            continue
        if key in ("params", "sweep", "tune") and isinstance(value, Mapping):
            given = _plain(value, objects, True)
            # Outside params, a tuple lists the values of an axis, as it does elsewhere in a grid.
            axes = {k: list(v) for k, v in given.items() if isinstance(v, tuple)}
            plain[key] = encoded(given if key == "params" else given | axes)
        elif key in ("covariance", "data"):
            plain[key] = _with_arrays_whole(value, objects)
        else:
            plain[key] = _plain(value, objects)
    return plain


def _with_arrays_whole(value: Any, objects: dict[str, Any]) -> Any:
    """Here a matrix is one value, and not an axis."""
    if isinstance(value, list | tuple):
        return [_with_arrays_whole(each, objects) for each in value]
    is_matrix = isinstance(value, np.ndarray) and value.dtype.kind != "U"
    return _reference(value, objects) if is_matrix else _plain(value, objects)


def _reference(value: Any, objects: dict[str, Any]) -> str:
    known = (reference for reference, each in objects.items() if each is value)
    objects[reference := next(known, f"object:{len(objects) + 1}")] = value
    return reference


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


def split_grid(text: str, origin: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The keys at the top, and those of each experiment, as they were typed."""
    if len(text.encode()) > MOST_BYTES:
        raise UsageError(f"{origin} is larger than 1 MiB, the limit. Use ranges for long axes.")
    top = _respelled(_load_toml(text, origin), origin)
    tables = top.pop("experiment", None)
    if isinstance(tables, Mapping):
        tables = [tables]
    if tables is None:
        if "experiments" in top:
            raise UsageError(f"{origin} has [[experiments]]: did you mean [[experiment]]?")
        top, tables = {"title": top.pop("title", None)}, [top]
    if not (isinstance(tables, list) and tables and all(isinstance(t, Mapping) for t in tables)):
        raise UsageError(f"{origin}: start each experiment with a line [[experiment]].")
    return top, [_respelled(table, origin) for table in tables]


def parse_grid(text: str, inputs: Inputs, origin: str) -> Grid:
    top, tables = split_grid(text, origin)
    catalog, problems = load_plugins([top, *tables], inputs)
    _refuse(origin, problems)
    grid = resolve_grid(top, tables, catalog, inputs, origin)
    _refuse(origin, list(plugin_problems(catalog, grid.experiments)))
    return replace(grid, text=text)


def resolve_grid(
    top: dict[str, Any], tables: list[dict[str, Any]], catalog: Catalog, inputs: Inputs, origin: str
) -> Grid:
    title = _read_title(top.pop("title", None), origin)
    plugins = top.pop("plugins", [])
    defaults, wrong = _entries(top, catalog, inputs)
    problems = [f"top level: {problem}" for problem in wrong]
    drafts, typed, names = {}, {}, Counter[str]()
    for number, table in enumerate(tables, 1):
        own, wrong = _entries(table, catalog, inputs)
        name = own.get("name") or f"{defaults.get('name') or 'experiment'} {number}"
        draft, conflicts = draft_experiment(name, own, defaults, catalog, inputs)
        names[name] += 1
        if names[name] == 2:
            conflicts.append("another experiment has this name")
        where = f"experiment {shown(name) if own.get('name') else number}"
        problems += [f"{where}: {problem}" for problem in wrong + conflicts]
        if draft:
            drafts[where] = draft
            typed[where] = top | table | ({"plugins": plugins} if plugins else {})
    _refuse(origin, problems + _size_problems(drafts.values()))
    experiments, questions = [], {}
    for where, draft in drafts.items():
        experiment, wrong = draft.resolved(catalog, inputs)
        try:
            if "find" not in draft.values:
                wrong += unasked(draft.free, experiment)
            elif not wrong:
                asked = typed[where], draft.free, experiment, draft.products, catalog
                questions[experiment.name] = read_question(*asked)
        except BadValue as error:
            wrong.append(f"find {error}")
        problems += [f"{where}: {problem}" for problem in wrong]
        experiments.append(experiment)
    _refuse(origin, problems)
    used = {key for each in drafts.values() for product in each.products for key in product.takes}
    idle = [key for key in defaults if key in KEYS and key not in used]
    return Grid("", experiments, inputs, idle, catalog, title, questions)


def _entries(
    table: dict[str, Any], catalog: Catalog, inputs: Inputs
) -> tuple[dict[str, Any], list[str]]:
    """`find` is read last, since it refers to the other entries."""
    values, problems = read_entries(
        {k: v for k, v in table.items() if k != "find"}, catalog, inputs
    )
    return values | {key: table[key] for key in table.keys() & {"find"}}, problems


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


def _size_problems(drafts: Collection[Draft]) -> list[str]:
    if (cells := sum(each.cells for each in drafts)) > MOST_CELLS:
        return [f"the grid has {cells:,} cells; the limit is {MOST_CELLS:,}"]
    if (rows := sum(each.rows for each in drafts)) > MOST_ROWS:
        return [f"the grid may reach {rows:,} rows; the limit is {MOST_ROWS:,}"]
    return []
