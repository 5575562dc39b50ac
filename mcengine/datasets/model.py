"""A table as the model: each repetition splits its rows into a training set and a test set."""

import io
import json
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from hashlib import blake2b
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from mcengine.datasets.dialects import DIALECT_OPTIONS, Dialect
from mcengine.engine.cell import Cell
from mcengine.engine.component import Option
from mcengine.engine.models.base import Extent, Listing, Model, ModelSummary, Outline, Stream
from mcengine.engine.populations.table import TableRows
from mcengine.errors import BadValue
from mcengine.messages import shown
from mcengine.usercode.data_files import DataFile


def _each(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _name(value: Any) -> str:
    """pandas names columns by numbers, unless it is told otherwise."""
    if type(value) not in (str, int) or not str(value).strip():
        raise BadValue("must name a column, in quotes")
    return unicodedata.normalize("NFC", str(value).strip())


def _names(value: Any) -> tuple[str, ...]:
    return tuple(sorted(set(map(_name, _each(value)))))


def _class(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise BadValue("must be a class, or a list of classes")
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


def _classes(value: Any) -> str | tuple[str, ...]:
    if value == []:
        raise BadValue("must list at least one class")
    return tuple(dict.fromkeys(map(_class, value))) if isinstance(value, list) else _class(value)


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise BadValue("must be true or false")
    return value


def _mark(value: Any) -> str | float:
    if type(value) not in (str, int, float):
        raise BadValue('must list texts and numbers, as in ["?", -999] or { glucose = 0 }')
    return value.strip() if isinstance(value, str) else float(value)


def _marks(value: Any) -> tuple[Any, ...]:
    marks: list[Any] = []
    for entry in _each(value):
        if isinstance(entry, Mapping):
            marks += [(_name(k), _mark(each)) for k, some in entry.items() for each in _each(some)]
        else:
            marks.append(_mark(entry))
    return tuple(marks)


def _option(option: Option) -> Any:
    return field(default=option.default, metadata={"option": option})


def _one(default: Any, read: Callable[[Any], Any], required: bool = False) -> Any:
    return _option(Option(default, required=required, read=read))


@dataclass(frozen=True)
class _Content:
    """The parsed table, as far as it travels with a task. `facts["file"]` holds its rows."""

    digest: str
    facts: Mapping[str, Any] = field(compare=False)


@dataclass(frozen=True)
class TableModel(Model):
    """It counts by its parsed content, so its stored name has no file name and no format."""

    name = "table"
    description = "random splits of a table's rows"
    keys = ()
    defaults = MappingProxyType({"eta": 0.0})

    path: str = ""
    # Stands for a table that a dict grid holds in place of a path.
    data: str = ""
    target: str = _one("", _name, required=True)
    positive: str | tuple[str, ...] = _one("", _classes)
    drop: tuple[str, ...] = _one((), _names)
    categories: tuple[str, ...] = _one((), _names)
    numbers: tuple[str, ...] = _one((), _names)
    missing: tuple[Any, ...] = _one((), _marks)
    # If the grid does not say, a header is expected, and refused if it looks like data.
    header: bool | None = _one(None, _flag)
    subheaders: int = _option(Option(0, limits=(0, 100)))
    separator: str = _option(DIALECT_OPTIONS["separator"])
    decimal: str = _option(DIALECT_OPTIONS["decimal"])
    skip: int = _option(DIALECT_OPTIONS["skip"])
    encoding: str = _option(DIALECT_OPTIONS["encoding"])
    quote: str = _option(DIALECT_OPTIONS["quote"])
    sheet: str = _option(DIALECT_OPTIONS["sheet"])
    _content: _Content | None = field(default=None, repr=False)

    @property
    def _source_name(self) -> str:
        return Path(self.path).name or "data"

    def loaded(self, inputs: Any) -> Self:
        if bool(self.path) == bool(self.data):
            raise BadValue("needs either path = …, or in Python data = a data frame")
        options = {k: v for k, v in self.options.items() if v != self.declared[k].default}
        key, parse = f"table:{json.dumps(options)}", partial(self._parse, inputs)
        try:
            file, facts = inputs.parsed(key, self.path or self.data, parse)
        except BadValue as error:
            source = f"path = {shown(self.path)}" if self.path else "data"
            raise BadValue(f"has {source}, which {error}") from None
        inputs.notices += [f"{self._source_name}: {each}" for each in facts["notices"]]
        return self.restored({"file": file, **facts})

    @property
    def facts(self) -> dict[str, Any]:
        return dict(self._content.facts) if self._content else {}

    def restored(self, facts: Mapping[str, Any]) -> Self:
        return replace(self, _content=_Content(facts["digest"], facts))

    def _parse(self, inputs: Any, path: Path) -> tuple[bytes, dict[str, Any]]:
        """Only the launcher parses, so only it imports the readers."""
        from mcengine.datasets.files import read_sheet, sheet_of
        from mcengine.datasets.parsing import parse_table
        from mcengine.datasets.summary import in_one_line, summarise

        dialect = Dialect(**{name: getattr(self, name) for name in DIALECT_OPTIONS})
        data = inputs.objects.get(self.data, self.data) if self.data else None
        table = parse_table(sheet_of(data) if self.data else read_sheet(path, dialect), self)
        values, widths = table.values.astype("<f8", copy=False), [c.width for c in table.columns]
        values[np.isnan(values)] = np.nan  # one NaN, whatever bits the file had
        digest = blake2b(json.dumps(widths).encode(), digest_size=8)
        digest.update(values.data)
        facts = {
            "digest": digest.hexdigest(),
            "rows": len(values),
            "widths": widths,
            "columns": {column.name: list(column.levels) for column in table.columns},
            "classes": table.classes,
            "notices": [in_one_line(table), *table.notices],
            "portrait": summarise(self._source_name, table),
        }
        np.save(content := io.BytesIO(), values)
        return content.getvalue(), facts

    @property
    def stored_name(self) -> str:
        return f"{self.name}@{self._content.digest}" if self._content else self.name

    @property
    def stream_name(self) -> str:
        return self.name

    @property
    def in_words(self) -> str:
        return f"random splits of the rows of {self._source_name}"

    @property
    def files(self) -> Collection[DataFile]:
        return [self._content.facts["file"]] if self._content else []

    @property
    def extent(self) -> Extent | None:
        if not (facts := self.facts):
            return None
        return Extent(facts["rows"], len(facts["widths"]), sum(facts["widths"]))

    @property
    def summary(self) -> ModelSummary:
        portrait = self.facts.get("portrait", {"notes": [], "listings": []})
        return ModelSummary(portrait["notes"], [Listing(**each) for each in portrait["listings"]])

    def outline(self, cell: Cell) -> Outline:
        return Outline(posterior=False)

    def population(self, cell: Cell, stream: Stream) -> TableRows:
        assert self._content is not None
        return _rows(self._content)


@lru_cache(maxsize=1)
def _rows(content: _Content) -> TableRows:
    values = np.asarray(np.load(content.facts["file"].path(), mmap_mode="r"))
    return TableRows(values[:, :-1], values[:, -1] == 1, content.facts["widths"])
