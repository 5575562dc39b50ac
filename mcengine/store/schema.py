"""The one schema of each stored table. Readers take it from the first part, so it never changes."""

import pyarrow as pa

from mcengine.engine.cell import KEYS
from mcengine.engine.folds import FOLD_COLUMNS
from mcengine.engine.metrics.columns import COLUMNS

FORMAT_VERSION = 3

_WHOLE = {"d", "s", "n", "patterns", "n_test", "seed", "repetition", "n_selected"}
_TEXT = {
    *("cell", "method", "metric", "version", "evaluated_by", "error", "traceback"),
    *("model", "measure", "signs", "covariance", "mechanism", "radii", "centers", "evaluation"),
}

METRICS = {measure: tuple(each.name for each in columns) for measure, columns in COLUMNS.items()}
EVALUATORS = ("exact", "patterns", "test_set")


def schema_of(*names: str) -> pa.Schema:
    def column_type(name: str) -> pa.DataType:
        if name == "coefficients":
            return pa.list_(pa.field("element", pa.float64()))
        return pa.int64() if name in _WHOLE else pa.string() if name in _TEXT else pa.float64()

    return pa.schema([(name, column_type(name)) for name in names])


# The columns that all rows of a block and method share, and those of each row.
SHARED = {
    "risk": schema_of("cell", "seed", "method", *KEYS, "version"),
    "separability": schema_of("cell", "seed", *KEYS, "version"),
    "metrics": schema_of("cell", "seed", "method", "metric", "version"),
    "folds": schema_of("cell", "seed", "method", "metric", "version"),
}
MEASURED = {
    "risk": schema_of("repetition", *METRICS["risk"], "evaluated_by", "risk_se"),
    "separability": schema_of("repetition", "separable", "evaluated_by"),
    "metrics": schema_of("repetition", "value", "evaluated_by"),
    "folds": schema_of("repetition", *FOLD_COLUMNS),
}
SCHEMAS = {
    "risk": schema_of(
        "cell", "seed", "method", "repetition", *KEYS, *MEASURED["risk"].names[1:], "version"
    ),
    "separability": schema_of(
        "cell", "seed", "repetition", *KEYS, "separable", "evaluated_by", "version"
    ),
    "metrics": schema_of(
        "cell", "seed", "method", "repetition", "metric", "value", "evaluated_by", "version"
    ),
    "folds": schema_of("cell", "seed", "method", "repetition", "metric", *FOLD_COLUMNS, "version"),
    "failures": schema_of("cell", "seed", "method", "repetition", "error", "traceback", "version"),
}
