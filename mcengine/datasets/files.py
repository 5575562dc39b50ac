"""Reading a file into a data frame: one library call for each format, chosen by the suffix."""

import csv
import gzip
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mcengine.datasets.dialects import SEPARATORS, Dialect
from mcengine.datasets.words import text_of
from mcengine.engine.arrays import Array
from mcengine.errors import BadValue
from mcengine.messages import nearest, shown

MOST_BYTES = 2 * 10**9
MOST_ENTRIES = 10**8
MOST_COLUMNS = 10_001
LONGEST_LINE = 2 * 10**6
_OPEN_QUOTE = 'a quote may lack its partner: remove it, or set quote = "none"'
_END = "\x04"
TOO_FEW_NAMES = (
    "if a title stands above the table, set skip; "
    "if R's write.table wrote the file, pass row.names = FALSE"
)
# A space there keeps DuckDB from skipping an empty line, and from miscounting an empty last cell.
_EMPTY_END = re.compile(r"\n(?<=[\n,;\t|]\n)")
_TEXT = pd.ArrowDtype(pa.string())
_UNREAD = ".zip .7z .bz2 .xz .zst .numbers .rds .rda .rdata .feather .json .pkl .por"
_SET_SEPARATOR = 'set separator to the mark between its values: ",", ";", "\\t", "|" or " "'


@dataclass(frozen=True)
class Sheet:
    frame: pd.DataFrame
    # The format has names, types and gaps of its own. Otherwise all cells are text, the header is
    # one of the rows, the index numbers the lines, and a null is a cell that its row lacks.
    typed: bool
    # What to try if no table is found in it.
    mend: str = _SET_SEPARATOR
    # Stata and SPSS store numbers, and for some columns the words that those stand for.
    labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)


def is_blank(rows: pd.DataFrame) -> Array:
    blank = np.ones(len(rows), bool)
    for _, column in takewhile(lambda _: blank.any(), rows.items()):
        blank[blank] = column[blank].fillna("").str.strip().eq("").to_numpy(bool)
    return blank


def _of_text(cells: pd.DataFrame, skip: int, mend: str = _SET_SEPARATOR) -> Sheet:
    cells.index += skip + 1
    blank = is_blank(cells)
    return Sheet(cells[~blank] if blank.any() else cells, typed=False, mend=mend)


def _check_bytes(count: int) -> None:
    if count > MOST_BYTES:
        raise BadValue("is larger than 2 GB, the limit for a table")


def _check_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise BadValue(f"has {columns:,} columns; the limit is {MOST_COLUMNS:,}")
    if rows * columns > MOST_ENTRIES:
        raise BadValue(
            f"has {rows:,} rows of {columns:,} columns; the limit is {MOST_ENTRIES:,} entries"
        )


