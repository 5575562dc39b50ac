"""Filling the gaps, and then fitting one linear rule to the completed rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcengine.engine.arrays import Array, ratio, slices
from mcengine.engine.fitting.chained import padded_width, pull_back, run_chains
from mcengine.engine.fitting.pooled import prior_log_odds
from mcengine.engine.fitting.units import Fitter, Units
from mcengine.engine.patterns import Groups
from mcengine.engine.populations.base import Sample
from mcengine.engine.rules import FixedWeights, LinearRule
from mcengine.engine.training import GivenSamples, Training

SWEEPS = 10
# A chain has settled if its last sweep moved the filled values by less, in standard deviations.
_SETTLED = 0.05


@dataclass(frozen=True)
class _Filler:
    """Starts each gap at `centre`, and then applies the regressions of a chain, if it has any."""

    centre: Array
    scale: Array | float = 1.0
    regressions: Array | None = None
    settled: bool = True


@dataclass
class ImputedRule(LinearRule):
    """bias + weightsᵀ(the filled row) + gap_weightsᵀ(1 at each gap)."""

    filler: _Filler
    weights: Array
    gap_weights: Array
    bias: float

    def coefficients(self, observed: Array) -> tuple[Array, Array]:
        filler, groups = self.filler, Groups.of(observed)
        patterns = observed[groups.first_rows]
        weights = patterns * self.weights
        biases = self.bias + self.weights @ filler.centre + ~patterns @ self.gap_weights
        if filler.regressions is not None:
            for part in slices(len(patterns), len(self.weights)):
                standard, offsets = pull_back(
                    filler.regressions, self.weights * filler.scale, patterns[part]
                )
                weights[part] = standard / filler.scale
                biases[part] += offsets
        biases -= weights @ filler.centre
        return weights.take(groups.group_of_row, axis=0), biases[groups.group_of_row]


class _Filled(Sample):
    """Rows that are filled as they are read, so a fit that copies them makes no second copy."""

    def __init__(self, rows: Sample, fill: Array) -> None:
        self.rows, self.fill = rows, fill
        self.observed, self.positive = np.ones(rows.x.shape, bool), rows.positive

    def take(self, rows: Array | slice) -> Sample:
        # Arithmetic is several times faster than `where` on a random mask. x is 0 at the gaps.
        part = self.rows.take(rows)
        x = (~part.observed).astype(float)
        x *= self.fill
        x += part.x
        return Sample(x, self.observed[rows], part.positive)

    @cached_property
    def x(self) -> Array:  # type: ignore[override]
        x = np.empty(self.observed.shape)
        for part in slices(len(x), len(self.fill)):
            x[part] = self.take(part).x
        return x


def fit_filled(fit: Fitter, training: Training, kind: str, mask: bool) -> list[LinearRule]:
    """With `mask`, the indicators of the gaps are further features."""
    data_sets, fillers, completed = training.rows, [], []
    filled = _chained(data_sets) if kind == "iterative" else (_fill(r, kind) for r in data_sets)
    for (filler, own), rows in zip(filled, data_sets, strict=True):
        fillers.append(filler)
        completed.append(completed_sample(own.x, rows, mask) if mask else own)
    fitted = fit(GivenSamples(completed, None, training.arbitrary_units))
    return [_rule(*each, mask) for each in zip(fitted, fillers, strict=True)]


def fit_complete_rows(fit: Fitter, training: Training) -> list[LinearRule]:
    """Where the complete rows lack a class, the rule is the majority of all rows."""
    kept = [rows.take(np.flatnonzero(rows.observed.all(axis=1))) for rows in training.rows]
    usable = [0 < rows.positive.sum() < len(rows.x) for rows in kept]
    # The others are fitted on all their rows, only to keep their place in the block.
    given = [
        own if ok else completed_sample(rows.x, rows, mask=False)
        for own, ok, rows in zip(kept, usable, training.rows, strict=True)
    ]
    rules = []
    fitted = fit(GivenSamples(given, training.truth, training.arbitrary_units))
    for each, ok, rows in zip(fitted, usable, training.rows, strict=True):
        rule = _rule(each, _Filler(_column_means(rows)), mask=False)
        if not ok:
            nothing, facts = np.zeros(rows.x.shape[1]), dict.fromkeys(rule.facts, 0.0)
            rule = FixedWeights(nothing, nothing, prior_log_odds(rows.positive), facts=facts)
            rule.gives_probability = each.gives_probability
        rule.facts["fallback_share"] = float(not ok)
        rules.append(rule)
    return rules


def _fill(rows: Sample, kind: str) -> tuple[_Filler, Sample]:
    fill = _column_means(rows) if kind == "mean" else np.zeros(rows.x.shape[1])
    return _Filler(fill), _Filled(rows, fill)


def _rule(fitted: LinearRule, filler: _Filler, mask: bool) -> LinearRule:
    d, chained = len(filler.centre), filler.regressions is not None
    complete = np.ones((1, 2 * d if mask else d), bool)
    (weights,), (bias,) = fitted.coefficients(complete)
    facts = {name: float(flag[0]) for name, flag in fitted.flags(complete).items()}
    if chained:
        facts["unconverged_share"] = facts.get("unconverged_share") or float(not filler.settled)
    rule: LinearRule
    if mask or chained:
        rule = ImputedRule(filler, weights[:d], weights[d:] if mask else np.zeros(d), float(bias))
    else:
        # A filled entry adds weights_j·fill_j, so the rule is centred on the fill.
        rule = FixedWeights(weights, filler.centre, float(bias + weights @ filler.centre))
    rule.gives_probability, rule.facts = fitted.gives_probability, facts
    return rule


def completed_sample(filled: Array, rows: Sample, mask: bool) -> Sample:
    x = np.hstack([filled, ~rows.observed]) if mask else filled
    return Sample(x, np.ones(x.shape, bool), rows.positive)


def _column_means(rows: Sample) -> Array:
    return ratio(np.einsum("ij->j", rows.x), np.einsum("ij->j", rows.observed, dtype=np.int32))


def _chained(data_sets: Sequence[Sample]) -> Iterator[tuple[_Filler, Sample]]:
    """The data sets have one shape."""
    n, d = data_sets[0].x.shape
    widths = np.array([padded_width(rows.observed) for rows in data_sets])
    done: dict[int, tuple[_Filler, Sample]] = {}
    for width in np.unique(widths):
        alike = np.flatnonzero(widths == width)
        for part in slices(len(alike), (n + SWEEPS * d) * d, 1 << 17):
            stack = _chain_stack([data_sets[index] for index in alike[part]])
            done.update(zip(alike[part].tolist(), stack, strict=True))
    return map(done.pop, range(len(data_sets)))


def _chain_stack(batch: Sequence[Sample]) -> Iterator[tuple[_Filler, Sample]]:
    units = [Units.of(rows.x, rows.observed) for rows in batch]
    start = [own.standardise(r.x, r.observed) for own, r in zip(units, batch, strict=True)]
    chains = run_chains(np.array(start), np.array([rows.observed for rows in batch]), SWEEPS)
    for index, (own, rows) in enumerate(zip(units, batch, strict=True)):
        settled = bool(chains.last_change[index] < _SETTLED)
        filler = _Filler(own.centre, own.scale, chains.regressions[index], settled)
        x = own.fill(rows.x, rows.observed, chains.filled[index])
        yield filler, completed_sample(x, rows, mask=False)
