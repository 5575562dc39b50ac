"""Folders of formats 1 and 2. This is the only code that knows them.

They have no record, but only their grid, and JSON copies of what users' code said of itself. So the
grid is parsed with those copies in place of the code, and then given the meaning that it had.
Nothing is written until a run, which records its own study as in any other folder.
"""

import atexit
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from hashlib import blake2b
from itertools import product
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

import numpy as np

from mcengine.engine.claims.base import Claim
from mcengine.engine.component import Component
from mcengine.engine.models.base import Outline
from mcengine.errors import BadValue
from mcengine.grid.bounds import options_for
from mcengine.grid.catalog import Catalog
from mcengine.grid.cells import Cells
from mcengine.grid.entries.keys import AXES
from mcengine.grid.entries.presentation import read_label
from mcengine.grid.entries.values import Axis, Free, listed, read_axis
from mcengine.grid.experiment import Experiment
from mcengine.grid.inputs import Caller, Inputs
from mcengine.grid.products import Product
from mcengine.grid.reading import Grid, parse_grid, read_text, resolve_grid, split_grid
from mcengine.reports.analysis.precision import targets_of
from mcengine.store.folder import Folder
from mcengine.store.sources import Placement
from mcengine.study.archive.record import Record
from mcengine.usercode.data_files import DataFile
from mcengine.usercode.params import LITERAL, decoded, encoded, params_text
from mcengine.usercode.plugins.claim import Bounds, UserClaim
from mcengine.usercode.plugins.restoring import restored

_MAIN_FILE = "_own_method.py"


def is_needed(folder: Folder) -> bool:
    return bool((manifest := folder.manifest()) and int(manifest["format_version"]) < 3)


def record_of(folder: Folder) -> Record:
    file, inputs = folder.path / "grid.toml", _Inputs(folder.path, _copies(folder), _run_nothing)
    top, tables = split_grid(read_text(file), str(file))
    catalog = _Catalog(inputs.copies)
    for table in (top, *tables):
        catalog.take_user_code(table)
    grid = resolve_grid(top, tables, catalog, inputs, str(file))
    patterns = [read_axis(AXES["patterns"], (top | x).get("patterns", 64)) for x in tables]
    experiments = map(partial(_as_it_was, catalog), grid.experiments, patterns)
    return Record(grid.title, [_stopped_as_it_was(each, folder) for each in experiments])


def grid_of(folder: Folder, caller: Caller) -> Grid:
    """The folder's own grid, ready to be continued. Its code comes out of the JSON copies."""
    copies, scratch = _copies(folder), _scratch()
    sources = dict(_sources(copies))
    placement = Placement(sources)
    for reference, text in sources.items():
        # A file that the user has put beside the grid counts, as it does in later formats.
        place = placement.of(reference)
        beside, copies[reference] = folder.path / place, scratch / place
        copies[reference].parent.mkdir(parents=True, exist_ok=True)
        copies[reference].write_bytes(beside.read_bytes() if beside.is_file() else text.encode())
    file, inputs = folder.path / "grid.toml", _Inputs(scratch / placement.root, copies, caller)
    return parse_grid(read_text(file), inputs, str(file))


def _scratch() -> Path:
    atexit.register((folder := TemporaryDirectory(prefix="mcengine-")).cleanup)
    return Path(folder.name)


def _copies(folder: Folder) -> dict[str, Path]:
    # A matrix was listed with the dialect of its file, as in `sigma.csv:(';', ',', 0)`.
    copies = {re.sub(r":\(.*\)$", "", key): path for key, path in folder.copies().items()}
    for key in copies:
        if key.startswith("facts:table:"):
            # Its first note said that intervals leave out the chance in the table. Now they do not.
            del (facts := _read(copies, key))["portrait"]["notes"][0]
            copies[key] = _scratch() / copies[key].name
            copies[key].write_text(json.dumps(facts), encoding="utf-8")
    return copies


