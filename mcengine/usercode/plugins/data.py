"""Users' models and mechanisms."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import Cell
from mcengine.engine.gaps.base import Gaps
from mcengine.engine.gaps.drawn import DrawnBlindGaps, DrawnGaps
from mcengine.engine.mechanisms.base import Mechanism
from mcengine.engine.models.base import Model, Outline, Stream
from mcengine.engine.populations.base import Population
from mcengine.usercode import checks
from mcengine.usercode.plugins import values
from mcengine.usercode.plugins.functions import UserComponent


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


@dataclass(frozen=True)
class UserModel(UserComponent, Model):
    # What a trial call showed of its populations.
    seen: Outline = field(default=Outline(), compare=False)

    @property
    def facts(self) -> dict[str, Any]:
        return self.function.facts | {"outline": asdict(self.seen)}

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
            population = result._for_engine(cell.d, self._enclose)
        population.original = result
        return population

    def _enclose(self, inner: Callable[..., Any]) -> Callable[..., Any]:
        def enclosed(first: Any, *others: Any) -> Any:
            with self.enter(_seed(first) if isinstance(first, np.random.Generator) else 0):
                return inner(first, *others)

        return enclosed


@dataclass(frozen=True)
class UserMechanism(UserComponent, Mechanism):
    @property
    def blind(self) -> bool:
        return not self.asks("X", "y")

    def gaps(self, cell: Cell, population: Population) -> Gaps:
        def masks(rng: np.random.Generator, rows: int, **data: Array) -> Array:
            offered = {"rng": rng, "rows": rows, **data}
            asked = {name: value for name, value in offered.items() if self.asks(name)}
            with self.enter(_seed(rng)) as function:
                if (missing := function(**self.arguments(cell), **asked)) is None:
                    raise checks.wrong_return(missing, "booleans of the shape (rows, d)")
                return checks.seen_entries(missing, (rows, cell.d), "its result", "(rows, d)")

        def masks_of_data(rng: np.random.Generator, x: Array, positive: Array) -> Array:
            return masks(rng, len(x), X=x.copy(), y=np.where(positive, 1, -1))

        return DrawnBlindGaps(cell.d, masks) if self.blind else DrawnGaps(cell.d, masks_of_data)
