"""Gaussian classes whose means differ from pattern to pattern, so that a gap is informative."""

from dataclasses import dataclass, field, replace

from mcengine.engine.cell import Cell
from mcengine.engine.gaps.base import MOST_ENUMERATED
from mcengine.engine.mechanisms.base import listed_patterns
from mcengine.engine.models.base import Outline, Stream
from mcengine.engine.models.gaussian import GaussianShape
from mcengine.engine.populations.base import Population
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.populations.mixture import PatternMixture

_TOO_MANY = (
    "it needs a built-in mechanism that ignores the data, with few enough patterns to list them "
    "all. Under mcar that means d ≤ 12"
)


@dataclass(frozen=True)
class ShiftedByPattern(GaussianShape):
    name = "pattern_mixture"
    description = "two Gaussian classes whose means move at random from pattern to pattern"

    spread: float = field(default=1.0, metadata={"range": (0, 1e6)})

    @property
    def random(self) -> bool:
        return self.spread > 0

    def population(self, cell: Cell, stream: Stream) -> Population:
        """Each class mean on each of the mechanism's patterns moves by spread·N(0, I)."""
        classes = self.classes(cell)
        if not self.random:
            return classes
        if (listed := listed_patterns(cell)) is None:
            raise ValueError(f"{self.name} is refused: {_TOO_MANY}")
        moves = self.spread * stream().standard_normal((len(listed[0]), 2, cell.d))
        centres = classes.centre + moves.mean(axis=1)
        deltas = classes.delta + moves[:, 0] - moves[:, 1]
        parts = [
            GaussianClasses(centre, delta, classes.covariance, classes.prior)
            for centre, delta in zip(centres, deltas, strict=True)
        ]
        mixture = PatternMixture(*listed, parts)
        mixture.class_covariance, mixture.prior = classes.covariance, classes.prior
        return mixture

    def outline(self, cell: Cell) -> Outline:
        plain = super().outline(cell)
        if not self.random:
            return plain
        parts = min(2 ** min(cell.d, 20), MOST_ENUMERATED)
        return replace(plain, formulas=False, independent=False, parts=parts)

    def refusal(self, cell: Cell) -> str | None:
        if cell.test:
            return "its means belong to the patterns of its training rows, so test cannot differ"
        return _TOO_MANY if listed_patterns(cell) is None else None
