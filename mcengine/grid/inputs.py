"""The files that a grid refers to, and what their code has told us.

They count by their content. A results folder keeps a copy, so that it can be reported on, replayed
and continued without the originals.
"""

import io
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from mcengine.engine.arrays import Array
from mcengine.errors import BadValue
from mcengine.messages import with_home
from mcengine.usercode.data_files import DataFile
from mcengine.usercode.files import Code

_T = TypeVar("_T")


class Caller(Protocol):
    """Calls a function that runs users' code. It raises BadValue if that hangs or crashes."""

    def __call__(
        self, doing: str, function: Callable[..., _T], /, *arguments: Any, importing: bool = False
    ) -> _T: ...


def in_this_process(
    doing: str, function: Callable[..., _T], /, *arguments: Any, importing: bool = False
) -> _T:
    return function(*arguments)


@dataclass
class Inputs:
    """Files are found from `folder`, unless the grid is a results folder's and has `copies`."""

    folder: Path
    copies: Mapping[str, Path] = field(default_factory=dict)
    caller: Caller = in_this_process
    # Reference → the name of its copy, and how to produce the copy's bytes.
    used: dict[str, tuple[str, Callable[[], bytes]]] = field(default_factory=dict)
    matrices: dict[str, Array] = field(default_factory=dict)
    data_files: dict[str, DataFile] = field(default_factory=dict)
    codes: set[Code] = field(default_factory=set)
    # The user's files that a results folder keeps, by their path as seen from `folder`.
    sources: dict[str, bytes] = field(default_factory=dict)
    # The live objects of a dict grid, by the text that stands for each.
    objects: dict[str, Any] = field(default_factory=dict)
    # The entry of the grid that each component came from, by its kind and stored name.
    entries: dict[tuple[str, str], Mapping[str, Any]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    _parsed: dict[str, tuple[DataFile, Any]] = field(default_factory=dict)
    _labels: dict[str, str] = field(default_factory=dict)
    _names: dict[str, str] = field(default_factory=dict)

    def path(self, reference: str) -> Path:
        return self.copies.get(reference) or self.folder / with_home(unescaped(reference))

    def matrix(self, reference: str, read: Callable[[Path], Array], sheet: str = "") -> str:
        """The value of `covariance` that stands for this file, or for this sheet of it."""
        key = f"{reference}:{sheet}" if sheet else reference
        if key not in self._labels:
            copy = self.copies.get(key)
            matrix = np.load(copy) if copy else read(self.path(reference))
            # Factors are a column of variances and their loadings, so they are never square.
            square = matrix.shape[0] == matrix.shape[1]
            salt = b"" if square else b"%d" % len(matrix)
            numbers = matrix.astype("<f8", copy=False).data
            digest = blake2b(numbers, digest_size=8, salt=salt).hexdigest()
            self._labels[key] = label = f"{'matrix' if square else 'factors'}:{digest}"
            self.matrices[label], self._names[label] = matrix, Path(key).name
            self.used[key] = f"{digest}.npy", lambda: _npy_bytes(matrix)
        return self._labels[key]

    def data_file(self, reference: str) -> DataFile:
        key = f"data:{reference}"
        if key not in self.data_files:
            path = self.copies.get(key) or self.path(reference)
            self.data_files[key] = file = DataFile.at(path, reference)
            self.used[key] = f"{file.digest}.data", file.content
        return self.data_files[key]

    def parsed(
        self, key: str, reference: str, parse: Callable[[Path], tuple[bytes, Any]]
    ) -> tuple[DataFile, Any]:
        """A file as `parse` leaves it: the bytes of a .npy file, and facts that JSON can hold.

        `key` must name the file and how it is parsed. Of a copy, only the facts are read here.
        """
        if key not in self._parsed:
            if copy := self.copies.get(key):
                facts = json.loads(self.copies[f"facts:{key}"].read_bytes())
                file = DataFile(copy.stem, "parsed.npy", copy)
            else:
                content, facts = parse(self.path(reference))
                file = DataFile.holding(content, "parsed.npy")
            self.used[key] = f"{file.digest}.npy", file.content
            text = json.dumps(facts).encode()
            self.used[f"facts:{key}"] = (
                f"{blake2b(text, digest_size=8).hexdigest()}.json",
                lambda: text,
            )
            self._parsed[key] = file, facts
        return self._parsed[key]

    def file_names(self) -> dict[str, str]:
        """By the text that stands for a file in the rows."""
        return self._names | {str(file): file.name for file in self.data_files.values()}

    def remembered(self, key: str, ask: Callable[[Caller], Any]) -> Any:
        """An answer of users' code. A reader that may run no code looks it up by `key` instead."""
        return ask(self.caller)


def unescaped(reference: str) -> str:
    r"""Between double quotes, TOML takes the \n of "data\new.npy" for a line break."""
    if found := re.search(r"[\x00-\x1f]", reference):
        raise BadValue(
            f"holds {json.dumps(found[0])[1:-1]}, which stands for a control character between "
            "double quotes; write paths with / or in single quotes"
        )
    return reference


def _npy_bytes(matrix: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, matrix)
    return buffer.getvalue()
