"""A cell: one combination of parameters, and the hash that names it."""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

from mcengine.engine.arrays import Array
from mcengine.engine.component import Component, option_text

if TYPE_CHECKING:
    from mcengine.engine.mechanisms.base import Mechanism
    from mcengine.engine.models.base import Model

# Gives the values of a key over many cells, in shapes that broadcast together.
AxisOf = Callable[[str], Array]


@dataclass(frozen=True)
class Shift(Component):
    """The grid's `test`: other gaps for the test rows. None leaves a key as it is in training.

    Its stored name is the cell's `evaluation`, which enters no random stream. So cells that differ
    only here have the same training sets.
    """

    kind = "test"
    description = "other gaps at test time"

    eta: float | None = None
    mechanism: "Mechanism | None" = None
    strength: float | None = None
    _scoring: str = "auto"

    @property
    def name(self) -> str:
        return self._scoring

    @property
    def changes(self) -> dict[str, Any]:
        return {key: value for key in self.declared if (value := getattr(self, key)) is not None}

    @property
    def options(self) -> dict[str, Any]:
        return super().options | {"mechanism": self.mechanism and self.mechanism.stored_name}

    def title_without(self, hidden: Collection[str], shown: Collection[str] = ()) -> str:
        texts = (
            f"test_{key}={getattr(value, 'stored_name', None) or option_text(value)}"
            for key, value in self.changes.items()
            if key not in hidden
        )
        return f"{self.name}({', '.join(texts)})".removesuffix("()")


def column_of(kind: str) -> str:
    """The stored column that holds the stored name of a component of this kind."""
    return "evaluation" if kind == Shift.kind else kind


@dataclass(frozen=True, slots=True)
class Cell:
    """Parameters named as in the grid; None where one does not apply.

    The order of the fields enters every cell id and random stream, so it may not change. A new
    key moves no cell as long as it has an unhashed value.
    """

    d: int
    s: int | None = None
    model: "Model" = field(kw_only=True)
    measure: str = "risk"
    n: int | None = None
    eta: float | None = None
    snr: float | None = None
    separation: float | None = None
    sigma: float | None = None
    prior: float | None = None
    offset: float | None = None
    signs: str | None = None
    covariance: str | None = None
    correlation: float | None = None
    mechanism: "Mechanism | None" = field(kw_only=True)
    strength: float | None = None
    norm: float | None = None
    radii: str | None = None
    centers: str | None = None
    beta: float | None = None
    coefficients: tuple[float, ...] | None = None
    evaluation: str | None = None
    patterns: int | None = None
    n_test: int | None = None
    # The content of a covariance file. `covariance` holds its hash.
    matrix: Array | None = field(default=None, compare=False, repr=False)
    # `evaluation` holds its stored name.
    test: Shift | None = field(default=None, compare=False, repr=False)

    def get(self, key: str) -> Any:
        """The value of a key that the caller knows to apply, or else its default."""
        value = getattr(self, key)
        if value is not None:
            return value
        return self.d if key == "s" else DEFAULTS[key]

    def stored(self, key: str) -> Any:
        """The value as the rows hold it: a component appears as its stored name."""
        value = getattr(self, key)
        return value.stored_name if value and key in _COMPONENT_KEYS else value

    @property
    def scoring(self) -> str:
        """The grid's `evaluation`, without what `test` adds to it."""
        return str(self.get("evaluation")).partition("(")[0]

    @property
    def tested(self) -> "Cell":
        """The cell whose gaps in training are those that this one has at test time."""
        if self.test is None:
            return self
        changes = {"strength": self.get("strength"), **self.test.changes}
        return replace(self, **changes, evaluation=self.scoring, test=None)

    @property
    def parts(self) -> list[Component]:
        """The components that draw its data."""
        parts = (self.model, self.mechanism, self.test and self.test.mechanism)
        return [part for part in parts if part]

    @property
    def id(self) -> str:
        return cell_name(int.from_bytes(digest(self._text(KEYS, "stored_name"))))

    @property
    def stream_text(self) -> str:
        """It names the random streams. It has no hashes, so mended code sees the same draws."""
        return self._text(DATA_KEYS, "stream_name")

    def _text(self, keys: tuple[str, ...], naming: str) -> str:
        texts = [
            fragment(key, getattr(value, naming) if key in _COMPONENT_KEYS else value, self.d)
            for key in keys
            if (value := getattr(self, key)) is not None
        ]
        return "".join(texts)

    @property
    def user_code(self) -> bool:
        """Whether drawing its data runs users' code."""
        return any(part.user_code for part in self.parts)


_COMPONENT_KEYS = ("model", "mechanism")
KEYS = tuple(entry.name for entry in fields(Cell) if entry.compare)
EVALUATION_KEYS = ("evaluation", "patterns", "n_test")
DATA_KEYS = tuple(key for key in KEYS if key not in EVALUATION_KEYS)
# These values add nothing to a cell's id or its streams, so they may never change.
_UNHASHED: dict[str, Any] = {
    "model": "gaussian",
    "measure": "risk",
    "sigma": 1.0,
    "prior": 0.5,
    "offset": 0.0,
    "signs": "same",
    "covariance": "identity",
    "mechanism": "mcar",
    "strength": 1.0,
    "norm": 2.0,
    "radii": "independent",
    "centers": "gaussian",
    "evaluation": "auto",
    "patterns": 64,
    "n_test": 10_000,
}
# What a grid gets for a key that it leaves out. A changed default simply names other cells.
DEFAULTS = dict(_UNHASHED)


def fragment(key: str, value: Any, d: int | None = None) -> str:
    """What one key adds to the hashed text."""
    default = d if key == "s" else _UNHASHED.get(key)
    return "" if value is None or value == default else f"{key}={value!r};"


def digest(text: str, size: int = 8) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=size).digest()


def cell_name(number: int) -> str:
    """The letter keeps spreadsheets from reading an id such as 12e4… as a number."""
    return f"c{number:016x}"


def cell_number(name: str) -> int:
    return int(name[1:], 16)
