"""The cells of an experiment, held by column: a million of them are a few arrays."""

import itertools
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import KEYS, AxisOf, Cell, column_of, fragment
from mcengine.engine.component import Component
from mcengine.engine.covariances import covariance_type
from mcengine.engine.models.base import Geometry
from mcengine.grid.entries.values import Axis, Listed
from mcengine.grid.products import Product, limits_of

GEOMETRY_KEYS = ("model", "d", "s", "signs", "covariance", "correlation")


class _Expansion:
    """A product's keys as arrays that broadcast over it, and which of its cells are possible."""

    def __init__(self, product: Product, skipped: Counter[str]) -> None:
        self.product, self._skipped = product, skipped
        self.kept = np.ones([len(axis.values) for axis in product.axes.values()], bool)
        # Each key's distinct values, and the position of each cell's value among them.
        self.values = {key: axis.values for key, axis in product.axes.items()}
        self.places = {
            key: np.arange(len(values)).reshape([-1 if k == key else 1 for k in product.axes])
            for key, values in self.values.items()
        }
        for key in product.formulas:
            self._derive(key)
        if product.has_support and "s" not in product.axes:
            self.values["s"], self.places["s"] = self.values["d"], self.places["d"]
        for cells, reason in _impossible(product, self.numbers):
            self._skip(cells, reason)

    def numbers(self, key: str) -> Array:
        source = key if key in self.values else "d"
        numbers: Array = np.array(self.values[source], float)[self.places[source]]
        return numbers

    def _skip(self, cells: Array, reason: str) -> None:
        if count := int(np.count_nonzero(self.kept & cells)):
            self._skipped[reason] += count
            self.kept &= ~cells

    def _derive(self, key: str) -> None:
        kind, (expression,) = limits_of(key), self.values[key]
        column = expression.evaluate({name: self.numbers(name) for name in expression.names})
        rounded = np.floor(column + 0.5) if kind.whole else column
        allowed = (rounded >= kind.low) & (rounded <= kind.high)
        self._skip(~allowed, f"the expression for {key} leaves {kind.low:g} to {kind.high:g}")
        distinct, places = np.unique(np.where(allowed, column, kind.low), return_inverse=True)
        self.values[key] = tuple(map(kind.nearest, distinct.tolist()))
        self.places[key] = places.reshape(column.shape)

    def codes(self, key: str, numbering: dict[Any, int]) -> Array:
        """For each possible cell. `numbering` takes up the values that are new to it."""
        values = self.values.get(key, (None,))
        codes = np.array([numbering.setdefault(x, len(numbering)) for x in values], np.int32)
        if len(codes) == 1:
            return np.broadcast_to(codes, int(self.kept.sum()))
        kept: Array = np.broadcast_to(codes[self.places[key]], self.kept.shape)[self.kept]
        return kept


def _impossible(product: Product, axis: AxisOf) -> Iterator[tuple[Array, str]]:
    def by_columns(key: str) -> Array:
        extent = product.model.extent
        return np.array(float(extent.columns)) if extent and key == "d" else axis(key)

    def at_test_time(key: str) -> Array:
        changes = product.test.changes if product.test else {}
        return np.array(changes[key]) if key in changes else by_columns(key)

    measure, mechanism = product.only("measure"), product.mechanism
    if mechanism and not mechanism.blind and measure != "risk":
        yield np.array(True), f"{measure} needs gaps that ignore X, unlike {mechanism.name}"
    if "s" in product.axes:
        yield axis("s") > axis("d"), "s cannot exceed d"
    yield from product.model.impossible(axis, measure)
    if (extent := product.model.extent) and "n" in product.axes:
        too_many = axis("n") + axis("n_test") > extent.rows
        yield too_many, f"n and the test rows must fit into the {extent.rows:,} rows of the data"
    if mechanism:
        yield from mechanism.impossible(by_columns)
    if product.test and (tested := product.tested_mechanism):
        for cells, reason in tested.impossible(at_test_time):
            yield cells, f"at test time {reason}"
    covariance = product.only("covariance")
    if product.matrix is not None:
        size = len(product.matrix)
        yield axis("d") != size, f"the covariance matrix has d = {size}"
    elif (
        covariance
        and "correlation" in product.axes
        and (rule := covariance_type(covariance).impossible(axis("d"), axis("correlation")))
    ):
        yield rule


