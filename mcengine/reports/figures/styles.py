"""A colour and a marker for each series. The marker alone tells 24 apart, as in a grey print."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np

from mcengine.engine.claims.base import Claim

Dashes = tuple[int, tuple[float, ...]]
DASHED, SHORT_DASHED = (0, (5, 2.5)), (0, (2, 1))
DOTTED, DASH_DOT = (0, (1, 1.6)), (0, (6, 1.6, 1, 1.6))
_DASHES: dict[str, Dashes] = {"dashed": DASHED, "dotted": DOTTED, "dash_dot": DASH_DOT}
_USER_DASHES = ((0, (10, 3)), (0, (3, 1.5)), (0, (8, 1.6, 1, 1.6, 1, 1.6)), (0, (2, 4)))

# Six of Okabe and Ito's colours and six of Paul Tol's, which both chose for colour-blind readers.
COLORS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#882255", "#332288", "#999933", "#666666", "#AA4499", "#117733"),
)
# Each with the size at which it weighs like the others. Six come filled, and then hollow.
_SHAPES = (
    *(("o", 4.0), ("s", 3.6), ("^", 4.4), ("D", 3.3), ("v", 4.4), ("P", 4.8)),
    *(("X", 4.8), ("*", 6.0), ("<", 4.4), (">", 4.4), ("d", 4.2), ("p", 4.6)),
)


@dataclass(frozen=True)
class Look:
    color: Any
    number: int

    def marker(self, scale: float = 1.0) -> dict[str, Any]:
        """Keywords of a Matplotlib line."""
        group, place = divmod(self.number % 24, 6)
        shape, size = _SHAPES[group // 2 * 6 + place]
        face = "white" if group % 2 else self.color
        return {"color": self.color, "marker": shape, "ms": size * scale, "mfc": face}


def _distinct(number: int) -> Look:
    """Past 24 the colours shift against the markers, so that no pair comes twice."""
    return Look(COLORS[(number + number // 24) % len(COLORS)], number)


def looks(count: int, ordered: bool = False) -> list[Look]:
    if ordered and count > 3:
        colors = mpl.colormaps["viridis"](np.linspace(0, 0.85, count))
        return [Look(tuple(color), number) for number, color in enumerate(colors)]
    return [_distinct(number) for number in range(count)]


def claim_dashes(claim: Claim, claims: Sequence[Claim]) -> Dashes:
    """Users' claims take turns, so that they differ from each other and from a built-in bound."""
    if not claim.user_code:
        return _DASHES[claim.dashes]
    names = [each.name for each in claims if each.user_code]
    return _USER_DASHES[names.index(claim.name) % len(_USER_DASHES)]


def method_looks(names: Sequence[str]) -> dict[str, Look]:
    """Given all of an experiment's methods, so that each looks the same in every figure."""
    return {name: _distinct(number) for number, name in enumerate(dict.fromkeys(names))}
