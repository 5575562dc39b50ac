"""scikit-learn classifiers for real tables with gaps. Start with `PatternLDA`.

They take arrays and DataFrames as loaded, with NaN, None or `pd.NA` for a gap. Text and categories
become indicators, and each column is centred and scaled inside, so units do not matter.
"""

from mcengine.estimators.discriminant import PatternLDA, SparsePatternLDA
from mcengine.estimators.em_logistic import EMLogistic
from mcengine.estimators.logistic import PatternLogistic
from mcengine.estimators.perceptron import PatternPerceptron

__all__ = ["EMLogistic", "PatternLDA", "PatternLogistic", "PatternPerceptron", "SparsePatternLDA"]
