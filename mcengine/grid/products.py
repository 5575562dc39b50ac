"""An experiment as a few plain products of axes, before any of them is expanded.

Which keys apply depends on the model, the covariance, the mechanism and the evaluation. So there is
one product for each combination of those four, over just the keys that apply to it.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import DEFAULTS, KEYS, Cell, Shift
from mcengine.engine.covariances import covariance_type
from mcengine.engine.mechanisms.base import Mechanism
from mcengine.engine.models.base import Model
from mcengine.engine.risk.prediction import takes_patterns
from mcengine.errors import BadValue
from mcengine.grid.catalog import Catalog
from mcengine.grid.entries.keys import AXES, MOST_VARIANTS
from mcengine.grid.entries.values import Axis, Listed, Number, Range
from mcengine.grid.expressions import Expression
from mcengine.grid.inputs import Inputs
from mcengine.grid.outlines import with_outline, with_trial
from mcengine.messages import shown

_MOST_PRODUCTS = 5000
_MOST_SPLITS = 200


@dataclass(frozen=True)
class Product:
    """`axes` are in the order of KEYS, and hold a component's stored name."""

    axes: dict[str, Axis]
    model: Model
    # It is None if the model brings its own gaps.
    mechanism: Mechanism | None
    matrix: Array | None
    # If so, an absent `s` follows `d`.
    has_support: bool
    required: tuple[str, ...] = ()
    # Keys whose one value follows from the others, so that they are no axes of their own.
    derived: tuple[str, ...] = ()
    test: Shift | None = None
    # Keys of the grid that only the gaps at test time read.
    for_test: tuple[str, ...] = ()
    # Once it is expanded: the text of the expression that gave a key its values.
    expressions: dict[str, str] = field(default_factory=dict)

    @property
    def tested_mechanism(self) -> Mechanism | None:
        return (self.test and self.test.mechanism) or self.mechanism

    @property
    def takes(self) -> set[str]:
        """The keys of the grid that matter to its cells."""
        ignored = {"eta"} if self.mechanism and self.mechanism.own_eta is not None else set()
        return {*self.axes.keys() - ignored, *self.for_test}

    @property
    def parts(self) -> list[Model | Mechanism]:
        return [self.model, self.mechanism] if self.mechanism else [self.model]

    @property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes.values())

    @cached_property
    def formulas(self) -> list[str]:
        """The keys that have an expression, each after those that it reads."""
        reads: dict[str, list[str]] = {}
        numeric = [key for key in self.axes if isinstance(AXES.get(key), Number)]
        for key, axis in self.axes.items():
            for entry in filter(_is_formula, axis.values if isinstance(axis, Listed) else ()):
                try:
                    entry.evaluate(dict.fromkeys([*numeric, *["s"] * self.has_support], 1.0))
                except BadValue as error:
                    raise BadValue(f"{key} = {shown(entry.text)} {error}") from None
                names = ("d" if name not in self.axes else name for name in entry.names)
                reads.setdefault(key, []).extend(names)
        try:
            return [key for key in TopologicalSorter(reads).static_order() if key in reads]
        except CycleError as error:
            circle = ", which follows from ".join(reversed(error.args[1][:-1]))
            raise BadValue(
                f"the derived keys run in a circle: {error.args[1][0]} follows from {circle}"
            ) from None

    def by_expression(self) -> Iterator["Product"]:
        """Products in which a key has either one expression, or plain values."""
        choices = {}
        for key in self.formulas:
            entries = self.axes[key].values
            plain = tuple(each for each in entries if not _is_formula(each))
            choices[key] = [*filter(None, [plain]), *zip(filter(_is_formula, entries))]
        tied = (*self.derived, *(key for key, each in choices.items() if len(each) == 1))
        for chosen in itertools.product(*choices.values()):
            axes = dict(zip(choices, map(Listed, chosen), strict=True))
            texts = {k: x.values[0].text for k, x in axes.items() if _is_formula(x.values[0])}
            yield replace(self, axes=self.axes | axes, derived=tied, expressions=texts)

    def only(self, key: str) -> Any:
        return self.axes[key].values[0] if key in self.axes else None

    def cell(self, values: dict[str, Any]) -> Cell:
        fields: dict[str, Any] = {**values, "model": self.model, "mechanism": self.mechanism}
        return Cell(**fields, matrix=self.matrix, test=self.test)

    def corner(self, largest: bool = True) -> Cell:
        """The most demanding cell or the least, which stand for the product in checks."""
        plain = (key for key in self.axes if key not in self.formulas)
        values = {key: _extreme(key, self.axes[key], largest) for key in plain}
        if self.matrix is not None:
            values["d"] = len(self.matrix)
        for key in self.formulas:
            known = {"s": values.get("d"), **values}
            entries = self.axes[key].values
            numbers = (each.evaluate(known) if _is_formula(each) else each for each in entries)
            rounded = (limits_of(key).nearest(float(np.nan_to_num(each))) for each in numbers)
            values[key] = _extreme(key, Listed(tuple(rounded)), largest)
        if self.has_support:
            values["s"] = min(values.get("s", values["d"]), values["d"])
        return self.cell(values)


