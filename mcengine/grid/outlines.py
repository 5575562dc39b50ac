"""What users' models and mechanisms return, which decides the keys and methods that apply."""

from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mcengine.engine.cell import Cell
from mcengine.engine.component import Mistake
from mcengine.engine.covariances import Diagonal
from mcengine.engine.gaps.independent import IndependentGaps
from mcengine.engine.mechanisms.base import Mechanism
from mcengine.engine.models.base import Model, Outline
from mcengine.engine.populations.base import NormalPopulation, Population
from mcengine.engine.populations.gaussian import GaussianClasses
from mcengine.engine.populations.mixture import PatternMixture
from mcengine.engine.problem import Problem
from mcengine.errors import BadValue
from mcengine.grid.inputs import Caller, Inputs
from mcengine.usercode.plugins.data import UserMechanism, UserModel
from mcengine.usercode.plugins.functions import Raised


def with_outline(model: Model, cells: list[Cell], inputs: Inputs) -> Model:
    """The first of these cells on which the model works stands for all."""
    if not isinstance(model, UserModel):
        return model

    def ask(caller: Caller) -> dict[str, Any]:
        try:
            outline, errors = caller(f"the model {model.name}", _try, model, cells)
        except BadValue as error:
            hint = "; if it is only slow, give --timeout a longer time"
            outline, errors = None, [Raised(f"the model {model.name} {error}{hint}")]
        if outline is None and all(isinstance(error, Mistake) for error in errors):
            raise BadValue(str(errors[0]))
        if outline is None:  # its rows will fail, and the other rows need not wait for it
            inputs.notices.append(f"In a trial on a small cell, {errors[0]}")
        return asdict(outline) if outline else {}

    key = f"outline:{model.stored_name}:{cells[0].covariance}:{cells[0].d}"
    return replace(model, seen=Outline(**inputs.remembered(key, ask)))


def with_trial(mechanism: Mechanism, cell: Cell, inputs: Inputs) -> Mechanism:
    """Only a call tells whether the `Gaps` of this cell's mechanism bring a posterior."""
    if isinstance(mechanism, UserMechanism) and mechanism.gives_posterior:
        with suppress(BadValue):
            if inputs.caller(f"the mechanism {mechanism.name}", _lacks_posterior, cell):
                return replace(mechanism, lacks_posterior=True)
    return mechanism


def _lacks_posterior(cell: Cell) -> bool:
    try:
        return not Problem(cell, 0).setting(0).knows_posterior
    except (Mistake, Raised):  # the trial before a run tells of these
        return False


def _try(model: UserModel, cells: list[Cell]) -> tuple[Outline | None, list[Exception]]:
    errors: list[Exception] = []
    for cell in cells:
        try:
            return _outline_of(model.population(cell, lambda: np.random.default_rng(0))), []
        except (Mistake, Raised) as error:
            errors.append(error)
    return None, errors


def _outline_of(population: Population) -> Outline:
    parts = population.parts if isinstance(population, PatternMixture) else [population]
    normal = [part for part in parts if isinstance(part, NormalPopulation)]
    return Outline(
        formulas=isinstance(population, NormalPopulation),
        gaussian_classes=isinstance(population, GaussianClasses),
        independent=isinstance(population.class_covariance, Diagonal),
        matrices=sum(part.covariance.dense for part in normal),
        own_gaps=population.own_gaps,
        parts=len(parts) if isinstance(population, PatternMixture) else 0,
        posterior=population.knows_posterior(IndependentGaps(population.d, 0.5)),
    )