def _sources(copies: Mapping[str, Path]) -> Iterator[tuple[str, str]]:
    for key, path in copies.items():
        if path.suffix == ".json" and not key.startswith(("facts:", "outline:")):
            stored, is_plugin = _read(copies, key), key.startswith("plugin:")
            where = key.removeprefix("plugin:") if is_plugin else key.strip().rpartition(":")[0]
            beside = PurePath(where).parent if where.endswith(".py") else PurePath()
            for name, text in (stored["code"] if is_plugin else stored)["sources"].items():
                yield where if name == _MAIN_FILE else (beside / name).as_posix(), text


def _read(copies: Mapping[str, Path], key: str) -> Any:
    return json.loads(copies[key].read_bytes())


def _run_nothing(
    doing: str, function: Any, /, *arguments: Any, importing: bool = False
) -> NoReturn:
    raise BadValue("was not part of the last run")


@dataclass
class _Inputs(Inputs):
    def parsed(self, key: str, *others: Any, **options: Any) -> tuple[DataFile, Any]:
        """An option of a table that has since come to take a list still finds its copy."""
        bare = {re.sub(r"[\[\]]", "", each): each for each in self.copies}
        return super().parsed(bare.get(re.sub(r"[\[\]]", "", key), key), *others, **options)

    def remembered(self, key: str, ask: Callable[[Caller], Any]) -> Any:
        if self.caller is not _run_nothing:
            return ask(self.caller)
        model, known = key.rsplit(":", 2)[0], {each.name for each in fields(Outline)}
        found = key if key in self.copies else next(k for k in self.copies if k.startswith(model))
        return {name: value for name, value in _read(self.copies, found).items() if name in known}


class _Catalog(Catalog):
    """It takes users' components as they were described, whatever names are refused today."""

    def __init__(self, copies: Mapping[str, Path]) -> None:
        super().__init__()
        self.copies = copies
        self.labels: dict[Any, Any] = {}
        self._users: dict[tuple[str, str], Component] = {}

    def find(self, kind: str, name: str) -> Component:
        by_lower = {(kind, each.lower()): found for (kind, each), found in self._users.items()}
        found = self._users.get((kind, name.strip())) or by_lower.get((kind, name.strip().lower()))
        return found or super().find(kind, name)

    def every(self, kind: type[Any]) -> list[Any]:
        built_in = [
            each for each in super().every(kind) if (each.kind, each.name) not in self._users
        ]
        return built_in + [each for each in self._users.values() if isinstance(each, kind)]

    def take_user_code(self, table: dict[str, Any]) -> None:
        """Takes `plugins` out of the table, and puts a plain name in place of each estimator."""
        for file in map(str.strip, listed(table.pop("plugins", []))):
            for each in _read(self.copies, f"plugin:{file}")["functions"]:
                self._users[each["kind"], each["name"]] = restored(
                    each["kind"], each | {"file": file}, {}
                )
        if "methods" in table:
            table["methods"] = [x for entry in listed(table["methods"]) for x in self._named(entry)]

    def _named(self, entry: Any) -> list[Any]:
        if not (isinstance(entry, Mapping) and "estimator" in entry):
            return [entry]
        variants = list(_estimators(entry, _read(self.copies, entry["estimator"])))
        self._users |= {("method", each.stored_name): _Finished(each) for each in variants}
        if "label" in entry:
            self.labels |= read_label(entry["label"], variants)
        return [each.stored_name for each in variants]


@dataclass(frozen=True)
class _Finished(Component):
    """Stands in the catalog for an estimator, which has its parameters already."""

    kind = "method"
    name = "estimator"
    _estimator: Component

    def loaded(self, inputs: Any) -> Any:
        return self._estimator