def _is_formula(entry: Any) -> bool:
    return isinstance(entry, Expression)


def limits_of(key: str) -> Number:
    kind = AXES[key]
    assert isinstance(kind, Number)
    return kind


def _extreme(key: str, axis: Axis, largest: bool) -> Any:
    values = list(axis.values) if isinstance(axis, Listed) else _ends(axis, key)
    if key == "eta":
        return min(values, key=lambda eta: abs(eta - 0.5))
    if not isinstance(values[0], int | float):
        return values[0]
    return max(values, key=abs) if largest else min(values, key=abs)


def _ends(axis: Range, key: str) -> list[Any]:
    ends = [axis.kind.read(x) for x in (axis.start, axis.stop)]
    return [*ends, (axis.start + axis.stop) / 2] if key == "eta" and axis.points > 2 else ends


def products(
    given: dict[str, Axis], measure: str, catalog: Catalog, inputs: Inputs
) -> tuple[list[Product], list[str]]:
    """The products of an experiment, and the problems. `given` holds components themselves."""

    def choices(key: str) -> tuple[Any, ...]:
        return given[key].values if key in given else (DEFAULTS[key],)

    structure = [key for key in ("model", "covariance", "mechanism", "test") if key in given]
    if math.prod(given[key].size for key in structure) > _MOST_PRODUCTS:
        limit = f"{_MOST_PRODUCTS:,} combinations, the limit"
        keys = f"{', '.join(structure[:-1])} and {structure[-1]}"
        return [], [f"{keys} make more than {limit}"]
    found, problems = [], []
    shifts = given["test"].values if "test" in given else ()
    for named in choices("model"):
        if measure not in named.measures:
            able = " or ".join(m.name for m in catalog.every(Model) if measure in m.measures)
            problems.append(f'measure = "{measure}" needs the model {able}, not {named.name}')
            continue
        if named.one_of and not any(key in given for key in named.one_of):
            problems.append(f"the {named.name} model needs one of {' and '.join(named.one_of)}")
        for covariance in choices("covariance") if "covariance" in named.keys else (None,):
            plan = _Plan(given, measure, covariance, inputs.matrices.get(covariance or ""))
            bare = plan.product(named, None, None, bare=True)
            if lacking := [key for key in bare.required if key not in bare.axes]:
                problems += [_required(key, bare) for key in lacking]
                if named.user_code or "d" in lacking:
                    problems += ["eta is required"] if _surely_lacks_eta(named, given) else []
                    continue
            try:
                model = with_outline(named, [bare.corner(), bare.corner(largest=False)], inputs)
            except BadValue as error:
                problems.append(str(error))
                continue
            for mechanism, evaluation in itertools.product(
                (None,) if model.outline(bare.corner()).own_gaps else choices("mechanism"),
                choices("evaluation") if measure == "risk" else (None,),
            ):
                try:
                    product = plan.product(model, mechanism, evaluation)
                    if lacking := [key for key in product.required if key not in product.axes]:
                        problems += [_required(key, product) for key in lacking]
                        continue
                    product.corner()  # refuses expressions that its keys cannot fill
                    variants = plan.shifted(product, shifts) if shifts else [product]
                    for each in (_with_tried_gaps(x, inputs) for x in variants):
                        found += [each] if "n_test" in given else testing_on_the_rest(each)
                except BadValue as error:
                    problems.append(str(error))
    return found, list(dict.fromkeys(problems))


def _with_tried_gaps(product: Product, inputs: Inputs) -> Product:
    if not (mechanism := product.tested_mechanism) or not mechanism.user_code:
        return product
    mechanism = with_trial(mechanism, product.corner(largest=False).tested, inputs)
    if product.test and product.test.mechanism:
        return replace(product, test=replace(product.test, mechanism=mechanism))
    return replace(product, mechanism=mechanism)


def testing_on_the_rest(product: Product) -> list[Product]:
    """A finite population tests on all rows that do not train. That takes a product for each n."""
    if not (extent := product.model.extent) or "n" not in product.axes:
        return [product]
    if product.axes["n"].size > _MOST_SPLITS:
        raise BadValue(f"n has more than {_MOST_SPLITS:,} values, the limit unless n_test is given")
    if "n" in product.formulas:
        raise BadValue("n is an expression, so a table needs n_test too")
    splits = (
        {"n": Listed((n,)), "n_test": Listed((max(extent.rows - n, 2),))}
        for n in product.axes["n"].values
    )
    derived = tuple({*product.derived, "n_test"})
    return [replace(product, axes=product.axes | each, derived=derived) for each in splits]


def _surely_lacks_eta(model: Model, given: dict[str, Axis]) -> bool:
    """A user's model may turn out to bring its own gaps."""
    reads_eta = any("eta" in mechanism.keys for mechanism in given["mechanism"].values)
    return reads_eta and not model.user_code and "eta" not in given


def _required(key: str, product: Product) -> str:
    askers = [part for part in product.parts if part.user_code and key in part.keys and key != "d"]
    because = f", since the {askers[0].kind} {askers[0].name} asks for it" if askers else ""
    return f"{key} is required{because}"


