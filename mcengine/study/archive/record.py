"""`study.json`: the resolved study, from which `load` and `report` read the rows.

It holds every component with all its options and its stored name, and every cell with its id. So
no parser, default or hash has to stay as it was for a folder to open.
"""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import KEYS, Shift
from mcengine.engine.claims.base import Claim
from mcengine.engine.component import Component
from mcengine.engine.methods.tuned import Tuned
from mcengine.grid.answers import Answer, Trace
from mcengine.grid.catalog import BUILT_IN, IMPLIED_METHODS
from mcengine.grid.cells import Cells
from mcengine.grid.entries.presentation import Label, Plot
from mcengine.grid.entries.values import Listed
from mcengine.grid.experiment import Experiment
from mcengine.grid.products import Product
from mcengine.usercode.data_files import DataFile
from mcengine.usercode.params import decoded, encoded
from mcengine.usercode.plugins.claim import Bounds, UserClaim
from mcengine.usercode.plugins.functions import nested
from mcengine.usercode.plugins.restoring import restored

_PLAIN = (
    "name",
    "seed",
    "repetitions",
    "measure",
    "precision",
    "max_repetitions",
    "file_names",
    "by_fold",
)


@dataclass(frozen=True)
class Record:
    title: str | None
    # A search gives several of one name, since each of its methods visits cells of its own.
    experiments: list[Experiment]
    answers: list[Answer] = field(default_factory=list)
    # The run had further rounds to go, towards a precision or an answer.
    unfinished: bool = False

    def to_bytes(self) -> bytes:
        content: dict[str, Any] = {
            "title": self.title,
            "experiments": list(map(_experiment, self.experiments)),
        }
        content |= {"answers": list(map(asdict, self.answers)), "unfinished": self.unfinished}
        return json.dumps(content, default=_plain, indent=1).encode() + b"\n"

    @classmethod
    def from_bytes(cls, content: bytes, inputs: Path) -> "Record":
        """`inputs` is the folder of the copied matrices and data files."""
        reader = _Reader(inputs)
        found = json.loads(content, object_hook=reader.value)
        answers = [Answer(**x | {"trace": Trace(**x["trace"])}) for x in found["answers"]]
        experiments = list(map(reader.experiment, found["experiments"]))
        return cls(found["title"], experiments, answers, found["unfinished"])


def _plain(value: Any) -> dict[str, Any]:
    """A value that JSON lacks, as a table whose key `$` names its type."""
    if isinstance(value, np.ndarray):
        content = zlib.compress(value.astype(kind := value.dtype.newbyteorder("<")).tobytes(), 1)
        return {"$": "array", "type": kind.str, "zlib": b64encode(content).decode()}
    if isinstance(value, DataFile):
        return {"$": "file", "digest": value.digest, "name": value.name}
    if isinstance(value, Path):
        return {"$": "path", "path": value.as_posix()}
    if isinstance(value, Shift):
        return {"$": "test", "evaluation": value.name, "changes": value.changes}
    if isinstance(value, Tuned):
        tune = {name: encoded(list(values)) for name, values in value.tune.items()}
        return {
            "$": "tuned",
            "stored_name": value.stored_name,
            "base": value.base,
            "tune": [*tune.items()],
            "tune_by": value.tune_by,
        }
    assert isinstance(value, Component), value
    return {
        "$": value.kind,
        "name": value.name,
        "stored_name": value.stored_name,
        "user_code": value.user_code,
        "options": value.options,
        "facts": value.facts,
    }


def _experiment(experiment: Experiment) -> dict[str, Any]:
    cells, parts = experiment.cells, experiment.labelled_parts
    place = {part: index for index, part in enumerate(parts)}
    products = [
        {
            "cells": size,
            "keys": " ".join(each.axes),
            "derived": " ".join(sorted(each.derived)),
            "expressions": each.expressions,
            "has_support": each.has_support,
            **{name: place.get(getattr(each, name)) for name in ("model", "mechanism", "test")},
        }
        for each, size in zip(cells.products, cells.sizes, strict=True)
    ]
    columns = {
        key: {"values": values[1:], "codes": codes if codes.min() < codes.max() else int(codes[0])}
        for key, values in cells.values.items()
        if (codes := cells.codes[key]).any()
    }
    labels = experiment.given_labels
    return {name: getattr(experiment, name) for name in _PLAIN} | {
        "methods": experiment.methods,
        "metrics": experiment.metrics,
        "claims": [{"claim": each, "bounds": _bounds(each)} for each in experiment.claims],
        "plot": asdict(experiment.plot),
        "labels": [[*key, label.text, label.swept] for key, label in labels.items()],
        "parts": parts,
        "products": products,
        "columns": columns,
        "ids": cells.ids,
        "skipped": cells.skipped,
        "searched": experiment.searched,
        "recorded": experiment.recorded,
    }


