"""What the report shows of a table. It is worked out once, and stored with the table's copy."""

from dataclasses import asdict
from typing import Any

import numpy as np

from mcengine.datasets.encoding import Column
from mcengine.datasets.parsing import Parsed
from mcengine.engine.arrays import Array
from mcengine.engine.models.base import Listing, ModelSummary
from mcengine.engine.patterns import pattern_keys
from mcengine.messages import plural, shown

_MOST_COLUMNS = 100
_MOST_PATTERNS = 10
_MOST_NAMES = 8


def _share(part: float, whole: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < part < 0.0005 * whole:
        return "<0.1%"
    return ">99.9%" if 0.9995 * whole <= part < whole else f"{part / whole:.1%}"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(name[:60] for name in names[:_MOST_NAMES]) + more


def _encoding(column: Column) -> str:
    levels = list(column.levels)
    if len(levels) < 2:
        return f"always {_some(levels)}" if levels else "numbers"
    return f"{_some(levels[1:])} against {_some(levels[:1])}"


def _classes(name: str, table: Parsed, gaps: Array, positive: Array) -> Listing:
    rows = []
    for label, level, members in zip(
        ("−1", "1"), table.classes, (~positive, positive), strict=True
    ):
        count = int(members.sum())
        missing = _share(gaps[members].sum(), count * gaps.shape[1])
        rows.append([level, label, f"{count:,}", _share(count, len(gaps)), missing])
    size = (
        f"The table has {plural(len(gaps), 'row')} and, beside the target, "
        f"{plural(gaps.shape[1], 'column')}, which give d = "
        f"{sum(each.width for each in table.columns):,}. Of its entries, "
        f"{_share(gaps.sum(), gaps.size)} are gaps, and "
        f"{_share(gaps.any(axis=1).sum(), len(gaps))} of its rows have one. η adds to these gaps."
    )
    heads = ["class", "label", "rows", "share", "gaps"]
    return Listing(f"The classes of {name}", heads, rows, 2, size)


def _columns(name: str, table: Parsed, gaps: Array, positive: Array) -> Listing:
    groups = [gaps, gaps[~positive], gaps[positive]]
    counts = [each.sum(axis=0) for each in groups]
    rows = [
        [
            column.name,
            _encoding(column),
            str(column.width),
            *(_share(count[j], len(group)) for count, group in zip(counts, groups, strict=True)),
        ]
        for j, column in enumerate(table.columns[:_MOST_COLUMNS])
    ]
    heads = ["column", "read as", "features", "gaps", *(f"gaps in {c}" for c in table.classes)]
    return Listing(f"The columns of {name}", heads, rows, len(table.columns))


def _patterns(name: str, table: Parsed, gaps: Array) -> Listing:
    _, first, counts = np.unique(pattern_keys(gaps), return_index=True, return_counts=True)
    rows = [
        [
            _some([table.columns[j].name for j in np.flatnonzero(gaps[first[k]])]) or "(none)",
            f"{counts[k]:,}",
            _share(counts[k], len(gaps)),
        ]
        for k in np.lexsort((first, -counts))[:_MOST_PATTERNS]
    ]
    heads = ["columns with a gap", "rows", "share"]
    return Listing(f"The patterns of gaps in {name}", heads, rows, len(counts))


def in_one_line(table: Parsed) -> str:
    rows, columns = len(table.values), len(table.columns)
    gaps = _share(int(np.isnan(table.values).sum()), rows * columns)
    return (
        f"Read {plural(rows, 'row')}, and {plural(columns, 'column')} beside the target, with "
        f"{gaps} gaps. Class 1 is {shown(table.classes[1])}, in "
        f"{_share(table.values[:, -1].sum(), rows)} of the rows."
    )


def summarise(name: str, table: Parsed) -> dict[str, Any]:
    """In a form that JSON holds."""
    gaps, positive = np.isnan(table.values[:, :-1]), table.values[:, -1] == 1
    listings = [
        _classes(name, table, gaps, positive),
        _columns(name, table, gaps, positive),
        _patterns(name, table, gaps),
    ]
    return asdict(ModelSummary([f"{name}: {each}" for each in table.notices], listings))
