"""What a Ray worker does with a task, once it has the launcher's copy of this package."""

import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import metadata

from mcengine.cluster.executor import perform
from mcengine.cluster.time_limit import end_supervision
from mcengine.engine.streams import sampler_fingerprint
from mcengine.tasks.blocks import Block, Outcome
from mcengine.usercode import reads
from mcengine.usercode.files import library_versions


@dataclass(frozen=True)
class Order:
    """Blocks, and what a node must have in common with the launcher to compute their rows."""

    blocks: Sequence[Block]
    samplers: str
    libraries: Mapping[str, str]
    # A text that no other run has.
    run: str

    @classmethod
    def of(cls, blocks: Sequence[Block], run: str = "") -> "Order":
        codes = frozenset(code for block in blocks for code in block.codes)
        return cls(blocks, sampler_fingerprint(), library_versions(codes), run)

    def fulfil(self, fetch: Callable[[str], bytes]) -> Outcome | str:
        """The outcome, or why this node cannot take part. `fetch` gets a data file."""
        if reason := next(self._disagreements(), None):
            return f"node {platform.node()} {reason}"
        _begin(self.run)
        for file in {file for block in self.blocks for file in block.data_files}:
            if not file.received:
                file.receive(fetch(file.digest))
        return perform(self.blocks)

    def _disagreements(self) -> Iterator[str]:
        if sampler_fingerprint() != self.samplers:
            yield "has a NumPy that draws other random numbers than the launcher's"
        for name, wanted in self.libraries.items():
            if (found := _installed(name)) is None:
                yield f"has no {name}, which your code imports"
            elif found != wanted:
                yield f"has {name} {found} and the launcher {wanted}"


@lru_cache(maxsize=1)
def _begin(run: str) -> None:
    """A worker may outlive a run, but what users' code has imported must not."""
    reads.start_generation()
    end_supervision()


@cache
def _installed(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
