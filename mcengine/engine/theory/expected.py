"""The excess risk of LDA with a known diagonal Σ under mcar, averaged over all training sets.

Given the two class sizes, the features are independent in training and at test time. So the score
of a new row is log(π₁/π₋₁) plus d independent terms, and its transform is a product of powers.
The mean risk has two parts:

- Rows where a feature with signal enters the score. One integral for each class gives their errors.
- All other rows. Their score ignores the label, so they err with the chance min π, and with
  |π₁ − π₋₁| more where noise overturns the prior.

Rows that show no signal cost the Bayes rule min π too, and that is left out of both risks. Short
rules stand for the laws of the sizes, the counts and the thresholded means. They are lengthened
until two results agree. docs/expected.md has the derivation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from mcengine.engine.arrays import CLASS_SIGNS, Array, slices
from mcengine.engine.cell import Cell
from mcengine.engine.populations.gaussian import log_bayes_error
from mcengine.engine.problem import Problem
from mcengine.engine.theory.inversion import Scores, plus_errors
from mcengine.engine.theory.quadrature import binomial, counts_rule, padded, sizes_rule
from mcengine.engine.theory.terms import Estimate, Mixture, Terms, by_difference, by_means

# The relative error of one integral, and the change between two sets of rules that ends the search.
_TOLERANCE = 1e-5


class _Nodes(NamedTuple):
    sizes: int
    counts: int
    means: int


_LADDER = (
    _Nodes(3, 2, 3),
    _Nodes(5, 3, 5),
    _Nodes(11, 4, 6),
    _Nodes(21, 6, 8),
    _Nodes(41, 9, 12),
    _Nodes(81, 13, 17),
    _Nodes(161, 17, 24),
    _Nodes(321, 22, 32),
)


class Features(NamedTuple):
    """A number of features with the same class means, centre ± delta/2, in units of σ."""

    number: int
    centre: float
    delta: float


class Threshold(NamedTuple):
    """It keeps an estimate whose size exceeds scale·√(log d) of its standard errors."""

    scale: float
    target: Literal["means", "difference"]


KEEP_ALL = Threshold(0.0, "means")


@dataclass(frozen=True)
class Design:
    """The features with signal share one |delta|."""

    kinds: Sequence[Features]
    n: int
    eta: float
    test_eta: float
    prior: float
    threshold: Threshold

    @property
    def d(self) -> int:
        return sum(each.number for each in self.kinds)

    @property
    def signal(self) -> list[Features]:
        return [each for each in self.kinds if each.delta]

    @property
    def noise(self) -> list[Features]:
        return [each for each in self.kinds if each.number and not each.delta]

    @property
    def has_offset(self) -> bool:
        return any(each.centre for each in self.kinds)

    @property
    def level(self) -> float:
        """The threshold, in standard errors."""
        return self.threshold.scale * float(np.sqrt(np.log(self.d)))

    @property
    def cuts_means(self) -> bool:
        return self.threshold.target == "means" and self.level > 0

    def expected_excess(self) -> float:
        """NaN unless two lengths of the rules agree."""
        if self.test_eta == 1 or (not self.signal and self.prior == 0.5):
            return 0.0
        bayes = self._bayes_risk_with_signal()
        last, last_change, negligible = np.nan, np.nan, 1e-16 * bayes
        for nodes in _LADDER:
            floor = max(negligible / self.d, 1e-300)
            if self._misses_rare_counts(nodes, floor, _TOLERANCE * abs(last)):
                continue
            # An overflow marks a point as unfit for a contour, or the result as unknown.
            with np.errstate(all="ignore"):
                excess = self._excess(bayes, nodes, floor)
            change = abs(excess - last)
            if np.isnan(excess) or self._settled(last_change, change, _TOLERANCE * excess):
                return excess
            last, last_change, negligible = excess, change, 1e-8 * abs(excess)
        return np.nan

    def _settled(self, last_change: float, change: float, allowed: float) -> bool:
        """Two results may agree by chance, so the one before them counts too.

        Where both means often pass the same side of their thresholds, the risk has kinks, and the
        rules converge slowly.
        """
        if self.cuts_means and (self.level < 2.3 or self.has_offset):
            return change <= allowed and last_change <= 5 * allowed
        return change <= allowed / 4 or (change <= allowed and last_change <= 50 * allowed)

    def _misses_rare_counts(self, nodes: _Nodes, floor: float, negligible: float) -> bool:
        """A tiny risk may come from training sets in which a class hardly shows a feature.

        Two rules that both overlook those would agree. So a rule must get E 0.1^count about right,
        and the same for the size of the class, which is the count at η = 0.
        """
        for share, eta in product({self.prior, 1 - self.prior}, {0.0, self.eta}):
            exact = (1 - 0.9 * share * (1 - eta)) ** self.n
            if exact > negligible:
                sizes, weights = sizes_rule(self.n, share, nodes.sizes, floor)
                rules = (counts_rule(int(size), eta, nodes.counts, floor) for size in sizes)
                found = weights @ [masses @ 0.1**counts for counts, masses in rules]
                if abs(found - exact) > max(0.1 * exact, negligible):
                    return True
        return False

    def _bayes_risk_with_signal(self) -> float:
        """The chance that a row shows some signal, and that the Bayes rule errs on it."""
        if not self.signal:
            return 0.0
        law = binomial(sum(each.number for each in self.signal), self.test_eta, 1e-300)
        seen, masses = law.where(law.values > 0)
        return float(masses @ np.exp(log_bayes_error(seen * self.signal[0].delta ** 2, self.prior)))

    def _excess(self, bayes: float, nodes: _Nodes, floor: float) -> float:
        # Rounded down to one of a few values, so that cells can share their rules.
        shared = float(10 ** (4 * (np.log10(floor) // 4)))
        sizes, weights = sizes_rule(self.n, self.prior, nodes.sizes, shared)
        bias, rarer = np.log(self.prior / (1 - self.prior)), min(self.prior, 1 - self.prior)
        shares = {1: self.prior, -1: 1 - self.prior}
        if not bias and not self.has_offset:
            shares = {1: 1.0}  # The classes mirror each other.
        # The rarer a size is, the more of its outcomes can be left out.
        floors, groups = floor / np.clip(np.abs(weights), 1e-4, 1), []
        for label, share in shares.items():
            own = sizes if label == 1 else self.n - sizes
            rows = np.concatenate([own, self.n - own]).astype(int).tolist()
            rules = padded([counts_rule(each, self.eta, nodes.counts, shared) for each in rows])
            counts = np.reshape(rules, (2, 2, len(own), -1))
            signal, noise = (
                [self._terms(each, label, counts, nodes, floors) for each in kinds]
                for kinds in (self.signal, self.noise)
            )
            unused, missed = self._without_signal(signal)
            if signal:
                groups.append(Scores(share * weights, label * bias, signal, noise))
            if noise and label * bias > 0:
                groups.append(Scores((1 - 2 * rarer) * weights * unused, abs(bias), noise))
        known = [rarer * float(np.sum(weights * missed)), -bayes]
        return plus_errors(known, groups, _TOLERANCE) if groups else 0.0

    def _without_signal(self, signal: Sequence[Terms]) -> tuple[Array, Array]:
        """By size, the chances that no signal enters a score, and that yet the row shows some."""
        eta = max(self.test_eta, 1e-300)
        unused = np.prod([(eta + each.dropped[:, 0]) ** each.count for each in signal], axis=0)
        log_ratio = sum(each.count * np.log1p(each.dropped[:, 0] / eta) for each in signal)
        return unused, -unused * np.expm1(-log_ratio)

    def _terms(
        self, kind: Features, label: int, counts: Array, nodes: _Nodes, floors: Array
    ) -> Terms:
        """`counts` holds the values and the masses of each class's rules, as (2, class, K, C)."""
        means = np.tile(kind.centre + label * CLASS_SIGNS * kind.delta / 2, (len(floors), 1))

        def mixture(sizes: slice) -> Mixture:
            own, other = (Estimate(means[sizes, [k]], *counts[:, k, sizes]) for k in (0, 1))
            if self.cuts_means:
                return by_means(own, other, self.level, nodes.means, floors[sizes])
            level = self.level if self.threshold.target == "difference" else None
            return by_difference(own, other, level)

        mixtures = map(mixture, slices(len(floors), 16 * nodes.counts * nodes.means))
        return Terms.of(kind.number, mixtures, self.test_eta, floors)


