"""`label`, `title` and `plot`: what a reader is shown. None of them enters a stored row."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from mcengine.engine.component import Component, option_text
from mcengine.errors import BadValue
from mcengine.grid.entries.values import ALIASES, Choice, blaming, listed
from mcengine.grid.expressions import Expression
from mcengine.messages import nearest, shown


@dataclass(frozen=True, eq=False)
class Label:
    """The components of one entry of the grid share one."""

    text: str
    # The options that differ among the components of its entry, and so must stay in sight.
    swept: tuple[str, ...]

    def of(self, component: Component, without: Collection[str] = ()) -> str:
        hidden = {*without, *component.unused_options()}
        named = (name for name in self.swept if name not in hidden)
        options = ", ".join(f"{name}={option_text(component.options[name])}" for name in named)
        return f"{self.text} ({options})" if options else self.text


# By a component's kind and its stored name.
Labels = dict[tuple[str, str], Label]


def read_name(value: Any, longest: int = 200) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= longest:
        raise BadValue(f"must be text in quotes, of 1 to {longest} characters")
    return " ".join(value.split())


def read_label(value: Any, components: Sequence[Component]) -> Labels:
    """For the components that one entry of the grid makes."""
    first = components[0]
    if first.kind == "metric":
        raise BadValue("has a label, which only a method, a model or a mechanism can have")
    with blaming("label", value):
        if not (text := read_name(value, 100)).isprintable():
            hint = "a backslash in double quotes starts an escape, and a label is plain text"
            raise BadValue(f"cannot be printed: {hint}")
    swept = [
        name
        for name, option in sorted(first.options.items())
        if any(each.options[name] != option for each in components)
    ]
    return dict.fromkeys(
        ((each.kind, each.stored_name) for each in components), Label(text, tuple(swept))
    )


def label_problems(components: Collection[Component], labels: Labels) -> list[str]:
    """Names must differ with their options and without, since an option may become an axis."""
    named = [(each, labels.get((each.kind, each.stored_name))) for each in components]
    counts = Counter(label.of(each) if label else each.title for each, label in named)
    entries = Counter(label.text for label in {label for _, label in named if label})
    unlabelled = {each.name for each, label in named if not label}
    problems = []
    for each, label in named:
        if label and (entries[label.text] > 1 or label.text in unlabelled - {each.name}):
            problems.append(f"two {each.kind}s are called {shown(label.text)}")
        elif label and counts[label.of(each)] > 1:
            problems.append(f"two {each.kind}s are called {shown(label.of(each))}")
    return [f"{each}; give each a label of its own" for each in dict.fromkeys(problems)]


def telling_settings(namesakes: Sequence[Component]) -> set[str]:
    """The numbers, and the parameters of users' code, in which components of one name differ.

    Beside `sparse_lda(scale=1)`, a bare `sparse_lda` would not say that its scale is 2.
    """
    settings = [each.settings for each in namesakes]
    options = namesakes[0].declared
    return {
        name
        for own in settings
        for name, value in own.items()
        if name not in options or type(value) in (int, float)
        if any(other.get(name) != value for other in settings)
    }


REFERENCE_CURVES = ("bound", "expected", "prediction", "rate", "limit")


@dataclass(frozen=True)
class Plot:
    # A key, or an expression on keys.
    x: str | None = None
    color: str | None = None
    facet: tuple[str, ...] = ()
    y: str | None = None
    yscale: str | None = None
    curves: tuple[str, ...] | None = None

    @property
    def placed(self) -> list[str]:
        return [key for key in (self.x, self.color, *self.facet) if key and not is_formula(key)]


def is_formula(typed: Any) -> bool:
    return isinstance(typed, str) and not typed.strip().isidentifier()


def _read_key(axis: Choice, typed: Any) -> str:
    # A swept parameter of an estimator is in no catalog.
    swept = str(typed).startswith("method_") and not is_formula(typed)
    name: str = typed if swept else axis.read(typed)
    return ALIASES.get(name, name)


def _read_x(axis: Choice, typed: Any) -> str:
    if not is_formula(typed):
        return _read_key(axis, typed)
    formula = Expression(typed, ALIASES)
    for name in formula.names:
        if name not in axis.options and not name.startswith("method_"):
            raise BadValue(f"uses the unknown key {name}: {nearest(name, axis.options)}")
    if not formula.names:
        raise BadValue("uses no key")
    return formula.text


def read_plot(
    table: Any, keys: Collection[str], metrics: Collection[str], claims: Collection[str] = ()
) -> Plot:
    """The names are all that any experiment of the grid might have."""
    axis = Choice((*keys, *ALIASES, "method"))
    kinds: dict[str, Callable[[Any], str]] = {
        "x": partial(_read_x, axis),
        "color": partial(_read_key, axis),
        "facet": partial(_read_key, axis),
        "y": Choice(tuple(metrics)).read,
        "yscale": Choice(("linear", "log")).read,
        "curves": Choice((*REFERENCE_CURVES, *claims)).read,
    }
    if not isinstance(table, Mapping):
        raise BadValue('must be a table, such as { x = "n", color = "eta" }')
    read: dict[str, Any] = {}
    for key, value in table.items():
        if key not in kinds:
            raise BadValue(f"has the unknown key {shown(key)}: {nearest(key, kinds)}")
        several = key in ("facet", "curves")
        names = []
        for entry in listed(value) if several else [value]:
            with blaming(key, entry):
                names.append(kinds[key](entry))
        read[key] = tuple(names) if several else names[0]
    plot = Plot(**read)
    if len(set(plot.placed)) < len(plot.placed) or len(plot.facet) > 2:
        raise BadValue("must use each key once, and at most two as facets")
    return plot


def plot_problems(plot: Plot, keys: Collection[str], metrics: Collection[str]) -> list[str]:
    """`keys` and `metrics` are those of one experiment."""
    # These three may follow from other keys.
    names = Expression(plot.x, ALIASES).names if plot.x and is_formula(plot.x) else ()
    read = set(names) - {"s", "snr", "separation"}
    problems = [
        f"plot uses {key}, which this experiment does not set"
        for key in (*plot.placed, *sorted(read))
        if key != "method" and key not in keys
    ]
    if plot.y and plot.y not in metrics:
        problems.append(f"plot has y = {plot.y}: {nearest('', metrics)}")
    return problems
