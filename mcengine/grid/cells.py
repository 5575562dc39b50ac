"""The cells of an experiment, held by column: a million of them are a few arrays."""

import itertools
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import KEYS, Cell, column_of, fragment
from mcengine.engine.component import Component
from mcengine.engine.covariances import covariance_type
from mcengine.engine.models.base import Geometry
from mcengine.grid.products import Product

GEOMETRY_KEYS = ("model", "d", "s", "signs", "covariance", "correlation")


def _spread(product: Product, key: str, values: Array) -> Array:
    """One value per entry of an axis, shaped to broadcast over the product."""
    return values.reshape([-1 if each == key else 1 for each in product.axes])


def _impossible(product: Product) -> Iterator[tuple[Array, str]]:
    def axis(key: str) -> Array:
        return _spread(product, key, np.array(product.axes[key].values, float))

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


class Cells:
    """`values[key][codes[key]]` is a column. Code 0 is None: the key does not apply."""

    def __init__(self, products: Sequence[Product]) -> None:
        self.skipped: Counter[str] = Counter()
        self.products: list[Product] = []
        self._kept: list[Array] = []
        for product in products:
            kept = np.ones([len(axis.values) for axis in product.axes.values()], bool)
            for impossible, reason in _impossible(product):
                if count := int(np.count_nonzero(kept & impossible)):
                    self.skipped[reason] += count
                    kept &= ~impossible
            if kept.any():
                self.products.append(product)
                self._kept.append(kept)
        self.sizes = [int(kept.sum()) for kept in self._kept]
        self.values: dict[str, list[Any]] = {}
        self.codes: dict[str, Array] = {}
        for key in KEYS if self.products else ():
            self._add_column(key)

    def _add_column(self, key: str) -> None:
        numbering: dict[Any, int] = {None: 0}
        parts = []
        for product, kept in zip(self.products, self._kept, strict=True):
            source = "d" if key == "s" and key not in product.axes and product.has_support else key
            values = product.axes[source].values if source in product.axes else (None,)
            codes = np.array([numbering.setdefault(x, len(numbering)) for x in values], np.int32)
            parts.append((_spread(product, source, codes), kept))
        self.values[key] = list(numbering)
        if len({code for codes, _ in parts for code in codes.ravel()[:2].tolist()}) == 1:
            self.codes[key] = np.broadcast_to(parts[0][0].ravel()[:1], len(self))
        else:
            spread = [np.broadcast_to(codes, kept.shape)[kept] for codes, kept in parts]
            self.codes[key] = np.concatenate(spread)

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
        """The models, mechanisms or shifts, by the code of the column that holds their labels."""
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
        return [key for key in KEYS if self.codes[key].min() != self.codes[key].max()]

    @cached_property
    def _constant(self) -> dict[str, Any]:
        return {k: self.values[k][self.codes[k][0]] for k in KEYS if k not in self._varying}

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

    @cached_property
    def ids(self) -> Array:
        """The number in each cell's id."""
        digests = bytearray()
        for product, kept in zip(self.products, self._kept, strict=True):
            d_values = product.axes["d"].values
            s_values = product.axes["s"].values if "s" in product.axes else (None,)
            pieces = [[fragment("d", d) + fragment("s", s, d) for d in d_values for s in s_values]]
            for key, axis in product.axes.items():
                texts = [fragment(key, value) for value in axis.values]
                if key not in ("d", "s") and texts != [""]:
                    pieces.append(texts)
            encoded = [[text.encode() for text in texts] for texts in pieces]
            for parts in itertools.compress(itertools.product(*encoded), kept.ravel().tolist()):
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
