"""The keys of a grid, the values that each one takes, and hints for keys and lines as mistyped."""

import itertools
import math
import re
from collections.abc import Mapping
from typing import Any

from mcengine.engine.covariances import COVARIANCES
from mcengine.engine.metrics.columns import COLUMNS
from mcengine.engine.risk.evaluators import EVALUATIONS
from mcengine.errors import BadValue
from mcengine.grid.entries.values import ALIASES as ALIASES
from mcengine.grid.entries.values import Axis, Choice, Derivable, Number
from mcengine.grid.expressions import SYMBOLS
from mcengine.messages import nearest

MOST_FEATURES = 100_000
MOST_ROWS = 10**9
# Of each kind of component in an experiment, counting each combination of options.
MOST_VARIANTS = 200

_STRENGTH = Derivable(0, 1e4)
COEFFICIENT = Number(-1e4, 1e4)

AXES: dict[str, Number | Choice] = {
    "d": Derivable(1, MOST_FEATURES, whole=True),
    "s": Derivable(1, MOST_FEATURES, whole=True),
    "n": Derivable(1, 10**9, whole=True),
    "eta": Derivable(0, 1, hint="it is a share, so 30% is 0.3"),
    "snr": _STRENGTH,
    "separation": _STRENGTH,
    "sigma": Derivable(1e-6, 1e6),
    "prior": Derivable(1e-9, 1 - 1e-9, hint="both classes must be possible"),
    "offset": Derivable(-1e6, 1e6),
    "signs": Choice(("same", "alternating")),
    "covariance": Choice(tuple(COVARIANCES)),
    "correlation": Derivable(-0.999999, 0.999999, hint="the matrix must be positive definite"),
    "strength": Derivable(-100, 100),
    "norm": Derivable(1, 1e6, hint="below 1 there is no norm, and 1e6 stands for inf"),
    "radii": Choice(("independent", "equal")),
    "centers": Choice(("gaussian", "diagonal", "one_axis")),
    "beta": Derivable(COEFFICIENT.low, COEFFICIENT.high),
    "evaluation": Choice(tuple(EVALUATIONS)),
    "patterns": Derivable(2, 10**7, whole=True),
    "n_test": Derivable(2, 10**9, whole=True),
}

# One value for the whole experiment.
SETTINGS: dict[str, Number | Choice] = {
    "seed": Number(0, 2**53 - 1, whole=True),
    "repetitions": Number(1, MOST_ROWS, whole=True),
    "measure": Choice(tuple(COLUMNS)),
    "precision": Number(1e-6, 1, hint="it is a share of the mean, so 2% is 0.02"),
    "max_repetitions": Number(1, MOST_ROWS, whole=True),
}

OTHER_KEYS = (
    "name",
    "plugins",
    "model",
    "mechanism",
    "methods",
    "metrics",
    "coefficients",
    "test",
    "plot",
    "find",
)
KNOWN_KEYS = (*AXES, *SETTINGS, *OTHER_KEYS, "title", *ALIASES)


# Below this likeness a word is no slip of the finger, and a guess could change the study.
_LIKENESS = 0.8
# Keys that people expect, and where those things are set.
_EXPECTED = (
    (r"test_?(n|size|rows)|n_?test.*", "the number of test rows is n_test"),
    (r"train_?(n|size|rows)|n_?(train|samples?|obs).*", "the number of training rows is n"),
    (
        r"test_.*|.*_test",
        'other gaps at test time are set by test = { eta = 0.5, mechanism = "mnar" }',
    ),
    (r"train_.*|.*_train", "eta and mechanism set the gaps in training, and test = { … } others"),
    (
        r"(class_)?means?|mu|μ",
        "separation or snr sets how far apart the class means are. For means of your own, "
        "write a model in a plugin",
    ),
    (r"var(iances?)?|sigma_?(2|sq.*)", "sigma is the standard deviation, not the variance"),
    (r"cov|Σ", "the covariance matrix is set by covariance"),
    (r"rho|ρ|corr?", "the correlation between features is set by correlation"),
    (r"reps?|n_?(reps?|runs|sims?)|runs", "the number of data sets is repetitions"),
    (r"p|dim(ensions?)?|(n_)?features", "the number of features is d"),
)
_SYNTAX_HINTS = (
    (r"=\s*-?\d+,\d", "write decimals with a point, as in 0.3, and thousands as 10_000"),
    (r"[“”‘’\xa0−–]", "retype the line with straight quotes, plain spaces and a hyphen for minus"),
    (r"[=\[,]\s*-?\.\d", "write a digit before the point, as in 0.3"),
    (r"\"[^\"]*\\", "write paths with / or in single quotes"),
    (r"[=\[,]\s*(True|False|TRUE|FALSE)\s*($|[,\]}#])", "write true and false in small letters"),
    (r"[=\[,]\s*-?[\w.]+\s*[\^*/]", 'put arithmetic in quotes, as in n = "10 * d"'),
    (r"[=\[,]\s*(?!true|false|nan|inf|None)[A-Za-z_][\w./-]*\s*($|[,\]}#])", "put text in quotes"),
)


def combinations(axes: Mapping[str, Axis]) -> list[dict[str, Any]]:
    """Of the options of one entry."""
    if math.prod(axis.size for axis in axes.values()) > MOST_VARIANTS:
        raise BadValue(f"has more than {MOST_VARIANTS} combinations of options, the limit")
    chosen = itertools.product(*(axis.values for axis in axes.values()))
    return [dict(zip(axes, each, strict=True)) for each in chosen]


def usual_key(typed: str) -> str:
    """`N` is n, and `"η"` is eta."""
    return SYMBOLS.get(typed.strip()) or typed.strip().lower()


def key_hint(typed: str) -> str:
    for pattern, hint in _EXPECTED:
        if re.fullmatch(pattern, typed) or re.fullmatch(pattern, typed.lower()):
            return hint
    return nearest(typed, KNOWN_KEYS, _LIKENESS)


def syntax_hint(line: str) -> str:
    usual = 'a line is key = value, with text in "quotes" and lists in brackets: [1, 3]'
    return next((hint for pattern, hint in _SYNTAX_HINTS if re.search(pattern, line)), usual)
