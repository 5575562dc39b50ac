"""Which experiment, methods, cells and metric the arguments of a `Study`'s methods mean."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import pyarrow as pa

from mcengine.errors import UsageError
from mcengine.grid.experiment import Experiment
from mcengine.messages import nearest
from mcengine.reports.analysis import frames
from mcengine.reports.analysis.summary import Summary, paired
from mcengine.reports.view.dimensions import Selection
from mcengine.reports.view.filters import as_list, named, one_name, read_metric, select
from mcengine.reports.view.wording import method_names
from mcengine.store.schema import METRICS
from mcengine.usercode.live import MARK

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def taking_functions(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Lets a marked function stand for its name among the arguments, as it may in a grid."""

    def name_of(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(name_of, value))
        return value.__name__ if callable(value) and hasattr(value, MARK) else value

    @wraps(method)
    def with_names(*values: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        return method(*name_of(values), **{key: name_of(each) for key, each in keywords.items()})

    return with_names


def experiments_named(experiments: Sequence[Experiment], name: str | None) -> list[Experiment]:
    """All of them without a name. A search has several of one name."""
    if name is not None and name not in (names := dict.fromkeys(x.name for x in experiments)):
        raise UsageError(f"There is no experiment {name!r}: {nearest(name, names)}")
    return [each for each in experiments if name in (None, each.name)]


def view(
    summaries: Sequence[Summary], filters: dict[str, Any], *placed: Any
) -> tuple[Summary, Selection]:
    """The one summary that a table or a figure shows, and what the filters keep of it."""
    if len(names := dict.fromkeys(each.experiment.name for each in summaries)) > 1:
        choices = ", ".join(map(repr, names))
        raise UsageError(f"Say which experiment you mean, with experiment=, from {choices}.")
    found = summaries
    if _method_sets(found) > 1:
        for asked in map(str, as_list(filters.get("methods", filters.get("method")))):
            # A name that is also that of a family means its default, if that was tried.
            exact = [x for x in found if asked in method_names(x.experiment)]
            found = exact or [x for x in found if named(x.experiment, x.experiment.methods, asked)]
    if _method_sets(found) != 1:
        choices = ", ".join(dict.fromkeys(n for x in summaries for n in method_names(x.experiment)))
        raise UsageError(
            f"Each method of a search has its own cells. Choose one with methods=, from {choices}."
        )
    keys = [str(key) for each in placed for key in as_list(each)]
    return found[0], select(found[0].experiment, filters, keys)


def _method_sets(summaries: Sequence[Summary]) -> int:
    return len({tuple(each.experiment.stored_methods) for each in summaries})


def differences(
    summaries: Sequence[Summary], first: str, second: str, metric: str | None
) -> list[pa.Table]:
    """`first` minus `second`, in each experiment that has both."""
    chosen, pieces = [each.experiment for each in summaries], []
    known = dict.fromkeys([*METRICS["risk"], *(m.title for e in chosen for m in e.metrics)])
    if (name := one_name("metric", metric or "risk")) not in known:
        raise UsageError(f"There is no metric {name!r}: {nearest(name, known)}")
    lefts, rights = (_positions(chosen, one_name("method", each)) for each in (first, second))
    for each, summary, left, right in zip(chosen, summaries, lefts, rights, strict=True):
        if left is not None and right is not None and name in each.quantities:
            difference = paired(summary, (left, right), metric)
            pieces.append(frames.difference_table(summary, (left, right), name, difference))
    if not pieces:
        raise UsageError(f"No experiment has both {first} and {second}, with {name}.")
    return pieces


def judging(summary: Summary, typed: str | None) -> str | None:
    if typed is None:
        return None
    if not summary.experiment.quantities[metric := read_metric(summary.experiment, typed)].better:
        raise UsageError(f"Neither a lower nor a higher {metric} is better, so it ranks nothing.")
    return metric


def _positions(experiments: Sequence[Experiment], name: str) -> list[int | None]:
    """In each experiment. A bare name will do for a method with options, if there is only one."""
    found = [_position(each, name) for each in experiments]
    if any(each is not None for each in found):
        return found
    family = {x.stored_name for each in experiments for x in each.methods if x.name == name}
    if len(family) != 1:
        names = dict.fromkeys(text for e in experiments for text in method_names(e) if text)
        raise UsageError(f"There is no method {name!r}: {nearest(name, names)}")
    return [_position(each, min(family)) for each in experiments]


def _position(experiment: Experiment, name: str) -> int | None:
    found = named(experiment, experiment.methods, name, families=False)
    if len(found) > 1:
        methods = (experiment.methods[i] for i in found)
        choices = (
            f"{each.stored_name} {getattr(each, 'params_text', '')}".strip() for each in methods
        )
        raise UsageError(f"{name} could be {' or '.join(choices)}.")
    return found[0] if found else None