def _bounds(claim: Claim) -> dict[str, Any]:
    bounds = claim.bounds if isinstance(claim, UserClaim) else {}
    return {method: vars(each) for method, each in bounds.items()}


@dataclass
class _Reader:
    inputs: Path
    _matrices: dict[str, Array] = field(default_factory=dict)

    def value(self, table: dict[str, Any]) -> Any:
        match table.get("$"):
            case None:
                return table
            case "array":
                return np.frombuffer(zlib.decompress(b64decode(table["zlib"])), table["type"])
            case "file":
                copies = self.inputs.glob(f"{table['digest']}.*")
                return DataFile(table["digest"], table["name"], next(copies, self.inputs))
            case "path":
                return Path(table["path"])
            case "test":
                return Shift(**table["changes"], _scoring=table["evaluation"])
            case "tuned":
                tune = {name: decoded(values) for name, values in table["tune"]}
                return Tuned(table["base"], tune, table["tune_by"]).stored_as(table["stored_name"])
            case kind:
                return _component(kind, table)

    def experiment(self, table: Mapping[str, Any]) -> Experiment:
        # The components of one entry of the grid share one label.
        shared = {
            (text, *swept): Label(text, tuple(swept)) for _, _, text, swept in table["labels"]
        }
        claims = [
            replace(each["claim"], bounds={k: Bounds(**v) for k, v in each["bounds"].items()})
            if each["bounds"]
            else each["claim"]
            for each in table["claims"]
        ]
        return Experiment(
            **{
                name: table[name]
                for name in (*_PLAIN, "methods", "metrics", "searched", "recorded")
            },
            cells=self._cells(table),
            claims=claims,
            plot=Plot(**{role: nested(tuple, keys) for role, keys in table["plot"].items()}),
            given_labels={
                (k, name): shared[text, *swept] for k, name, text, swept in table["labels"]
            },
        )

    def _cells(self, table: Mapping[str, Any]) -> Cells:
        values, codes, ids = {}, {}, table["ids"]
        for key in KEYS:
            column = table["columns"].get(key, {"values": [], "codes": 0})
            values[key] = [None, *nested(tuple, column["values"])]
            codes[key] = np.broadcast_to(np.asarray(column["codes"], np.int32), len(ids))
        sizes = [each["cells"] for each in table["products"]]
        firsts = codes["covariance"][np.cumsum(sizes) - sizes]
        products = [
            self._product(each, table["parts"], values["covariance"][code])
            for each, code in zip(table["products"], firsts, strict=True)
        ]
        return Cells(products, sizes, values, codes, table["skipped"], ids)

    def _product(self, table: Mapping[str, Any], parts: Sequence[Any], covariance: Any) -> Product:
        """`Cells` fills its axes from the columns."""
        places = {name: table[name] for name in ("model", "mechanism", "test")}
        named: dict[str, Any] = {k: None if at is None else parts[at] for k, at in places.items()}
        if (digest := str(covariance).partition(":")[2]) and digest not in self._matrices:
            self._matrices[digest] = np.load(self.inputs / f"{digest}.npy")
        return Product(
            axes=dict.fromkeys(table["keys"].split(), Listed(())),
            matrix=self._matrices.get(digest),
            has_support=table["has_support"],
            derived=tuple(table["derived"].split()),
            expressions=table["expressions"],
            **named,
        )


def _component(kind: str, table: Mapping[str, Any]) -> Component:
    options = {name: nested(tuple, value) for name, value in table["options"].items()}
    if table["user_code"]:
        found = restored(kind, table["facts"], options)
    else:
        every = (*BUILT_IN, *IMPLIED_METHODS.values())
        (plain,) = (each for each in every if (each.kind, each.name) == (kind, table["name"]))
        found = plain.with_options(options).restored(table["facts"])
    return found.stored_as(table["stored_name"])
