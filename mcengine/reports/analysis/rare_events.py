"""Where a sample of masks or test rows may have missed the rare ones that carry a risk.

The spread between repetitions cannot show that, since they all miss them alike.
"""

from collections.abc import Callable

import numpy as np

from mcengine.engine.arrays import SMALLEST_RISK, Array
from mcengine.engine.mechanisms.base import Mechanism
from mcengine.engine.problem import masks_in_pool
from mcengine.engine.risk.prediction import has_exact_bayes_risk
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.findings import EXACT, PATTERNS, TEST_SET
from mcengine.reports.analysis.intervals import Estimate

_WIDEST_SPREAD = 2.3
_WIDEST_IMPLIED = 3.0
_FEWEST_EVENTS = 10


def implied_spread(risk: Array, coordinates: Array, eta: Array) -> Array:
    """log(E e²/(E e)²), if each further gap multiplies the error e by one factor, up to ½.

    Unlike `mask_spread`, it knows of masks never drawn.
    """
    step = -np.log(np.clip(2 * risk, SMALLEST_RISK, 1)) / (coordinates * (1 - eta))
    once, twice = (np.logaddexp(np.log1p(-eta), np.log(eta) + k * step) for k in (1, 2))
    spread: Array = coordinates * (twice - 2 * once)
    return spread


def doubts(
    experiment: Experiment,
    estimates: dict[str, Estimate],
    evaluator: Array,
    of_metrics: dict[str, Array],
) -> dict[str, Array]:
    """By metric, the (cell, method) whose interval is not to be trusted.

    A further metric has an evaluator of its own: it may need a test set where the risk is exact.
    """
    all_exact = not any((each > EXACT).any() for each in (evaluator, *of_metrics.values()))
    if experiment.measure != "risk" or all_exact:
        return {}
    of_rule = of_bayes = np.zeros(evaluator.shape, bool)
    if (sampled := evaluator == PATTERNS).any():
        of_rule, of_bayes = _rare_masks(experiment, estimates, sampled)
    rows = np.where(evaluator == TEST_SET, experiment.cells.numbers("n_test")[:, None], 0)
    found = {"probability_mse": of_rule}
    of_rule = of_rule | _rare_errors(estimates["risk"], rows)
    if "bayes_risk" in estimates:
        of_bayes = of_bayes | _rare_errors(estimates["bayes_risk"], rows)
    few_errors = _rare_errors(estimates["risk"], experiment.cells.numbers("n_test")[:, None])
    found |= dict.fromkeys(("risk", "excess_risk"), of_rule)
    for name, own in of_metrics.items():
        found[name] = (of_rule & (own > EXACT)) | (few_errors & (own == TEST_SET))
    return found | dict.fromkeys(("bayes_risk", "approx_error"), of_bayes)


def _rare_errors(risk: Estimate, test_rows: Array) -> Array:
    """A risk of exactly 0 needs no flag: its interval allows for errors that were not seen."""
    errors = risk.mean * risk.count * test_rows
    rare: Array = (errors > 0) & (errors < _FEWEST_EVENTS)
    return rare


def _rare_masks(
    experiment: Experiment, estimates: dict[str, Estimate], sampled: Array
) -> tuple[Array, Array]:
    """For the rule's risk, and for the Bayes risk.

    Under a known blind law the sample goes looking for rare masks, and its spread tells how well
    that went. A pool misses what is rarer than one in its size, and other laws are not tilted.
    """
    cells, count = experiment.cells, estimates["risk"].count
    d, s, patterns = (cells.numbers(key)[:, None] for key in ("d", "s", "patterns"))
    eta, coordinates = cells.calibrated_eta[:, None], np.where(np.isnan(s), d, s)

    def where(test: Callable[[Mechanism], bool]) -> Array:
        met = cells.by_product(lambda each: bool((m := each.tested_mechanism) and test(m)))
        return met[:, None]

    looks_at_x, pooled = where(lambda each: not each.blind), where(lambda each: each.user_code)
    wide = estimates["mask_spread"].mean > _WIDEST_SPREAD

    def missed(metric: str) -> Array:
        risk = estimates[metric]
        with np.errstate(divide="ignore", invalid="ignore"):
            found = wide | (
                looks_at_x & (implied_spread(risk.mean, coordinates, eta) > _WIDEST_IMPLIED)
            )
            if pooled.any():
                # On a mask that no pool has met, the error may be as large as ½.
                unmet = 1 / (count * masks_in_pool(d, np.nan_to_num(risk.mean)))
                found |= pooled & (unmet / 2 > np.maximum(risk.se, risk.mean / 1000))
        return np.asarray(sampled & found)

    gaps = count * patterns * coordinates * np.minimum(eta, 1 - eta)
    of_bayes = missed("bayes_risk") | (sampled & looks_at_x & (gaps < _FEWEST_EVENTS))
    for index in np.flatnonzero(of_bayes.any(axis=1)).tolist():
        if has_exact_bayes_risk(cell := cells[index]):
            # Unless its integral declined, which shows as noise.
            of_bayes[index] &= (estimates["bayes_risk"].se[index] > 0) & (not cell.model.random)
    optimal = np.array([method.optimal for method in experiment.methods])
    return np.where(optimal, of_bayes, missed("risk")), of_bayes
