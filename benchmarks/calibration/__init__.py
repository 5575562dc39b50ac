"""How often intervals cover, equal methods get a winner, and real gaps are found.

Each figure is a share of many independent studies with a known truth, run and read through the
public API. The parts are `python -m benchmarks.calibration NAME …`.
"""

from collections.abc import Sequence
from importlib import import_module

from benchmarks.timing import print_table

# Each is a module whose `figures(effort)` yields `Figure`s. An effort below 1 runs fewer studies.
PARTS = ("simulated", "winners", "odd_values", "failures", "rare_masks", "tables", "questions")


def main(parts: Sequence[str] = PARTS) -> None:
    modules = (import_module(f"{__name__}.{name}") for name in parts)
    lines = (figure.line for module in modules for figure in module.figures(1.0))
    print_table(["case", "how often", "measured", "should be", "studies"], lines)