@contextmanager
def _in_utf8(path: Path, dialect: Dialect) -> Iterator[Path]:
    """The text as the readers need it, if it is within the limits. On disk it takes no memory."""
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    lines = columns = 0
    with TemporaryDirectory() as folder, opener(path, "rt", encoding=dialect.encoding) as file:
        for _ in range(dialect.skip):
            file.readline(LONGEST_LINE)
        with (decoded := Path(folder, "table")).open("wb") as out:
            while part := file.read(LONGEST_LINE // 2) + (rest := file.readline(LONGEST_LINE)):
                if len(rest) == LONGEST_LINE:
                    raise BadValue(f"has a line of over {LONGEST_LINE:,} characters, the limit")
                lines += part.count("\n")
                # Whatever the separator is, this is near enough to refuse a table unparsed.
                columns = columns or max(map(part.partition("\n")[0].count, ",;\t|")) + 1
                _check_size(lines - 1, columns)
                out.write(_EMPTY_END.sub(" \n", "\n" + part)[1:].encode())
                _check_bytes(out.tell())
        if not columns:
            raise BadValue("is empty")
        yield decoded


def _delimited(path: Path, dialect: Dialect) -> pd.DataFrame:
    import duckdb

    # Beside decimal commas, a reader could take the comma for the separator.
    usual = ";" if dialect.decimal == "," and ".tsv" not in path.name.lower() else None
    quote = {"auto": None, "none": ""}.get(dialect.quote, dialect.quote)
    settings: dict[str, Any] = {"threads": 1, "autoinstall_known_extensions": False}
    with _in_utf8(path, dialect) as text, duckdb.connect(config=settings) as database:
        # At a quote that is never closed DuckDB may stop in silence, so it must reach this mark.
        with text.open("a", newline="") as file:
            file.write(f"\n{_END}\n")
        rows = database.read_csv(
            str(text),
            sep=dialect.separator or usual,
            quotechar=quote,
            escapechar=quote,
            # The first quote may stand in the last row.
            sample_size=-1 if dialect.quote == "auto" else 100,
            # Otherwise it misjudges the separator beside quotes, and cuts values short.
            strict_mode=True,
            # Without these two, DuckDB drops the rows that it takes for comments or for a title.
            comment="",
            null_padding=True,
            parallel=False,
            header=False,
            all_varchar=True,
            # So that an empty cell is "", and only a cell that its row lacks is null.
            na_values="\x01",
        )
        frame: pd.DataFrame = rows.to_arrow_table().to_pandas(types_mapper=pd.ArrowDtype)
    if frame.iloc[-1:, 0].dropna().tolist() != [_END]:
        raise BadValue(f"cannot be read from line {dialect.skip + len(frame) + 1}: {_OPEN_QUOTE}")
    return frame[:-1]


def _aligned(path: Path, dialect: Dialect) -> pd.DataFrame:
    with _in_utf8(path, dialect) as text:
        return pd.read_csv(
            text,
            sep=r"\s+",
            quotechar="'" if dialect.quote == "'" else '"',
            quoting=csv.QUOTE_NONE if dialect.quote == "none" else csv.QUOTE_MINIMAL,
            header=None,
            dtype=_TEXT,
            keep_default_na=False,
            na_values=[""],
        )


def _workbook(path: Path, dialect: Dialect) -> Sheet:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with CalamineWorkbook.from_path(path) as book:
        sheets = sorted(book.sheets_metadata, key=lambda x: x.visible != SheetVisibleEnum.Visible)
        names = [each.name for each in sheets]
        if (name := dialect.sheet or names[0]) not in names:
            raise BadValue(f"has no sheet {shown(name)}: {nearest(name, names)}")
        sheet = book.get_sheet_by_name(name)
    cells = pd.DataFrame(sheet.to_python(skip_empty_area=False), dtype=object)
    # A cell that is merged with those below it shows its value in all of their rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if top < len(cells) and left < cells.shape[1]:
            cells.iloc[top : bottom + 1, left] = text_of(cells.iat[top, left])
    mend = f'name the right one of its sheets, {shown(names)}, with sheet = "…"'
    return _of_text(cells[dialect.skip :].map(text_of).astype(_TEXT), 0, mend)


def _parquet(path: Path) -> pd.DataFrame:
    from pyarrow.dataset import dataset

    parts = dataset(path)
    # Arrow would take the first file's columns for those of all.
    schemas = [each.physical_schema for each in parts.get_fragments()]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    _check_size(parts.count_rows(), len(schema))
    # pandas restores only those of its categoricals that hold text.
    stored = (schema.pandas_metadata or {}).get("columns", [])
    declared = {each["name"] for each in stored if each["pandas_type"] == "categorical"}
    # Folders such as site=Bern stand for a column, which Polars writes into the files as well.
    for folder in Path(parts.files[0]).parts[len(path.parts) : -1]:
        if "=" in folder and (key := folder.partition("=")[0]) not in schema.names:
            schema, declared = schema.append(pa.field(key, pa.string())), declared | {key}
    frame = pd.read_parquet(path, schema=schema)
    return frame.astype({name: "category" for name in frame if str(name) in declared})


def _arff(path: Path, dialect: Dialect) -> pd.DataFrame:
    # SciPy's reader fails on accents, on strings, and on quotes that the first row lacks.
    from sklearn.externals._arff import load

    with _in_utf8(path, dialect) as text, text.open(encoding="utf-8-sig") as file:
        content = load(file)
    kinds = dict(content["attributes"])
    frame = pd.DataFrame(content["data"], columns=list(kinds))
    return frame.astype({name: "category" for name in kinds if isinstance(kinds[name], list)})


def _stata(path: Path) -> Sheet:
    reader: Any = pd.read_stata(path, convert_categoricals=False, iterator=True)
    with reader:
        frame, sets = reader.read(), reader.value_labels()
    # Only this list tells which set of labels a column uses.
    used = zip(frame.columns, reader._lbllist, strict=True)
    return Sheet(frame, typed=True, labels={name: sets[key] for name, key in used if key in sets})


def _by_readstat(path: Path, reader: str) -> Sheet:
    import pyreadstat  # pandas would read a 0 in a transport file as 5e-79

    frame, facts = getattr(pyreadstat, reader)(path)
    return Sheet(frame, typed=True, labels=facts.variable_value_labels)


def _sheet(path: Path, dialect: Dialect) -> Sheet:
    match ".parquet" if path.is_dir() else Path(path.name.lower().removesuffix(".gz")).suffix:
        case ".parquet" | ".pq":
            return Sheet(_parquet(path), typed=True)
        case ".arff":
            return Sheet(_arff(path, dialect), typed=True)
        case ".dta":
            return _stata(path)
        case ".sav" | ".zsav":
            return _by_readstat(path, "read_sav")
        case ".sas7bdat":
            return _by_readstat(path, "read_sas7bdat")
        case ".xpt":
            return _by_readstat(path, "read_xport")
        case ".xlsx" | ".xlsm" | ".xlsb" | ".xls" | ".ods":
            return _workbook(path, dialect)
        case suffix if suffix in _UNREAD.split():
            raise BadValue(f"is a {suffix} file; unpack it, or save it as CSV or as Parquet")
        case _:
            cells = (_aligned if dialect.separator == " " else _delimited)(path, dialect)
    sheet = _of_text(cells, dialect.skip)
    if dialect.quote == "auto":
        _check_quotes(sheet.frame, SEPARATORS if dialect.separator == " " else SEPARATORS[:-1])
    return sheet


def _check_quotes(cells: pd.DataFrame, separators: tuple[str, ...]) -> None:
    """Between two stray quotes, whole rows become one value."""
    for _, column in cells.items():
        for row, value in column[column.str.contains("\n", regex=False, na=False)].items():
            breaks = max(sum(bool(line.strip()) for line in value.split("\n")[1:]), 1)
            if max(map(value.count, separators)) >= 0.9 * breaks * (cells.shape[1] - 1):
                raise BadValue(
                    f"has a quote in line {row} that takes in the next lines, {shown(value)}: "
                    'remove it, or set quote = "none" if quotes are ordinary characters, '
                    "or quote = '\"' if double quotes rightly enclose your texts"
                )


def read_sheet(path: Path, dialect: Dialect) -> Sheet:
    """The text of a BadValue follows the file's name."""
    try:
        _check_bytes(path.stat().st_size)
        sheet = _sheet(path, dialect)
    except BadValue:
        raise
    except UnicodeError:
        raise BadValue(
            f'is not {dialect.encoding.upper()} text: set encoding = "cp1252" for Excel\'s CSV in '
            'Western Europe or America, "utf-16" for its Unicode text, or the name of another'
        ) from None
    except ImportError as error:
        raise BadValue(f'needs a reader: pip install "mcengine[readstat]" ({error})') from None
    except OSError as error:
        raise BadValue(f"cannot be read: {error.strerror or error}: {path}") from None
    except Exception as error:  # Each library has errors of its own for a damaged file.
        cause = (
            " ".join(str(error).partition("Possible fix")[0].split())[:300] or "it ends too early"
        )
        mend = f"; {TOO_FEW_NAMES}" * (dialect.separator == " ")
        if "automatically detect" in cause:
            cause = _OPEN_QUOTE
        raise BadValue(f"cannot be read: {cause}{mend}") from None
    _check_size(len(sheet.frame) - 1, sheet.frame.shape[1])
    return sheet


def sheet_of(data: Any) -> Sheet:
    """Of a table from pandas, Polars or Arrow."""
    frame = data.to_pandas() if hasattr(data, "to_pandas") else data
    if not isinstance(frame, pd.DataFrame):
        raise BadValue(f"must be a table from pandas, Polars or Arrow, not a {type(data).__name__}")
    _check_size(*frame.shape)
    return Sheet(frame, typed=True)
