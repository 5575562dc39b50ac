"""A stored table at one moment: which rows it has, and where they are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.store.parts import Part, damage


def find(haystack: Array, needles: Array) -> Array:
    """The position of each needle in a sorted array, or −1."""
    if not len(haystack):
        return np.full(len(needles), -1)
    nearest = np.minimum(np.searchsorted(haystack, needles), len(haystack) - 1)
    return np.where(haystack[nearest] == needles, nearest, -1)


@dataclass(frozen=True)
class Coverage:
    """The stored repetitions [start, stop) of one seed and method, by cell and then by start."""

    cells: Array
    starts: Array
    stops: Array
    parts: Array

    def count_below(self, ids: Array, targets: Array) -> Array:
        """For each cell, how many of its first `targets` repetitions are stored."""
        order = np.argsort(ids)
        position = find(ids[order], self.cells)
        known = position >= 0
        cell = order[position[known]]
        lengths = np.minimum(self.stops[known], targets[cell]) - self.starts[known]
        return np.bincount(cell, np.maximum(lengths, 0), len(ids)).astype(np.int64)

    def of_cell(self, cell: np.uint64) -> tuple[Array, Array]:
        rows = slice(self.cells.searchsorted(cell), self.cells.searchsorted(cell, "right"))
        return self.starts[rows], self.stops[rows]


_NOTHING = Coverage(np.zeros(0, np.uint64), *(np.zeros(0, np.int64),) * 3)


class StoredTable:
    """The sound parts of a folder. `faults` says what is wrong with each other file."""

    def __init__(self, folder: Path, known: Sequence[Part] = ()) -> None:
        self.parts: list[Part] = []
        self.faults: dict[Path, str] = {}
        checked = {part.path: part for part in known}
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            if path in checked:
                self.parts.append(checked[path])
            elif path.name.startswith(".") and path.suffix != ".parquet":
                continue  # a file browser's litter, which no reader picks up
            elif reason := damage(path):
                self.faults[path] = reason
            else:
                self.parts.append(Part(path))
        while repeats := self._repeating_parts():
            for part in repeats:
                self.faults[part.path] = "repeats rows of another part"
                self.parts.remove(part)
            del self._coverage

    def _repeating_parts(self) -> set[Part]:
        repeats = set()
        for each in self._coverage.values():
            overlap = (each.cells[1:] == each.cells[:-1]) & (each.starts[1:] < each.stops[:-1])
            repeats.update(np.maximum(each.parts[1:], each.parts[:-1])[overlap].tolist())
        return {self.parts[number] for number in repeats}

    @cached_property
    def _coverage(self) -> dict[tuple[int, str], Coverage]:
        pieces = defaultdict(list)
        for number, part in enumerate(self.parts):
            runs = part.runs
            for code in np.unique(runs.codes):
                rows = runs.codes == code
                starts = runs.starts[rows]
                stops, source = starts + runs.lengths[rows], np.full(len(starts), number)
                pieces[runs.series[code]].append((runs.cells[rows], starts, stops, source))
        coverage = {}
        for series, found in pieces.items():
            columns = [np.concatenate(column) for column in zip(*found, strict=True)]
            order = np.lexsort((columns[1], columns[0]))
            coverage[series] = Coverage(*(column[order] for column in columns))
        return coverage

    def coverage(self, seed: int, label: str) -> Coverage:
        return self._coverage.get((seed, label), _NOTHING)

    @property
    def row_count(self) -> int:
        return sum(int(part.runs.lengths.sum()) for part in self.parts)

    def locate(
        self, seed: int, ids: Array, labels: Sequence[str], targets: Array
    ) -> Iterator[tuple[Part, Array, Array, Array, Array]]:
        """For each part that has wanted rows: their positions, cells, methods and repetitions."""
        order = np.argsort(ids)
        ranked = ids[order]
        numbering = {(seed, label): number for number, label in enumerate(labels)}
        for part in self.parts:
            runs = part.runs
            method = np.array([numbering.get(each, -1) for each in runs.series], int)[runs.codes]
            position = find(ranked, runs.cells)
            cell = order[position]
            lengths = np.clip(targets[cell] - runs.starts, 0, runs.lengths)
            lengths *= (position >= 0) & (method >= 0)
            if total := int(lengths.sum()):
                run = np.repeat(np.arange(len(lengths)), lengths)
                step = np.arange(total) - (np.cumsum(lengths) - lengths)[run]
                rows = (np.cumsum(runs.lengths) - runs.lengths)[run] + step
                yield part, rows, cell[run], method[run], runs.starts[run] + step
