"""The methods paragraph, written from the grid and the manifest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.engine.cell import DEFAULTS, KEYS
from mcengine.engine.component import Component
from mcengine.grid.experiment import Experiment
from mcengine.messages import plural
from mcengine.reports.analysis.findings import EXACT, PATTERNS, TEST_SET
from mcengine.reports.analysis.summary import Summary
from mcengine.reports.view.dimensions import Dimension
from mcengine.reports.view.wording import listed, shown_name, symbol, value_text
from mcengine.store.provenance import Run


def values_of(experiment: Experiment, key: str) -> list[Any]:
    cells = experiment.cells
    return Dimension(cells.values[key], cells.codes[key]).taken()


def _described(experiments: Sequence[Experiment], kind: str) -> str:
    """Each description once, with the labels that it stands for."""
    labels: dict[str, list[str]] = {}
    for experiment in experiments:
        for each in experiment.components:
            if each.kind == kind and each.stored_name:
                labels.setdefault(each.in_words, []).append(_both_names(experiment, each))
    return listed(f"{words} [{listed(each)}]" for words, each in labels.items())


def _adds_gaps(experiment: Experiment) -> bool:
    """A built-in mechanism hides nothing at η = 0, which is usual for a table."""
    own = any(each.user_code for each in experiment.components if each.kind == "mechanism")
    return own or values_of(experiment, "eta") != [0] or bool(experiment.cells.shifted.any())


def _both_names(experiment: Experiment, component: Component) -> str:
    """This is where a reader finds which stored name a label stands for."""
    if (component.kind, component.stored_name) in experiment.given_labels:
        return f"{shown_name(experiment, component)}: {component.stored_name}"
    return component.stored_name


def settings_line(experiment: Experiment) -> str:
    """The keys that differ from their defaults."""
    parts, has_own_support = [], any("s" in each.axes for each in experiment.cells.products)
    for key in KEYS:
        values = [value for value in values_of(experiment, key) if value is not None]
        if values and values != [DEFAULTS.get(key)] and (key != "s" or has_own_support):
            if key in ("model", "mechanism"):
                values = list(filter(None, experiment.cells.components(key)))
            texts = [value_text(experiment, v) for v in values[:6] + values[6:][-1:]]
            if len(values) == 1:
                parts.append(f"{symbol(key)}\xa0=\xa0{texts[0]}")
            elif len(values) <= 7:
                # Thousands are set off by a thin space, since commas part the values here.
                joined = ", ".join(text.replace(",", "\u202f") for text in texts)
                parts.append(f"{symbol(key)}\xa0∈\xa0{{{joined}}}")
            else:
                parts.append(f"{len(values):,} values of {symbol(key)}, {texts[0]} to {texts[-1]}")
    return "; ".join(parts)


def _ways(evaluators: Sequence[tuple[Experiment, Array]]) -> str:
    """How one quantity was computed, from each experiment's evaluators of it."""

    def counts(key: str, evaluator: int) -> str:
        using = (experiment for experiment, used in evaluators if np.any(used == evaluator))
        return listed(f"{count:,}" for each in using for count in values_of(each, key) if count)

    ways = ["exactly"] if any(np.any(used == EXACT) for _, used in evaluators) else []
    if masks := counts("patterns", PATTERNS):
        ways.append(f"as an average over {masks} random masks per repetition")
    if rows := counts("n_test", TEST_SET):
        ways.append(f"on a test set of {rows} rows per repetition")
    return ", or ".join(ways)


def methods_paragraph(summaries: Sequence[Summary], runs: Sequence[Run]) -> str:
    experiments = [summary.experiment for summary in summaries]

    models = _described(experiments, "model")
    gaps = _described(list(filter(_adds_gaps, experiments)), "mechanism")
    sentences = [f"Data were drawn from {models}{f', with {gaps}' if gaps else ''}."]
    if any(experiment.cells.shifted.any() for experiment in experiments):
        sentences.append("Where a cell names test gaps, its test rows had those instead.")
    if classifiers := _described(experiments, "method"):
        sentences.append(
            f"The classifiers were {classifiers}. "
            "All methods of a repetition were fitted to the same training set."
        )
    if ways := _ways([(each.experiment, each.evaluator) for each in summaries]):
        measures = {each.measure for each in experiments}
        sentences.append(f"{'Risks' if measures == {'risk'} else 'Values'} were computed {ways}.")
    if metrics := _described(experiments, "metric"):
        sentences.append(f"Beside its risk, each rule was measured by {metrics}.")
    by_way: dict[str, list[str]] = {}
    for name in dict.fromkeys(name for each in summaries for name in each.metric_evaluators):
        having = (each for each in summaries if name in each.metric_evaluators)
        if ways := _ways([(each.experiment, each.metric_evaluators[name]) for each in having]):
            by_way.setdefault(ways, []).append(name)
    sentences += [f"Values of {listed(names)} were computed {w}." for w, names in by_way.items()]
    fewest = min(int(summary.targets.repetitions.min()) for summary in summaries)
    most = max(int(summary.targets.repetitions.max()) for summary in summaries)
    count = plural(most, "repetition")
    seeds = listed(str(experiment.seed) for experiment in experiments)
    span = count if fewest == most else f"{fewest:,} to {count}"
    sentences.append(f"Each cell was set to {span}, with seed {seeds}.")
    if goals := listed(f"{100 * e.precision:g}%" for e in experiments if e.precision):
        sentences.append(
            "Where a precision was set, repetitions were doubled until the half-width of each "
            f"interval was within {goals} of its mean."
        )
    sentences.append(
        "Intervals are Student’s 95% intervals, extended towards the long tail by Hall’s "
        "correction for skewness. A claim is judged by the exact mean where a formula gives it. "
        "Elsewhere it is called violated only at a family-wise error rate of 5% over all checks "
        "(Bonferroni)."
    )
    if any(product.model.extent for each in experiments for product in each.products):
        sentences.append("On a real table, intervals include the chance in which rows it holds.")
    versions: dict[str, list[str]] = {}
    for run in runs:
        for name, version in (run["versions"] | run.get("libraries", {})).items():
            versions.setdefault(name, []).append(version)
    software = listed(f"{name} {'/'.join(dict.fromkeys(v))}" for name, v in versions.items())
    return " ".join([*sentences, f"Software: {software}."] if software else sentences)
