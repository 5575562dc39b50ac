"""With default settings, each estimator keeps up with an imputer before scikit-learn's model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mcengine.estimators import PatternLDA, PatternLogistic, SparsePatternLDA
from tests.support.runs import ROOT


@pytest.mark.parametrize("eta", [0, 0.2])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (PatternLDA, LinearDiscriminantAnalysis),
        (SparsePatternLDA, LinearDiscriminantAnalysis),
        (PatternLogistic, LogisticRegression),
    ],
)
def test_on_the_penguins(ours, theirs, eta):
    table = pd.read_csv(ROOT / "examples/penguins.csv").dropna(subset="sex")
    x = pd.get_dummies(table.drop(columns="sex"), drop_first=True, dtype=float)
    x = x.mask(np.random.default_rng(0).random(x.shape) < eta)
    imputed = make_pipeline(SimpleImputer(), StandardScaler(), theirs())
    floor = cross_val_score(imputed, x, table.sex).mean() - 0.02
    assert cross_val_score(ours(), x, table.sex).mean() > floor
