"""Users' models and mechanisms."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import Cell
from mcengine.engine.component import Mistake
from mcengine.engine.gaps.base import Gaps
from mcengine.engine.gaps.drawn import DrawnBlindGaps, DrawnGaps, RandomGaps
from mcengine.engine.mechanisms.base import Mechanism
from mcengine.engine.models.base import Model, Outline, Stream
from mcengine.engine.populations.base import Population
from mcengine.usercode import checks
from mcengine.usercode.plugins import values
from mcengine.usercode.plugins.functions import UserComponent


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _enclose(owner: UserComponent, inner: Callable[..., Any]) -> Callable[..., Any]:
    def enclosed(first: Any, *others: Any) -> Any:
        with owner.enter(_seed(first) if isinstance(first, np.random.Generator) else 0):
            return inner(first, *others)

    return enclosed


@dataclass(frozen=True)
class UserModel(UserComponent, Model):
    # What a trial call showed of its populations.
    seen: Outline = field(default=Outline(), compare=False)

    @property
    def facts(self) -> dict[str, Any]:
        return super().facts | {"outline": asdict(self.seen)}

    @property
    def random(self) -> bool:
        return self.asks("rng")

    def outline(self, cell: Cell) -> Outline:
        return self.seen

    def population(self, cell: Cell, stream: Stream, global_seed: int = 0) -> Population:
        arguments = self.arguments(cell)
        if self.random:
            arguments["rng"] = rng = stream()
            global_seed = _seed(rng)
        with self.enter(global_seed) as function:
            if not isinstance(result := function(**arguments), values.Population):
                wanted = "a GaussianClasses, LogisticRows, PatternMixture or Sampler"
                raise checks.wrong_return(result, wanted)
            population = result._for_engine(cell.d, partial(_enclose, self))
        population.original = result
        return population


@dataclass(frozen=True)
class UserMechanism(UserComponent, Mechanism):
    """One that asks for rows returns their masks. Any other returns a law, as `Gaps`."""

    # A trial call showed that its `Gaps` have none.
    lacks_posterior: bool = field(default=False, compare=False)

    @property
    def _returns_masks(self) -> bool:
        return self.asks("rows", "X", "y")

    @property
    def blind(self) -> bool:
        return self._returns_masks and not self.asks("X", "y")

    @property
    def gives_posterior(self) -> bool:
        return not (self._returns_masks or self.lacks_posterior)

    def gaps(self, cell: Cell, population: Population) -> Gaps:
        def inputs(**offered: Any) -> dict[str, Any]:
            if self.asks("population"):
                if (public := values.as_public(population)) is None:
                    raise Mistake("it asks for the population, and that of a table is not known")
                offered["population"] = public
            return self.arguments(cell) | {k: v for k, v in offered.items() if self.asks(k)}

        def law(rng: np.random.Generator | None = None) -> Gaps:
            with self.enter(_seed(rng) if rng else 0) as function:
                if not isinstance(result := function(**inputs(rng=rng)), values.Gaps):
                    wanted = "Gaps, or else ask for rows and return booleans of the shape (rows, d)"
                    raise checks.wrong_return(result, wanted)
                return result._for_engine(cell.d, partial(_enclose, self))

        def masks(rng: np.random.Generator, rows: int, **data: Array) -> Array:
            with self.enter(_seed(rng)) as function:
                missing = function(**inputs(rng=rng, rows=rows, **data))
                if isinstance(missing, values.Gaps):
                    raise Mistake("it returns Gaps, so only its draw may ask for rows, X and y")
                if missing is None:
                    raise checks.wrong_return(missing, "booleans of the shape (rows, d)")
                return checks.seen_entries(missing, (rows, cell.d), "its result", "(rows, d)")

        def masks_of_data(rng: np.random.Generator, x: Array, positive: Array) -> Array:
            return masks(rng, len(x), X=x.copy(), y=np.where(positive, 1, -1))

        if not self._returns_masks:
            return RandomGaps(cell.d, law) if self.asks("rng") else law()
        return DrawnBlindGaps(cell.d, masks) if self.blind else DrawnGaps(cell.d, masks_of_data)