def has_expected_excess(cell: Cell) -> bool:
    """Whether the cell's structure is the one that `Design` describes. It runs no user code."""
    if cell.user_code or cell.model.random or cell.measure != "risk":
        return False
    outline, mechanisms = cell.model.outline(cell), (cell.mechanism, cell.tested.mechanism)
    mcar = all(each is not None and each.independent for each in mechanisms)
    return mcar and outline.gaussian_classes and outline.independent


def expected_excess(cell: Cell, threshold: Threshold = KEEP_ALL) -> float:
    """It reads the very numbers that the cell's data are drawn from."""
    law = has_expected_excess(cell) and Problem(cell, 0).setting(0).independent_entries
    if not law:
        return np.nan
    classes, sd = law[0], np.sqrt(law[0].covariance.variances)
    # Turning a feature round changes no risk, so each delta is made positive.
    centres = np.where(classes.delta < 0, -classes.centre, classes.centre) / sd
    pairs, numbers = np.unique(centres + 1j * np.abs(classes.delta) / sd, return_counts=True)
    kinds = list(map(Features, numbers.tolist(), pairs.real.tolist(), pairs.imag.tolist()))
    if len({each.delta for each in kinds} - {0}) > 1:
        return np.nan
    etas = cell.get("eta"), cell.tested.get("eta")
    return Design(kinds, cell.get("n"), *etas, classes.prior, threshold).expected_excess()
