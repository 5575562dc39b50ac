"""One column of a table, turned into numbers in batches. What is doubtful is refused by name."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcengine.datasets.files import numbers_in
from mcengine.datasets.words import (
    USUAL_GAPS,
    is_date,
    is_formatted_number,
    level_of,
    may_be_gap,
    twins,
)
from mcengine.engine.arrays import Array
from mcengine.errors import BadValue
from mcengine.messages import shown

# More different texts than this are taken for ids or free text, unless they are declared.
MOST_LEVELS = 50
MOST_DECLARED_LEVELS = 1000
_LARGEST = 1e100
_FEWEST_IDS = 20
_NAME_OF_IDS = re.compile(r"(^|[\W_])(id|Id|ID)$|[a-z](Id|ID)$")


@dataclass
class Column:
    name: str
    # Texts and numbers that stand for a gap, beside the usual ones.
    marks: Collection[str | float]
    decimal: str
    # The grid says that it holds categories, or that it holds numbers.
    categorical: bool = False
    numeric: bool = False
    is_target: bool = False
    # The code of each category: first by appearance, and after `finish` in sorted order.
    levels: dict[str, int] = field(default_factory=dict)
    _has_numbers: bool = False

    def refusal(self, cause: str, *mends: str) -> BadValue:
        return BadValue(f"has the column {shown(self.name)}, {cause}: {', or '.join(mends)}")

    def _listed(self, option: str) -> str:
        return f"{option} = [{shown(self.name)}]"

    @property
    def _drop_or_declare(self) -> tuple[str, str]:
        return (
            f"leave it out with {self._listed('drop')}",
            f"encode it with {self._listed('categories')}",
        )

    def read(self, batch: pa.Array) -> Array:
        """Numbers, or the codes of categories, with NaN at the gaps."""
        numbers, words = self._split(batch)
        if (huge := np.abs(numbers) > _LARGEST).any():
            mend = f"if that is a gap, add missing = [{numbers[huge][0]}]"
            raise self.refusal(f"which holds {numbers[huge][0]}", "correct it", mend)
        is_number = ~np.isnan(numbers)
        if self.categorical:
            distinct, positions = np.unique(numbers[is_number], return_inverse=True)
            numbers[is_number] = self._codes(distinct.tolist())[positions]
        else:
            self._has_numbers |= bool(is_number.any())
        if words is not None and words.null_count < len(words):
            encoded = words.drop_null().dictionary_encode()
            codes = self._codes(encoded.dictionary.to_pylist())
            is_word = words.is_valid().to_numpy(zero_copy_only=False)
            numbers[is_word] = codes[encoded.indices.to_numpy()]
        if self.levels and not self.categorical and (self._has_numbers or self.numeric):
            raise self._stray(next(iter(self.levels)))
        return numbers

    def _is_marked(self, numbers: Array, stored_as: pa.DataType) -> Array:
        """The marks are rounded as the column was: in 32 bits, −99.9 is −99.90000153."""
        texts = pa.array([mark for mark in self.marks if isinstance(mark, str)], pa.string())
        typed = [mark for mark in self.marks if not isinstance(mark, str)]
        marks = pa.array([*typed, *numbers_in(texts, self.decimal)], pa.float64())
        if pa.types.is_floating(stored_as):
            marks = marks.cast(stored_as, safe=False)
        return np.isin(numbers, marks.to_numpy())

    def _split(self, batch: pa.Array) -> tuple[Array, pa.Array | None]:
        """Its numbers, and its other texts. Each is NaN or null elsewhere."""
        kind = batch.type.value_type if pa.types.is_dictionary(batch.type) else batch.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            numbers = batch.cast(kind).cast(pa.float64(), safe=False)
            numbers = numbers.to_numpy(zero_copy_only=False)
            return np.where(self._is_marked(numbers, kind), np.nan, numbers), None
        try:
            texts = pc.utf8_trim_whitespace(batch.cast(pa.string()))
        except pa.ArrowException:
            raise self.refusal(f"whose type is {kind}", self._drop_or_declare[0]) from None
        marks = [*USUAL_GAPS, *(mark for mark in self.marks if isinstance(mark, str))]
        texts = pc.if_else(pc.is_in(texts, pa.array(marks)), None, texts)
        numbers = numbers_in(texts, self.decimal)
        unread, marked = np.isnan(numbers), self._is_marked(numbers, kind)
        if self.categorical and not self.is_target:
            # As codes, 250.1 and 250.10 are two categories.
            return np.full(len(texts), np.nan), pc.if_else(marked, None, texts)
        numbers[marked] = np.nan
        if np.count_nonzero(unread) == texts.null_count:
            return numbers, None
        return numbers, pc.if_else(unread, texts, None)

    def _codes(self, values: list[str | float]) -> Array:
        most = MOST_DECLARED_LEVELS if self.categorical else MOST_LEVELS
        codes = []
        for level in map(level_of, values):
            if level not in self.levels and not self.categorical:
                self._check_word(level)
            codes.append(self.levels.setdefault(level, len(self.levels)))
            if len(self.levels) > most:
                if self.is_target:
                    raise self.not_two_classes()
                cause = f"which holds more than {most:,} different values, as ids or free text do"
                raise self.refusal(cause, *self._drop_or_declare[: 1 if self.categorical else 2])
        return np.array(codes, float)

    def _check_word(self, word: str) -> None:
        if is_date(word):
            cause = f"which holds dates or times, such as {shown(word)}"
            raise self.refusal(cause, "turn them into numbers", *self._drop_or_declare)
        if is_formatted_number(word):
            mends = ["write it without units and without a mark between thousands"]
            if self.decimal == "." and re.fullmatch(r"-?\d*,\d+([eE][-+]?\d+)?", word):
                mends.insert(0, 'if that is a decimal comma, set decimal = ","')
            elif self.decimal == "," and re.fullmatch(r"-?\d*\.\d+", word):
                mends.insert(0, 'if that is a decimal point, replace decimal by separator = ";"')
            raise self.refusal(
                f"in which {shown(word)} is not a plain number", *mends, self._drop_or_declare[1]
            )
        if self._has_numbers or self.numeric:
            raise self._stray(word)
        if "\n" in word:
            cause = f"in which {shown(word)} runs over several lines"
            raise self.refusal(cause, "close its quote", *self._drop_or_declare)
        if pair := twins([*self.levels, word]):
            cause = f"which holds both {shown(pair[0])} and {shown(pair[1])}"
            raise self.refusal(cause, "spell them alike", self._drop_or_declare[1])

    def _stray(self, word: str) -> BadValue:
        return self.refusal(
            f"which holds numbers and the word {shown(word)}",
            f"if that is a gap, add missing = [{shown(word)}]",
            *self._drop_or_declare,
        )

    def not_two_classes(self) -> BadValue:
        some = ", ".join(map(shown, list(self.levels)[:6])) + (
            ", …" if len(self.levels) > 6 else ""
        )
        cause = f"has the target {shown(self.name)}, which must hold two classes and holds {some}"
        if len(self.levels) == 3:
            mend = f"missing = {{ {shown(self.name)} = … }}"
            cause += f". Correct a misspelt one, or leave out its rows with {mend}"
        return BadValue(cause)

    def finish(self, values: Array) -> None:
        """Sorts the categories and recodes `values`, so that the order of rows does not decide."""
        if not self.levels:
            return
        seen = ~np.isnan(values)
        codes = values[seen].astype(int)
        names = list(self.levels)
        present = [names[code] for code in np.unique(codes).tolist()]
        self.levels = {name: code for code, name in enumerate(self._sorted(present))}
        values[seen] = np.array([self.levels.get(name, -1) for name in names])[codes]

    def _sorted(self, levels: list[str]) -> list[str]:
        """Numbers by size, and then texts by the alphabet."""
        plain = [each.replace(self.decimal, ".") for each in levels]
        sizes = np.nan_to_num(numbers_in(pa.array(plain, pa.string()), "."), nan=np.inf)
        keys = zip(sizes.tolist(), map(str.lower, levels), levels, strict=True)
        return [level for *_, level in sorted(keys)]

    def check_for_gaps(self) -> str | None:
        """A notice for categories that may be marks for a gap."""
        if self.categorical or not (marks := list(filter(may_be_gap, self.levels))):
            return None
        return (
            f"In the column {shown(self.name)}, {shown(marks[0])} counts as a category. If it is "
            f"a gap, add missing = {shown(marks)}, and if not, {self._listed('categories')}."
        )

    def check_for_ids(self, values: Array) -> str | None:
        """Refuses what is plainly a column of ids, and returns a notice for what may be one."""
        if self.categorical or self.numeric:
            return None
        seen = values[~np.isnan(values)]
        if self.levels:
            if len(self.levels) == len(seen) > 5:
                raise self.refusal("in which no text repeats, as with ids", *self._drop_or_declare)
            return None
        if not len(seen) or np.any(seen != np.round(seen)):
            return None
        mends = self._drop_or_declare[0], f"keep it with {self._listed('numbers')}"
        if _NAME_OF_IDS.search(self.name):
            raise self.refusal("which by its name holds ids", *mends, self._drop_or_declare[1])
        if len(np.unique(seen)) < len(seen) or len(seen) < 6:
            return None
        steps, many = np.diff(seen), len(seen) >= _FEWEST_IDS
        counts_rows = np.ptp(seen) < (2 * len(seen) if many else len(seen))
        if counts_rows or (many and np.all(steps > 0)):
            raise self.refusal("whose whole numbers count the rows, as ids do", *mends)
        if not many:
            return None
        return (
            f"No whole number repeats in the column {shown(self.name)}, as with ids. "
            f"It is used as a feature: {', or '.join(mends)}."
        )

    @property
    def width(self) -> int:
        """The first category has no feature: it is what all the others' zeros say."""
        return max(len(self.levels) - 1, 1)