def _joined(pieces: list[Array]) -> Array:
    """A column that never changes takes no memory."""
    column = np.concatenate(pieces)
    same = column.min() == column.max()
    return np.broadcast_to(column[:1].copy(), len(column)) if same else column


class Cells:
    """Any list of cells. `values[key][codes[key]]` is a column, where code 0 stands for None.

    The cells come in runs of `sizes`, and each run shares the model and the gaps of its product.
    """

    def __init__(
        self,
        products: Sequence[Product],
        sizes: Sequence[int],
        values: dict[str, list[Any]],
        codes: dict[str, Array],
        skipped: Mapping[str, int],
        ids: Array | None = None,
    ) -> None:
        self.sizes, self.values, self.codes, self.skipped = list(sizes), values, codes, skipped
        self.products = list(map(self._narrowed, products, self.sizes, self._ends))
        # The number in each cell's id.
        self.ids = self._hashed() if ids is None else ids

    @classmethod
    def of(cls, products: Sequence[Product]) -> "Cells":
        """Every possible combination of each product's axes, once."""
        skipped: Counter[str] = Counter()
        expansions = (_Expansion(x, skipped) for each in products for x in each.by_expression())
        if not (found := [each for each in expansions if each.kept.any()]):
            return cls([], [], {}, {}, skipped, np.zeros(0, np.uint64))
        values, codes = {}, {}
        for key in KEYS:
            numbering: dict[Any, int] = {None: 0}
            codes[key] = _joined([each.codes(key, numbering) for each in found])
            values[key] = list(numbering)
        sizes = [int(each.kept.sum()) for each in found]
        cells = cls([each.product for each in found], sizes, values, codes, skipped)
        # Two expressions may meet in one value.
        first = np.unique(cells.ids, return_index=True)[1]
        return cells if len(first) == len(cells) else cells._taken(np.sort(first))

    @classmethod
    def listed(cls, singles: Sequence["Cells"]) -> "Cells":
        """These distinct cells in their order, each of which was made alone."""
        values, codes = {}, {}
        for key in KEYS:
            numbering: dict[Any, int] = {None: 0}
            column = [
                numbering.setdefault(each.values[key][-1], len(numbering)) for each in singles
            ]
            values[key], codes[key] = list(numbering), np.array(column, np.int32)
        products, ids = [x.products[0] for x in singles], np.concatenate([x.ids for x in singles])
        return cls(products, [1] * len(singles), values, codes, {}, ids)

    def _taken(self, rows: Array) -> "Cells":
        """The cells at these positions, which rise."""
        sizes = np.diff(np.searchsorted(rows, self._ends), prepend=0)
        products = list(itertools.compress(self.products, sizes))
        codes = {key: column[rows] for key, column in self.codes.items()}
        return Cells(
            products, sizes[sizes > 0].tolist(), self.values, codes, self.skipped, self.ids[rows]
        )

    def _narrowed(self, product: Product, size: int, end: int) -> Product:
        """With the values that its cells really have, in place of ranges and expressions."""
        if (
            product.size == size
            and not product.formulas
            and all(isinstance(x, Listed) for x in product.axes.values())
        ):
            return product
        axes: dict[str, Axis] = {}
        for key in product.axes:
            own = self.codes[key][end - size : end]
            codes = np.unique(own) if size > 1 and key in self._varying else own[:1]
            axes[key] = Listed(tuple(self.values[key][code] for code in codes.tolist()))
        return replace(product, axes=axes)

    def __len__(self) -> int:
        return sum(self.sizes)

    def __getitem__(self, index: int) -> Cell:
        values = {key: self.values[key][self.codes[key][index]] for key in self._varying}
        values |= self._constant
        return self.products[bisect_right(self._ends, index)].cell(values)

    @cached_property
    def _ends(self) -> list[int]:
        return list(itertools.accumulate(self.sizes))

    def value(self, key: str, index: int) -> Any:
        return self.values[key][self.codes[key][index]]

    def components(self, kind: str) -> list[Component | None]:
        """The models, mechanisms or shifts, by the code of the column that holds their names."""
        parts = (part for each in self.products for part in (*each.parts, each.test) if part)
        by_label = {part.stored_name: part for part in parts if part.kind == kind}
        return [by_label.get(label) for label in self.values[column_of(kind)]]

    def by_product(self, value: Callable[[Product], Any]) -> Array:
        """For each cell, a value that depends on its product alone."""
        return np.repeat([value(product) for product in self.products], self.sizes)

    @cached_property
    def calibrated_eta(self) -> Array:
        calibrated = self.by_product(lambda each: (m := each.tested_mechanism) and m.calibrated)
        shifted = self.by_product(lambda each: each.test and each.test.eta).astype(float)
        eta = np.where(np.isnan(shifted), self.numbers("eta"), shifted)
        return np.where(calibrated.astype(bool), eta, np.nan)

    @cached_property
    def shifted(self) -> Array:
        """Where the test rows have gaps of their own."""
        return self.by_product(lambda product: product.test is not None)

    @cached_property
    def random_model(self) -> Array:
        return self.by_product(lambda product: product.model.random)

    @cached_property
    def missing_share(self) -> Array:
        share, d = self.calibrated_eta.copy(), self.numbers("d")
        for product, size, end in zip(self.products, self.sizes, self._ends, strict=True):
            if mechanism := product.tested_mechanism:
                rows = slice(end - size, end)
                if extent := product.model.extent:
                    d[rows] = extent.columns
                share[rows] = mechanism.share(d[rows], share[rows])
        return share

    @cached_property
    def _varying(self) -> list[str]:
        return [key for key, codes in self.codes.items() if codes.min() != codes.max()]

    @cached_property
    def _constant(self) -> dict[str, Any]:
        return {key: self.value(key, 0) for key in KEYS if key not in self._varying}

    @cached_property
    def axes(self) -> list[str]:
        """The keys that take several values in their own right."""
        tied = not any("s" in product.axes for product in self.products)
        several = [key for key in self._varying if len(self._own_codes(key)) > 1]
        return [key for key in several if not (key == "s" and tied)]

    def _own_codes(self, key: str) -> Array:
        codes = self.codes[key]
        if any(key in product.derived for product in self.products):
            codes = codes[self.by_product(lambda product: key not in product.derived)]
        distinct = np.unique(codes)
        return distinct[distinct > 0]

    def _hashed(self) -> Array:
        first, group = self.groups(["d", "s"])
        sizes = ((self.value("d", row), self.value("s", row)) for row in first)
        columns = [([fragment("d", d) + fragment("s", s, d) for d, s in sizes], group)]
        for key in KEYS[2:]:
            texts = [fragment(key, value) for value in self.values[key]]
            if key in self._varying:
                columns.append((texts, self.codes[key]))
            else:
                before, codes = columns.pop()
                columns.append(([text + texts[self.codes[key][0]] for text in before], codes))
        pieces = (np.array([x.encode() for x in texts], object)[codes] for texts, codes in columns)
        digests = bytearray()
        for parts in zip(*pieces, strict=True):
            digests += blake2b(b"".join(parts), digest_size=8).digest()
        return np.frombuffer(digests, ">u8").astype(np.uint64)

    def numbers(self, key: str) -> Array:
        """A numeric column, with NaN where the key does not apply."""
        return np.array(self.values[key], float).take(self.codes[key])

    def equals(self, key: str, *values: Any) -> Array:
        return np.array([value in values for value in self.values[key]]).take(self.codes[key])

    def groups(self, keys: Sequence[str]) -> tuple[Array, Array]:
        """Cells that agree on the keys: the first cell of each group, and each cell's group."""
        first, group = np.zeros(1, np.intp), np.zeros(len(self), np.intp)
        for key in keys:
            if key in self._varying:
                combined = group * len(self.values[key]) + self.codes[key]
                _, first, group = np.unique(combined, return_index=True, return_inverse=True)
        return first, group

    @cached_property
    def geometry(self) -> dict[str, Array]:
        """snr, separation, mu and the spectrum of Σ. NaN where the model does not have them."""
        first, group = self.groups(GEOMETRY_KEYS)
        table = np.full((len(first), 4), np.nan)
        for row, cell in zip(table, map(self.__getitem__, first), strict=True):
            if found := cell.model.geometry(cell):
                row[:] = astuple(found)
        geometry = Geometry(*table[group].T)
        snr, separation, sigma = (self.numbers(key) for key in ("snr", "separation", "sigma"))
        mu, implied_snr, implied_separation = geometry.signal(snr, separation)
        return {
            "snr": np.where(np.isnan(snr), implied_snr, snr),
            "separation": np.where(np.isnan(separation), implied_separation, separation),
            "mu": mu * sigma,
            "smallest_eigenvalue": geometry.smallest * sigma**2,
            "condition": np.divide(geometry.largest, geometry.smallest),
            "rho": np.divide(geometry.widest, geometry.smallest),
        }
