"""What a run's rows depend on beside their keys, and whether the runs of a folder agree on it."""

import platform
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from mcengine.engine.streams import sampler_fingerprint
from mcengine.version import __version__

_LIBRARIES = ("numpy", "scipy", "pyarrow", "scikit-learn")
_version = cache(metadata.version)

Run = Mapping[str, Any]


def this_run(backend: str, libraries: Mapping[str, str]) -> dict[str, Any]:
    """`libraries` holds the versions of those that users' code imports."""
    versions = {"mcengine": __version__, "python": platform.python_version()}
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": [Path(sys.argv[0]).name, *sys.argv[1:]] if sys.argv else [],
        "backend": backend,
        "platform": platform.platform(),
        "versions": versions | {name: _version(name) for name in _LIBRARIES},
        "samplers": sampler_fingerprint(),
        "libraries": dict(libraries),
        "computed": False,
    }


def computing_runs(runs: Sequence[Run]) -> list[Run]:
    """Those that may have stored rows."""
    return [run for run in runs if run.get("computed", True)]


def differences(earlier: Run, later: Run) -> list[str]:
    """What may make the same key give another row, as in “xgboost 3.0 and then 3.1”."""
    found = []
    before, now = (run["versions"]["numpy"] for run in (earlier, later))
    if "samplers" in earlier and "samplers" in later:
        if earlier["samplers"] != later["samplers"]:
            found.append(f"the random samplers of NumPy {before} and then of {now}, which differ")
    elif before != now:
        found.append(f"the random samplers of NumPy {before} and then of {now}, which may differ")
    known = earlier.get("libraries", earlier["versions"])
    for name, version in later.get("libraries", {}).items():
        if known.get(name, version) != version:
            found.append(f"{name} {known[name]} and then {version}, which your code imports")
    return found


def splices(runs: Sequence[Run]) -> list[str]:
    """A notice if these runs did not all compute under the same conditions."""
    # Most runs are alike, so only one of each kind is compared.
    kinds = {
        repr([run.get(key) for key in ("versions", "samplers", "libraries")]): run for run in runs
    }
    distinct = list(kinds.values())
    found = [
        text for i, run in enumerate(distinct) for r in distinct[:i] for text in differences(r, run)
    ]
    if not found:
        return []
    return [
        f"This folder mixes rows computed with {'; and with '.join(dict.fromkeys(found))}. Each "
        "row is sound, but no single installation repeats them all. For rows of one kind, run "
        "the grid into a new folder."
    ]
