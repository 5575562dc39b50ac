"""The summary, the claims and the paired differences as tables, a bounded piece at a time."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from mcengine.engine.arrays import Array, slices
from mcengine.engine.cell import KEYS, cell_name
from mcengine.grid.experiment import Experiment
from mcengine.reports.analysis.findings import Finding
from mcengine.reports.analysis.option_columns import OptionColumns
from mcengine.reports.analysis.standings import contests
from mcengine.reports.analysis.summary import Difference, Summary
from mcengine.reports.analysis.verdicts import VERDICTS, Check
from mcengine.store.schema import schema_of

_ROWS_AT_ONCE = 1 << 15
_FORMULA_START = r"^(\s*[=+\-@])"


def _schema(**columns: pa.DataType) -> pa.Schema:
    cell = schema_of("cell", "seed", *KEYS)
    return pa.schema([("experiment", pa.string()), *cell, *columns.items()])


_TEXT, _REAL, _WHOLE = pa.string(), pa.float64(), pa.int64()
SUMMARY = _schema(
    method=_TEXT,
    metric=_TEXT,
    mean=_REAL,
    se=_REAL,
    low=_REAL,
    high=_REAL,
    repetitions=_WHOLE,
    failures=_WHOLE,
    heavy_tail=pa.bool_(),
    expected=_REAL,
)
CLAIMS = _schema(
    method=_TEXT,
    claim=_TEXT,
    value=_REAL,
    low=_REAL,
    high=_REAL,
    bound=_REAL,
    verdict=_TEXT,
    reason=_TEXT,
    expected=_REAL,
)
DIFFERENCES = _schema(
    first=_TEXT,
    second=_TEXT,
    metric=_TEXT,
    difference=_REAL,
    se=_REAL,
    low=_REAL,
    high=_REAL,
    pairs=_WHOLE,
    heavy_tail=pa.bool_(),
)
RANKING = _schema(
    method=_TEXT,
    metric=_TEXT,
    mean=_REAL,
    rank=_WHOLE,
    best=pa.bool_(),
    behind=_REAL,
    low=_REAL,
    high=_REAL,
    pairs=_WHOLE,
    heavy_tail=pa.bool_(),
)


def _cell_columns(experiment: Experiment, rows: Array) -> dict[str, Any]:
    cells = experiment.cells
    columns: dict[str, Any] = {"experiment": experiment.name, "seed": experiment.seed}
    columns["cell"] = pa.array([cell_name(number) for number in cells.ids[rows].tolist()], _TEXT)
    for key in KEYS:
        if key in cells.geometry:
            columns[key] = cells.geometry[key][rows]
        else:
            used, position = np.unique(cells.codes[key][rows], return_inverse=True)
            values = [cells.values[key][code] for code in used.tolist()]
            columns[key] = pa.array(values, SUMMARY.field(key).type).take(position)
    return columns


def _table(schema: pa.Schema, columns: dict[str, Any]) -> pa.Table:
    """A plain value fills its column, and NaN becomes null."""
    arrays = []
    for field in schema:
        column = columns[field.name]
        if isinstance(column, np.ndarray):
            column = pa.array(column, field.type, from_pandas=True)
        elif not isinstance(column, pa.Array):
            column = pa.repeat(pa.scalar(column, field.type), len(columns["cell"]))
        arrays.append(column)
    return pa.Table.from_arrays(arrays, schema=schema)


def summary_pieces(summary: Summary) -> Iterator[pa.Table]:
    """For a piece of the cells: by method, then by metric, then by cell."""
    experiment, metrics = summary.experiment, list(summary.findings | summary.metric_failures)
    sources = [
        (summary.finding(m), summary.failures_of(m), summary.expected_of(m)) for m in metrics
    ]
    labels = pa.array([label or None for label in experiment.stored_methods], _TEXT)
    # A cell with nothing but failures still gets a line for these.
    can_fail = np.array([each == metrics[0] or each in summary.metric_failures for each in metrics])
    for cells in slices(len(experiment.cells), len(metrics), _ROWS_AT_ONCE):
        shared = _cell_columns(experiment, np.arange(cells.start, cells.stop))
        size = len(shared["cell"]) * len(metrics)
        for methods in slices(len(labels), size, _ROWS_AT_ONCE):
            at = cells, methods
            by_metric = [
                _measures(finding[at], failures[at], expected[at])
                for finding, failures, expected in sources
            ]
            own = {
                name: np.stack([each[name].T for each in by_metric], axis=1)
                for name in by_metric[0]
            }
            kept = (own["repetitions"] > 0) | ((own["failures"] > 0) & can_fail[:, None])
            method, metric, cell = np.nonzero(kept)
            columns = {k: v if np.isscalar(v) else v.take(cell) for k, v in shared.items()}
            columns["method"] = labels.take(methods.start + method)
            columns["metric"] = pa.array(metrics, _TEXT).take(metric)
            yield _table(SUMMARY, columns | {name: each[kept] for name, each in own.items()})


def _measures(finding: Finding, failures: Array, expected: Array) -> dict[str, Array]:
    low, high = finding.interval()
    return {
        "mean": finding.mean,
        "se": finding.se,
        "low": low,
        "high": high,
        "repetitions": finding.estimate.count,
        "failures": failures,
        "heavy_tail": finding.heavy_tail,
        "expected": expected,
    }


def claim_pieces(check: Check) -> Iterator[pa.Table]:
    experiment, concerned, whole = check.summary.experiment, check.concerned, check.finding
    expected, verdicts = check.expected, pa.array([*VERDICTS, None], _TEXT)
    reasons = pa.array([reason or None for reason in check.reasons], _TEXT)
    for part in slices(len(concerned), 1, _ROWS_AT_ONCE):
        rows = concerned[part]
        low, high = whole[rows].interval()
        own = {
            "method": experiment.stored_methods[check.method] or None,
            "claim": check.claim.name,
            "value": whole.mean[rows],
            "low": low,
            "high": high,
            "bound": check.bound[rows],
            "expected": expected[rows],
            "verdict": verdicts.take(check.verdict[rows]),
            "reason": reasons.take(check.reason[rows]),
        }
        yield _table(CLAIMS, _cell_columns(experiment, rows) | own)


def difference_table(
    summary: Summary, pair: Sequence[int], metric: str, difference: Difference
) -> pa.Table:
    experiment, estimate = summary.experiment, difference.estimate
    low, high = estimate.interval(experiment.quantities[metric].limits_of_gap)
    own = {
        "first": experiment.stored_methods[pair[0]],
        "second": experiment.stored_methods[pair[1]],
        "metric": _metric_column(metric, difference.on_excess),
        "difference": estimate.mean,
        "se": estimate.se,
        "low": low,
        "high": high,
        "pairs": estimate.count,
        "heavy_tail": summary.heavy_tail_of(pair, metric, difference),
    }
    return _table(DIFFERENCES, _cell_columns(experiment, np.arange(len(low))) | own)


def _metric_column(metric: str, on_excess: Array) -> pa.Array:
    return pa.array([metric, "excess_risk"], _TEXT).take(on_excess.astype(np.int8))


def ranking_pieces(
    summary: Summary, metric: str | None, methods: Sequence[int], chosen: Array
) -> Iterator[pa.Table]:
    """For the chosen cells, each from its leader down."""
    experiment = summary.experiment
    labels = pa.array([experiment.stored_methods[index] for index in methods], _TEXT)
    for cells, on_excess, contest in contests(summary, metric, methods):
        wanted = np.isin(np.arange(cells.start, cells.stop), chosen)
        rows, columns = np.nonzero((contest.rank > 0) & wanted[:, None])
        order = np.lexsort([contest.rank[rows, columns], rows])
        place = rows, columns = rows[order], columns[order]
        own = {
            "method": labels.take(columns),
            "metric": _metric_column(metric or "risk", on_excess[rows]),
            "mean": contest.mean[place],
            "rank": contest.rank[place],
            "best": ~contest.beaten[place],
            "behind": contest.gap[place],
            "low": contest.low[place],
            "high": contest.high[place],
            "pairs": contest.pairs[place],
            "heavy_tail": contest.heavy_tail[place],
        }
        yield _table(RANKING, _cell_columns(experiment, cells.start + rows) | own)


def gather(schema: pa.Schema, pieces: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables([schema.empty_table(), *pieces])


def _batched(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    batch: list[pa.Table] = []
    for piece in pieces:
        batch.append(piece)
        if sum(map(len, batch)) >= _ROWS_AT_ONCE:
            yield pa.concat_tables(batch)
            batch = []
    if batch:
        yield pa.concat_tables(batch)


def write_claims(folder: Path, checks: Sequence[Check], options: OptionColumns) -> None:
    schema = options.added(CLAIMS.empty_table()).schema
    with (folder / "claims.parquet").open("wb") as sink, pq.ParquetWriter(sink, schema) as writer:
        for piece in _batched(piece for check in checks for piece in claim_pieces(check)):
            writer.write_table(options.added(piece))


def _for_spreadsheets(piece: pa.Table) -> pa.Table:
    columns = dict(zip(piece.column_names, piece.columns, strict=True))
    # A leading apostrophe keeps a name such as =A1 from running as a formula.
    for name in ("experiment", "method", *piece.column_names[len(SUMMARY) :]):
        if columns[name].type == _TEXT:
            columns[name] = pc.replace_substring_regex(columns[name], _FORMULA_START, r"'\1")
    vectors = columns["coefficients"].cast(pa.list_(_TEXT))
    columns["coefficients"] = pc.binary_join_element_wise(
        "[", pc.binary_join(vectors, " "), "]", ""
    )
    return pa.table(columns)


def write_summary(folder: Path, summaries: Sequence[Summary], options: OptionColumns) -> None:
    empty = options.added(SUMMARY.empty_table())
    with (
        (folder / "summary.parquet").open("wb") as sink,
        pq.ParquetWriter(sink, empty.schema) as parquet,
        (folder / "summary.csv").open("wb") as file,
    ):
        file.write("\ufeff".encode())  # by which Excel knows UTF-8
        with csv.CSVWriter(file, _for_spreadsheets(empty).schema) as text:
            pieces = _batched(p for summary in summaries for p in summary_pieces(summary))
            for piece in map(options.added, pieces):
                parquet.write_table(piece)
                text.write_table(_for_spreadsheets(piece))
