"""The names that a grid can use. This is the only file that lists the built-in components."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from mcengine.datasets.model import TableModel
from mcengine.engine.claims import approximation, estimation, logistic_link, mixture, separability
from mcengine.engine.component import Component
from mcengine.engine.mechanisms.fixed import Fixed
from mcengine.engine.mechanisms.mar import MAR
from mcengine.engine.mechanisms.mcar import MCAR
from mcengine.engine.mechanisms.mnar import MNAR
from mcengine.engine.mechanisms.per_feature import PerFeature
from mcengine.engine.methods.adam import ADAM
from mcengine.engine.methods.base import Method
from mcengine.engine.methods.bayes import Bayes
from mcengine.engine.methods.em_lda import EMLDA
from mcengine.engine.methods.em_logistic import EMLogistic
from mcengine.engine.methods.lda import LDA
from mcengine.engine.methods.logistic import LogisticRegression
from mcengine.engine.methods.majority import Majority
from mcengine.engine.methods.mice import MICE
from mcengine.engine.methods.mixture_lda import MixtureLDA
from mcengine.engine.methods.perceptron import Perceptron
from mcengine.engine.methods.separability import Separability
from mcengine.engine.methods.sparse_lda import SparseLDA
from mcengine.engine.methods.split_lda import SplitLDA
from mcengine.engine.metrics.auc import AUC
from mcengine.engine.metrics.balanced_error import BalancedError
from mcengine.engine.metrics.brier import Brier
from mcengine.engine.metrics.coefficient_mse import CoefficientMSE
from mcengine.engine.metrics.columns import COLUMN_BY_NAME
from mcengine.engine.metrics.fit_seconds import FitSeconds
from mcengine.engine.metrics.log_loss import LogLoss
from mcengine.engine.metrics.probability_mae import ProbabilityMAE
from mcengine.engine.models.balls import Balls
from mcengine.engine.models.gaussian import Gaussian
from mcengine.engine.models.logistic import Logistic
from mcengine.engine.models.pattern_mixture import ShiftedByPattern
from mcengine.errors import BadValue
from mcengine.messages import nearest
from mcengine.usercode.plugins.functions import UserComponent

_Kind = TypeVar("_Kind", bound=Component)

BUILT_IN: list[Component] = [
    Gaussian(),
    Balls(),
    Logistic(),
    TableModel(),
    ShiftedByPattern(),
    MCAR(),
    Fixed(),
    MAR(),
    MNAR(),
    PerFeature(),
    Bayes(),
    LDA(),
    SparseLDA(),
    SplitLDA(),
    MixtureLDA(),
    Perceptron(),
    LogisticRegression(),
    EMLDA(),
    EMLogistic(),
    MICE(),
    ADAM(),
    Majority(),
    AUC(),
    BalancedError(),
    Brier(),
    LogLoss(),
    ProbabilityMAE(),
    CoefficientMSE(),
    FitSeconds(),
    approximation.Approximation(),
    approximation.ShortApproximation(),
    estimation.Estimation(),
    estimation.SparseEstimation(),
    mixture.MixtureEstimation(),
    separability.SeparabilityLimit(),
    separability.SeparabilityLower(),
    separability.SeparabilityUpper(),
    logistic_link.LogisticLink(),
]
# Measures that take no `methods`, and the one method that each has instead.
IMPLIED_METHODS: dict[str, Method] = {"separability": Separability()}


class Catalog:
    """Each component with its default options: the built-in ones, and those of a grid's plugins."""

    def __init__(self) -> None:
        self._entries = {(each.kind, each.name): each for each in BUILT_IN}

    def add(self, components: Iterable[UserComponent]) -> Iterator[str]:
        """A user's name wins over a built-in one. Yields each clash among the user's own."""
        for each in components:
            other = self._entries.get((each.kind, each.name))
            if not isinstance(other, UserComponent):
                self._entries[each.kind, each.name] = each
            elif other != each:
                here, there = each.function.file, other.function.file
                clash = f"is also in {there}" if here != there else "names two different functions"
                yield f"{each.kind} {each.name} in {here} {clash}; rename one"

    def every(self, kind: type[_Kind]) -> list[_Kind]:
        return [each for each in self._entries.values() if isinstance(each, kind)]

    def find(self, kind: str, name: str) -> Component:
        """Letter case does not matter, unless two names differ by nothing else."""
        names = {key[1]: each for key, each in self._entries.items() if key[0] == kind}
        by_lower = {key.lower(): each for key, each in names.items()}
        if found := names.get(name.strip()) or by_lower.get(name.strip().lower()):
            return found
        if kind == "metric" and name in COLUMN_BY_NAME:
            raise BadValue("is stored with every row already; remove it from metrics")
        if others := [key[0] for key in self._entries if key[1] == name]:
            raise BadValue(f"is a {others[0]}, and not a {kind}")
        guess = nearest(name, names) if names else f"there is no {kind} yet"
        if not guess.endswith("?"):
            guess += (
                f". For one of your own, mark it with @plugin.{kind} and list its file in plugins"
            )
        raise BadValue(f"is not known: {guess}")

    def with_option(self, option: str) -> list[Component]:
        return [each for each in self._entries.values() if option in each.declared]
