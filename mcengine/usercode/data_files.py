"""Data files that an option names. They count by their content, and reach each worker once."""

from dataclasses import dataclass, field, replace
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryDirectory

from mcengine.errors import BadValue
from mcengine.usercode.reads import folder_for_copies

MOST_BYTES = 10**9

# This process's own copies, by digest and file name.
_COPIES: dict[tuple[str, str], TemporaryDirectory[str]] = {}


def _digest(content: bytes) -> str:
    return blake2b(content, digest_size=8).hexdigest()


@dataclass(frozen=True)
class DataFile:
    """Only this description travels with a task."""

    digest: str
    # As the grid gives it.
    name: str = field(compare=False)
    source: Path = field(compare=False)

    @classmethod
    def at(cls, source: Path, name: str) -> "DataFile":
        try:
            if source.stat().st_size > MOST_BYTES:
                raise BadValue("is larger than 1 GB, the limit for a data file")
            return cls(_digest(source.read_bytes()), name, source.absolute())
        except OSError as error:
            raise BadValue(f"cannot be read: {error.strerror}: {source}") from None

    @classmethod
    def holding(cls, content: bytes, name: str) -> "DataFile":
        """For content that is in no file yet. This process's copy serves as the source."""
        file = cls(_digest(content), name, Path())
        if not file.received:
            file.receive(content)
        return cls(file.digest, name, file.path())

    def __str__(self) -> str:
        return f"file:{self.digest}"

    def content(self) -> bytes:
        """On the launcher's machine."""
        if _digest(content := self.source.read_bytes()) != self.digest:
            raise OSError(f"{self.source} changed during the run; run the grid again")
        return content

    @property
    def received(self) -> bool:
        return any(digest == self.digest for digest, _ in _COPIES)

    def receive(self, content: bytes) -> None:
        folder = folder_for_copies()
        Path(folder.name, Path(self.name).name).write_bytes(content)
        _COPIES[self.digest, self.name] = folder

    def path(self) -> Path:
        """Of a copy, so that an edit during the run cannot change a row."""
        if (self.digest, self.name) not in _COPIES:
            # Files of equal content travel once, under the name of either.
            twins = (replace(self, name=name) for digest, name in _COPIES if digest == self.digest)
            twin = next(twins, None)
            self.receive(twin.path().read_bytes() if twin else self.content())
        return Path(_COPIES[self.digest, self.name].name, Path(self.name).name)
