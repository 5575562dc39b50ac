"""Runs the named benchmarks, or all of them, and prints their tables as Markdown."""

import platform
import sys
from importlib import import_module, metadata

import scipy.linalg  # noqa: F401  (Its own BLAS is limited only if it is loaded first.)
from threadpoolctl import threadpool_limits

from mcengine.cluster.pool import usable_cores

NAMES = (
    "kernels",
    "plugins",
    "kinds",
    "baselines",
    "sweep",
    "exact_laws",
    "cliffs",
    "flagship",
    "launcher",
    "scale",
    "calibration",
    "real_tables",
)

if __name__ == "__main__":
    chosen = sys.argv[1:] or NAMES
    if unknown := set(chosen) - set(NAMES):
        sys.exit(f"No benchmark {', '.join(sorted(unknown))}. Choose from {', '.join(NAMES)}.")
    print(
        f"{platform.machine()}, {usable_cores()} cores, Python {platform.python_version()}, "
        f"NumPy {metadata.version('numpy')}"
    )
    for name in chosen:
        module = import_module(f"benchmarks.{name}")
        print(f"\n## {name}\n\n{module.__doc__}", flush=True)
        with threadpool_limits(1):
            module.main()
