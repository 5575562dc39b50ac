"""How keys, metrics and numbers are written for a reader."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from mcengine.engine.component import Component
from mcengine.engine.metrics.base import Quantity
from mcengine.grid.experiment import Experiment
from mcengine.usercode.plugins.functions import OPTION_PREFIXES

SYMBOLS = {
    "eta": "η",
    "snr": "λ",
    "separation": "Δ",
    "sigma": "σ",
    "beta": "β",
    "norm": "p",
    "test_eta": "test η",
    "test_mechanism": "test mechanism",
    "test_strength": "test strength",
}
AXIS_TITLES = {
    "d": "dimension d",
    "n": "training rows n",
    "s": "signal coordinates s",
    "eta": "missing share η",
    "test_eta": "missing share η of the test rows",
    "snr": "signal-to-noise ratio λ",
    "separation": "separation Δ",
    "norm": "norm p",
}


def listed(items: Iterable[str], most: int | None = None) -> str:
    """`a, b and c`, each once."""
    words = list(dict.fromkeys(items))
    if most and len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def metric_title(quantity: Quantity) -> str:
    """For the start of a sentence. A user's name for it stays as it is."""
    text = quantity.heading
    return text if quantity.user_code else text[0].upper() + text[1:]


def axis_title(key: str) -> str:
    return AXIS_TITLES.get(key, symbol(key))


def heading(experiment: Experiment, metric: str) -> str:
    return experiment.quantities[metric].heading


@lru_cache(maxsize=1)
def _by_title(experiment: Experiment) -> dict[tuple[str, str], list[Component]]:
    found: dict[tuple[str, str], list[Component]] = {}
    for each in experiment.components:
        found.setdefault((each.kind, each.title), []).append(each)
    return found


def shown_name(experiment: Experiment, component: Component, without: Collection[str] = ()) -> str:
    """The grid's `label`, or else its title, with a hash only if another has that title too."""
    labels, kind = experiment.given_labels, component.kind
    if given := labels.get((kind, component.stored_name)):
        text, clash = given.of(component, without), False
    else:
        telling = experiment.shown_settings.get((kind, component.name), ())
        hidden = [*without, *component.unused_options()]
        text = component.title_without(hidden, telling) if component.stored_name else ""
        clash = any(
            each != component
            and (kind, each.stored_name) not in labels
            and each.title_without((), telling) == component.title_without((), telling)
            for each in _by_title(experiment).get((kind, component.title), ())
        )
    for stored, name in experiment.file_names.items():
        text = text.replace(stored, name)
    return text + component.stored_name.removeprefix(component.title) if clash else text


def method_names(experiment: Experiment) -> list[str]:
    return [shown_name(experiment, method) for method in experiment.methods]


def symbol(key: str) -> str:
    option = key.partition("_")[2] if key.startswith(OPTION_PREFIXES) else key
    return SYMBOLS.get(key, option)


def number(value: float, digits: int = 3) -> str:
    if np.isnan(value):
        return "–"
    text = f"{value:#.{digits}g}".rstrip(".") if value else "0"
    if 10**digits <= abs(value) < 1e9:
        text = f"{value:,.0f}"
    return text.replace("e-0", "e-").replace("-", "−")


def with_interval(
    value: float, low: float, high: float, digits: int = 3, if_equal: str = "exact"
) -> tuple[str, str]:
    """Both to the digits that tell the ends apart, so that the value is seen to lie between."""
    if low == high or np.isnan(low):
        return number(value, digits), if_equal if low == high else "–"
    while digits < 7 and number(low, digits - 1) == number(high, digits - 1):
        digits += 1
    return number(value, digits), f"{number(low, digits)} to {number(high, digits)}"


def value_text(experiment: Experiment, value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, Component):
        return shown_name(experiment, value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return experiment.file_names.get(value, value)
    if isinstance(value, tuple):
        return (
            "("
            + ", ".join(value_text(experiment, x) for x in value[:6])
            + (", …)" if len(value) > 6 else ")")
        )
    return f"{value:,}" if isinstance(value, int) else f"{value:.10g}".replace("-", "−")


def setting(experiment: Experiment, key: str, value: Any) -> str:
    """`η = 0.3`. A name that speaks for itself stands alone."""
    text = value_text(experiment, value)
    alone = key in ("method", "model", "mechanism", "covariance") and value is not None
    return text if alone else f"{symbol(key)} = {text}"


def fixed_settings(
    experiment: Experiment, taken: Mapping[str, list[Any]], placed: Collection[str], of_model: bool
) -> str:
    """The keys that vary in the experiment, but have one value among those `taken`."""
    alone = {key: [each for each in values if each is not None] for key, values in taken.items()}
    keys = [
        key for key in alone if len(alone[key]) == 1 and key not in placed and alone[key] != [""]
    ]
    keys.sort(key=lambda key: key != "method")
    shown = (key for key in keys if not (key == "method" and of_model))
    return ", ".join(setting(experiment, key, alone[key][0]) for key in shown)


def describe_cell(experiment: Experiment, index: int, keys: Iterable[str] | None = None) -> str:
    cell = experiment.cells[index]
    chosen = experiment.cells.axes or ["d", "n", "eta"] if keys is None else keys
    values = {key: getattr(cell, key) for key in chosen}
    if cell.test and values.pop("evaluation", None):
        values["evaluation"] = None if cell.scoring == "auto" else cell.scoring
        values |= {f"test_{key}": value for key, value in cell.test.changes.items()}
    return ", ".join(setting(experiment, k, v) for k, v in values.items() if v is not None)
