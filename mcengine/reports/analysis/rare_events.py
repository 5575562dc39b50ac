"""Where a sample of masks or test rows may have missed the rare ones that carry a risk.

The spread between repetitions cannot show that, since they all miss them alike.
"""

from collections.abc import Callable

import numpy as np

from mcengine.engine.arrays import SMALLEST_RISK, Array
from mcengine.engine.mechanisms.base import Mechanism
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.findings import EXACT, PATTERNS, TEST_SET
from mcengine.reports.analysis.intervals import Estimate

_WIDEST_SPREAD = 3.0
_WIDEST_WEIGHTED_SPREAD = 2.3
_FEWEST_EVENTS = 10


def implied_spread(risk: Array, coordinates: Array, eta: Array) -> Array:
    """log(E e²/(E e)²), if each further gap multiplies the error e by one factor, up to ½.

    For a log-normal error this is `mask_spread`. Unlike that, it knows of masks never drawn.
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


def _unmet_share(experiment: Experiment, masks: Array) -> Array:
    """The chance that a feature with a rate of its own does what it hardly did in these masks."""
    share, start = np.zeros(masks.shape), 0
    for product, size in zip(experiment.cells.products, experiment.cells.sizes, strict=True):
        cells, mechanism = slice(start, start := start + size), product.tested_mechanism
        if mechanism and (rates := np.array(mechanism.own_rates)).size:
            rare = np.sort(np.minimum(rates, 1 - rates))
            count = rare.searchsorted(_FEWEST_EVENTS / np.maximum(masks[cells], 1))
            share[cells] = np.append(0, rare.cumsum())[count]
    return share


def _rare_masks(
    experiment: Experiment, estimates: dict[str, Estimate], sampled: Array
) -> tuple[Array, Array]:
    """For the rule's risk, and for the Bayes risk."""
    cells = experiment.cells
    d, s, patterns = (cells.numbers(key)[:, None] for key in ("d", "s", "patterns"))
    eta = cells.calibrated_eta[:, None]
    coordinates = np.where(np.isnan(s), d, s)

    def where(test: Callable[[Mechanism], bool]) -> Array:
        met = cells.by_product(lambda each: bool((m := each.tested_mechanism) and test(m)))
        return met[:, None]

    independent, looks_at_x = (
        where(lambda each: each.independent),
        where(lambda each: not each.blind),
    )
    integrated = cells.by_product(lambda each: each.corner().scoring == "integrate")[:, None]
    uneven = where(lambda each: each.featurewise)
    # Tilted masks go looking for the rare ones, and their spread tells how well that went.
    tilted = integrated & (independent | uneven)
    count_varies = (independent | uneven | looks_at_x | (coordinates < d)) & ~tilted
    widest = np.where(tilted | looks_at_x, _WIDEST_WEIGHTED_SPREAD, _WIDEST_SPREAD)
    wide = estimates["mask_spread"].mean > widest

    unmet = _unmet_share(experiment, estimates["risk"].count * patterns) * ~tilted

    def missed(metric: str) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = implied_spread(estimates[metric].mean, coordinates, eta)
        found: Array = sampled & (wide | (count_varies & (spread > _WIDEST_SPREAD)))
        # On the masks that were not met, the error may be as large as ½.
        return np.asarray(found | (sampled & (unmet / 2 > estimates[metric].se)))

    gaps = estimates["risk"].count * patterns * coordinates * np.minimum(eta, 1 - eta)
    of_bayes = missed("bayes_risk") | (sampled & count_varies & (gaps < _FEWEST_EVENTS))
    # There the Bayes risk is a sum, whatever the rule needs.
    built_in = cells.by_product(lambda each: not each.corner().user_code)
    of_bayes &= ~((cells.equals("covariance", "identity") & built_in)[:, None] & ~np.isnan(s))
    # There it is an integral wherever the repetitions agree on it.
    integral = integrated & (independent | where(lambda each: each.entrywise))
    of_bayes &= ~(integral & (estimates["bayes_risk"].se == 0))
    optimal = np.array([method.optimal for method in experiment.methods])
    return np.where(optimal, of_bayes, missed("risk")), of_bayes
