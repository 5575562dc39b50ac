"""Calling the engine directly."""

from hashlib import blake2b

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from mcengine.engine.block import Job, compute
from mcengine.engine.cell import Cell
from mcengine.engine.populations.base import concatenate
from mcengine.engine.problem import Problem
from mcengine.engine.streams import Purpose
from mcengine.grid.catalog import Catalog


def cell_of(d, model="gaussian", mechanism="mcar", eta=0.0, **keys):
    """The model and the mechanism may be given by name."""
    parts = {"model": model, "mechanism": mechanism}
    for kind, part in parts.items():
        parts[kind] = Catalog().find(kind, part) if isinstance(part, str) else part
    if keys.get("matrix") is not None:
        keys["covariance"] = "matrix:" + blake2b(keys["matrix"].tobytes()).hexdigest()[:16]
    return Cell(d, eta=eta, **parts, **keys)


def rows_of(method, repetitions=1, seed=0, **keys):
    problem = Problem(cell_of(**keys), seed)
    return pd.DataFrame(compute(problem, [Job(method)], range(repetitions))[0])


def rows_to_test_on(problem, repetition, count):
    rng = problem.generator(repetition, Purpose.TEST)
    return concatenate(list(problem.setting(repetition).chunks(rng, count)))


def is_separated(x, y):
    """By a linear program: whether some direction raises a margin and lowers none."""
    signed = np.column_stack([x, np.ones(len(x))]) * np.where(y > 0, 1, -1)[:, None]
    return linprog(-signed.sum(axis=0), -signed, np.zeros(len(x)), bounds=(-1, 1)).fun < -1e-6


def errors_apart(left, right):
    """How many standard errors lie between the means of two independent samples."""
    left, right = np.asarray(left), np.asarray(right)
    spread = np.sqrt(left.var(ddof=1) / len(left) + right.var(ddof=1) / len(right))
    return abs(left.mean() - right.mean()) / spread


def errors_from(sample, truth):
    sample = np.asarray(sample, float)
    return abs(sample.mean() - truth) / (sample.std(ddof=1) / np.sqrt(len(sample)))