@dataclass(frozen=True)
class _Plan:
    """What the products of one model and covariance have in common."""

    given: dict[str, Axis]
    measure: str
    covariance: str | None
    matrix: Array | None

    def product(
        self,
        model: Model,
        mechanism: Mechanism | None,
        evaluation: str | None,
        test: Shift | None = None,
        bare: bool = False,
    ) -> Product:
        read = ["d", *model.keys, *(mechanism.keys if mechanism else ())]
        if self.covariance:
            read += covariance_type(self.covariance).keys
        optional = {"s", *DEFAULTS, *model.one_of}
        required = tuple(dict.fromkeys(key for key in read if key not in optional))
        keys = {*read, "n", "n_test"} if self.measure == "risk" else set(read)
        if bare:  # the mechanism is not chosen yet, but an expression may read its keys
            entries = (
                x for each in self.given.values() if isinstance(each, Listed) for x in each.values
            )
            keys |= {
                name for each in filter(_is_formula, entries) for name in each.names
            } & AXES.keys()
        defaults = {**DEFAULTS, **model.defaults}
        chosen: dict[str, Axis] = {key: Listed((defaults[key],)) for key in keys if key in defaults}
        chosen |= {key: self.given[key] for key in keys & set(self.given)}
        derived = {}
        if model.extent:
            derived["d"] = Listed((model.extent.d,))
        elif self.matrix is not None and "d" not in chosen and "coefficients" not in chosen:
            derived["d"] = Listed((len(self.matrix),))
        if mechanism and mechanism.own_eta is not None:
            derived["eta"] = Listed((mechanism.own_eta,))
        chosen |= derived
        if "coefficients" in chosen:
            chosen["d"] = Listed((len(chosen["coefficients"].values[0]),))
            chosen.pop("s", None)
        structure = {
            "model": model.stored_name,
            "measure": self.measure,
            "covariance": self.covariance,
            "mechanism": mechanism and mechanism.stored_name,
            "evaluation": test.stored_name if test else evaluation,
        }
        chosen |= {key: Listed((value,)) for key, value in structure.items() if value}
        has_support = "s" in keys and "coefficients" not in chosen

        def assemble() -> Product:
            axes = {key: chosen[key] for key in KEYS if key in chosen}
            parts = (axes, model, mechanism, self.matrix, has_support, required)
            return Product(*parts, (*derived,), test)

        if assemble().tested_mechanism and takes_patterns(assemble().corner()):
            chosen["patterns"] = self.given.get("patterns", Listed((DEFAULTS["patterns"],)))
        return assemble()

    def shifted(self, plain: Product, shifts: Sequence[Shift]) -> list[Product]:
        """One product for each distinct law of the gaps at test time."""
        if plain.mechanism is None:
            raise BadValue(f"test cannot change the gaps, since {plain.model.name} brings its own")
        if self.measure != "risk":
            raise BadValue(f"test means nothing for a {self.measure} experiment; remove it")
        tested = [shift.mechanism or plain.mechanism for shift in shifts]
        for key in shifts[0].changes.keys() - {"mechanism"}:
            if any(isinstance(shift.changes[key], Expression) for shift in shifts):
                raise BadValue(f"test takes numbers or a range for {key}, and no expression")
            if not any(key in mechanism.keys for mechanism in tested):
                raise BadValue(f"test has {key}, which the mechanism {tested[0].name} ignores")
        scoring, found = plain.only("evaluation"), {}
        for shift, mechanism in zip(shifts, tested, strict=True):
            axes, borrowed = self._test_axes(plain, shift, mechanism)
            for values in itertools.product(*axes.values()):
                keys = dict(zip(axes, values, strict=True))
                test = Shift(**keys, mechanism=shift.mechanism, _scoring=scoring)
                product = self.product(plain.model, plain.mechanism, scoring, test)
                found[test] = replace(product, for_test=borrowed)
        return list(found.values())

    def _test_axes(
        self, plain: Product, shift: Shift, mechanism: Mechanism
    ) -> tuple[dict[str, Sequence[Any]], tuple[str, ...]]:
        """The values that the test rows' mechanism reads, and the keys that the grid lends it."""
        axes: dict[str, Sequence[Any]] = {}
        borrowed, corner = [], plain.corner()
        if mechanism.own_eta is not None:
            axes["eta"] = [mechanism.own_eta]
        for key in mechanism.keys:
            if key in shift.changes:
                axes[key] = [shift.changes[key]]
            elif key in shift.declared and key in self.given and key not in plain.takes:
                if self.given[key].size > MOST_VARIANTS:
                    raise BadValue(f"{key} has more than {MOST_VARIANTS} values, the limit")
                if any(map(_is_formula, self.given[key].values)):
                    raise BadValue(f"{key} serves only the gaps of test, so it takes no expression")
                axes[key] = self.given[key].values
                borrowed.append(key)
            elif key not in {"strength", *plain.axes, *plain.model.implied(corner)}:
                raise BadValue(f"the mechanism {mechanism.name} of test needs {key}")
        return axes, tuple(borrowed)