def _estimators(entry: Mapping[str, Any], code: Mapping[str, Any]) -> Iterator[Component]:
    def values(axis: Any) -> Any:
        if not isinstance(axis, Mapping) or LITERAL in axis:
            return decoded(listed(axis))
        whole = all(isinstance(axis.get(end), int) for end in ("from", "to"))
        return read_axis(Free(0 if whole else 0.0), axis).values

    hashed = json.dumps({k: v for k, v in code.items() if v or k != "helpers"}, sort_keys=True)
    of_code, sweep = blake2b(hashed.encode(), digest_size=8).hexdigest(), entry.get("sweep", {})
    for swept in product(*map(values, sweep.values())):
        params = {key: decoded(value) for key, value in entry.get("params", {}).items()}
        params |= zip(sweep, swept, strict=True)
        facts = {
            "name": entry["name"].strip(),
            "reference": entry["estimator"],
            "params": {key: encoded(value) for key, value in params.items()},
            "swept": list(sweep),
            "digest": blake2b((of_code + params_text(params)).encode(), digest_size=4).hexdigest(),
        }
        yield restored("method", facts, {})


def _as_it_was(catalog: _Catalog, experiment: Experiment, patterns: Axis) -> Experiment:
    cells = experiment.cells
    products = [_with_former_keys(each, patterns) for each in cells.products]
    if products != experiment.products:
        cells = Cells.of(products)
        cells.skipped = experiment.cells.skipped
    methods = list(map(_with_former_defaults, experiment.methods))
    return replace(
        experiment,
        cells=cells,
        methods=methods,
        by_fold=False,
        claims=[_with_bounds(each, cells, methods, catalog.copies) for each in experiment.claims],
        given_labels=catalog.labels | experiment.given_labels,
    )


def _stopped_as_it_was(experiment: Experiment, folder: Folder) -> Experiment:
    """Today's intervals are never narrower, so today's rule may ask for a round that never ran."""
    if not experiment.precision:
        return experiment
    tables, ids = folder.tables(), experiment.cells.ids
    asked = targets_of(experiment, tables).repetitions
    found = (
        tables[experiment.measure].coverage(experiment.seed, x) for x in experiment.stored_methods
    )
    begun = (
        np.max([each.count_below(ids, asked) for each in found], axis=0) / experiment.repetitions
    )
    rounds = experiment.repetitions * 2 ** np.ceil(np.log2(np.maximum(begun, 1))).astype(int)
    return replace(experiment, recorded=np.minimum(asked, rounds))


def _with_former_keys(product: Product, patterns: Axis) -> Product:
    """The key `patterns` applied to other cells than today, and it enters their ids."""
    cell, mechanism = product.corner(), product.tested_mechanism
    formulas = cell.measure != "risk" or cell.model.user_code or cell.model.outline(cell).formulas
    blind_or_asked = mechanism and (mechanism.blind or cell.scoring == "integrate")
    applied = bool(blind_or_asked and cell.scoring != "test_set" and formulas)
    if applied == ("patterns" in product.axes):
        return product
    others = {key: axis for key, axis in product.axes.items() if key != "patterns"}
    return replace(product, axes=others | ({"patterns": patterns} if applied else {}))


def _with_former_defaults(method: Any) -> Any:
    if method.user_code or method.name != "mice":
        return method
    return method.with_options({"draws": "normal"}).stored_as(method.stored_name)


def _with_bounds(
    claim: Claim, cells: Cells, methods: list[Any], copies: Mapping[str, Path]
) -> Claim:
    if not isinstance(claim, UserClaim):
        return claim
    bounds, ids = {}, blake2b(cells.ids.astype("<u8").tobytes(), digest_size=8).hexdigest()
    for method in filter(claim.concerns, methods):
        path = copies.get(f"bounds:{claim.stored_name}:{ids}:{options_for(claim, method)}")
        if path and path.is_file():
            with np.load(path) as stored:
                columns = stored["values"], stored["reason"], stored["reasons"].tolist()
            bounds[method.stored_name] = Bounds(*columns)
    return replace(claim, bounds=bounds)
