"""The answers of a study's searches, one to a row."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from mcengine.engine.component import option_text
from mcengine.grid.answers import Answer
from mcengine.reports.view.dimensions import is_number


def _key_column(values: list[Any]) -> pa.Array:
    if all(each is None or is_number(each) for each in values):
        return pa.array(values, None if any(map(is_number, values)) else pa.float64())
    return pa.array(v if v is None or isinstance(v, str) else option_text(v) for v in values)


def answer_table(answers: Sequence[Answer]) -> pa.Table:
    def fields(kind: pa.DataType, *names: str) -> dict[str, pa.Array]:
        columns = {name: [getattr(each, name) for each in answers] for name in names}
        return {name: pa.array(each, kind, from_pandas=True) for name, each in columns.items()}

    keys = dict.fromkeys(key for each in answers for key in each.keys)
    return pa.table(
        fields(pa.string(), "experiment", "method")
        | {key: _key_column([each.keys.get(key) for each in answers]) for key in keys}
        | fields(pa.float64(), "value", "low", "high")
        | fields(pa.string(), "verdict", "sentence")
    )
