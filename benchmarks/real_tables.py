"""Errors in percent on public tables with gaps, from 5-fold cross-validation repeated twice.
The recommended estimator is `PatternLDA()`. No classifier is tuned.
"""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.public_tables import TABLES
from benchmarks.timing import print_table
from mcengine.estimators import EMLogistic, PatternLDA, PatternLogistic, SparsePatternLDA

FOLDS, REPEATS = 5, 2
RECOMMENDED, COUNTERPART = "`PatternLDA`", "imputed LDA"
BASELINES = {
    COUNTERPART: make_pipeline(SimpleImputer(), LinearDiscriminantAnalysis()),
    "imputed logistic": make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression()),
    "boosting": HistGradientBoostingClassifier(random_state=0),
}
OURS = {
    RECOMMENDED: PatternLDA(),
    'with `"em"`': PatternLDA("em"),
    "`EMLogistic`": EMLogistic(),
    "`PatternLogistic`": PatternLogistic(),
    "`SparsePatternLDA`": SparsePatternLDA(),
}


def with_indicators(X: pd.DataFrame) -> np.ndarray:
    """For the baselines, which take only numbers. A gap stays a gap."""
    blocks = [X.select_dtypes("number")]
    for _, column in X.select_dtypes(exclude="number").items():
        blocks.append(pd.get_dummies(column, drop_first=True, dtype=float).mask(column.isna()))
    return pd.concat(blocks, axis=1).to_numpy(float)


def fold_errors(X: pd.DataFrame, y: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each classifier's error on each fold, and its costs over all the folds."""
    folds = RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=REPEATS, random_state=0)
    errors, costs = {}, {}
    for classifiers, features in (OURS, X), (BASELINES, with_indicators(X)):
        for name, classifier in classifiers.items():
            start = time.process_time()
            with warnings.catch_warnings(record=True, action="always") as caught:
                scores = cross_val_score(classifier, features, y, cv=folds, error_score="raise")
            errors[name] = 100 * (1 - scores)
            unconverged = sum(each.category is ConvergenceWarning for each in caught)
            costs[name] = {"CPU seconds": time.process_time() - start, "unconverged": unconverged}
    return pd.DataFrame(errors), pd.DataFrame(costs)


def main() -> None:
    facts, means, costs = [], {}, []
    for table in TABLES:
        X, y = table.load()
        errors, cost = fold_errors(X, y)
        costs.append(cost)
        means[table.title] = errors.mean()
        excess = errors[RECOMMENDED] - errors[COUNTERPART]
        # Folds share training rows, so the plain standard error would be far too small.
        noise = excess.std() * np.sqrt(1 / len(excess) + 1 / (FOLDS - 1))
        gappy, against = X.isna().any(axis=1).mean(), f"{excess.mean():+z.1f} ({noise:.1f})"
        facts.append([table.title, *X.shape, y.nunique(), f"{gappy:.0%}", against])
    sizes = ["table", "rows", "columns", "classes", "rows with a gap"]
    print_table([*sizes, f"{RECOMMENDED} minus {COUNTERPART} (standard error)"], facts)
    errors = pd.DataFrame(means).T
    errors.loc["mean"] = errors.mean()
    texts = pd.concat([errors.map("{:.1f}".format), sum(costs).map("{:.0f}".format)])
    print_table(["table", *texts], texts.itertuples())
