"""Reading a CSV or Parquet file in batches of columns. Arrow parses; nothing here guesses."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from mcengine.datasets.dialects import Dialect
from mcengine.engine.arrays import Array
from mcengine.errors import BadValue
from mcengine.messages import plural, shown

MOST_BYTES = 2 * 10**9
MOST_ENTRIES = 10**8
MOST_COLUMNS = 10_001
_BATCH_BYTES = 1 << 22
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_QUOTED = re.compile(r'"[^"]*"')
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".numbers", ".rds", ".rdata", ".gz", ".zip", ".feather")


class Misshapen(BadValue):
    """The file does not have the expected rows and columns. Another dialect may be the cure."""


@dataclass(frozen=True)
class Sheet:
    """`header` is the first row that is not empty. Each batch holds some of the rows below it."""

    header: list[str]
    batches: Iterator[list[pa.Array]]
    most_rows: int


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


@contextmanager
def opened(path: Path, dialect: Dialect) -> Iterator[Sheet]:
    """A CSV file gives trimmed text, and a Parquet file its own types."""
    try:
        if path.suffix.lower() in _OTHER_FORMATS:
            raise BadValue(f"is a {path.suffix} file; save it as CSV UTF-8 or as Parquet")
        if path.stat().st_size > MOST_BYTES:
            raise BadValue("is larger than 2 GB, the limit for a table")
        if is_parquet(path):
            with pq.ParquetFile(path) as reader:
                yield _parquet(reader)
        else:
            with TemporaryDirectory(prefix="mcengine-", ignore_cleanup_errors=True) as scratch:
                yield _text(path, dialect, Path(scratch, "rows.csv"))
    except UnicodeDecodeError:
        raise BadValue('is not UTF-8 text; save it again as "CSV UTF-8"') from None
    except OSError as error:
        raise BadValue(f"cannot be read: {error.strerror or error}: {path}") from None
    except pa.ArrowException as error:
        raise BadValue(f"cannot be read: {str(error).splitlines()[0][:200]}") from None


def _check_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise BadValue(f"has {columns:,} columns; the limit is {MOST_COLUMNS:,}")
    if rows * columns > MOST_ENTRIES:
        raise BadValue(
            f"has over {MOST_ENTRIES // columns:,} rows of {columns:,} columns; "
            f"the limit is {MOST_ENTRIES:,} entries"
        )


def _parquet(reader: pq.ParquetFile) -> Sheet:
    names, rows = reader.schema_arrow.names, reader.metadata.num_rows
    _check_size(rows, len(names))
    # Under this name pandas stores row names.
    kept = [k for k, name in enumerate(names) if not name.startswith("__index_level_")]
    batches = reader.iter_batches(max(1000, _BATCH_BYTES // 8 // max(len(names), 1)))
    columns = ([batch.column(k) for k in kept] for batch in batches)
    return Sheet([names[k].strip() for k in kept], columns, rows)


def _copy_filled_lines(path: Path, copy: Path, skip: int, separator: str) -> int:
    """Counts them, and stops at the limit.

    Arrow could skip blank lines through a callback, but its threads may then abort Python's exit.
    """
    count, columns, blank = 0, 0, f"{separator} \t\n"
    with path.open(encoding="utf-8-sig") as source, copy.open("w", encoding="utf-8") as target:
        for _ in range(skip):
            source.readline()
        while lines := source.readlines(_BATCH_BYTES):
            filled = [line for line in lines if line.lstrip(blank)]
            if filled and not columns:
                columns = _QUOTED.sub("", filled[0]).count(separator) + 1
            count += len(filled)
            _check_size(count - 1, columns)
            target.write(_unpadded("".join(filled), separator))
        target.write("\n")
    return count


def _unpadded(text: str, separator: str) -> str:
    """Without the spaces before a quoted value, after which Arrow would keep its quotes."""
    if separator == " " or ' "' not in text:
        return text
    quoted = rf'(?m)(?:^|(?<={re.escape(separator)})) *("[^"]*(?:""[^"]*)*")'
    return re.sub(quoted, r"\1", text)


def _text(path: Path, dialect: Dialect, copy: Path) -> Sheet:
    separator = dialect.separator_for(path)
    if not (lines := _copy_filled_lines(path, copy, dialect.skip, separator)):
        raise Misshapen("has no rows")
    batches = _text_batches(copy, separator)
    first = next(batches)
    header = [column[0].as_py() for column in first]
    return Sheet(header, chain([[column[1:] for column in first]], batches), lines)


def _text_batches(path: Path, separator: str) -> Iterator[list[pa.Array]]:
    as_text = {f"f{k}": pa.string() for k in range(MOST_COLUMNS)}
    last = ""
    try:
        reader = pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=_BATCH_BYTES, autogenerate_column_names=True
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=as_text),
        )
        _check_size(0, len(reader.schema))
        for batch in filter(len, reader):
            last = batch.columns[-1][-1].as_py()
            yield list(map(pc.utf8_trim_whitespace, batch.columns))
    except pa.ArrowInvalid as error:
        if not (uneven := re.search(r"Expected (\d+) columns, got (\d+): (.*)", str(error))):
            raise
        cause = (
            f"has {plural(int(uneven[2]), 'column')} in the line {shown(uneven[3])}, "
            f"and {uneven[1]} in its first line"
        )
        if int(uneven[2]) == int(uneven[1]) + 1 and uneven[3].startswith('"'):
            cause += "; if R's write.table wrote it, pass row.names = FALSE"
        raise Misshapen(cause) from None
    if last.endswith("\n"):
        raise BadValue(f"has a quote that is never closed, before {shown(last)}")


def numbers_in(texts: pa.Array, decimal: str) -> Array:
    """NaN for a null, and for a text that is no number."""
    if decimal == ",":
        # Beside decimal commas, a point may set off thousands, so it makes no number.
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "_"), ",", ".")
    try:
        numbers = texts.cast(pa.float64())
    except pa.ArrowInvalid:
        texts = pc.replace_substring(texts, "−", "-")
        only_numbers = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, None)
        numbers = only_numbers.cast(pa.float64())
    return np.array(numbers.to_numpy(zero_copy_only=False))
