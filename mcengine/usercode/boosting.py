"""What XGBoost, LightGBM and CatBoost need, so that they work as users write them."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

_CPU_COUNT = "LOKY_MAX_CPU_COUNT"
_WAYS_TO_BE_QUIET = {"verbose", "silent", "logging_level", "verbose_eval"}


def nested_params(classifier: Any) -> dict[str, Any]:
    return dict(classifier.get_params(deep=True)) if hasattr(classifier, "get_params") else {}


def _holds(library: str, classifier: Any) -> list[Any]:
    """The classifier's parts from this library, also inside a pipeline or a search."""
    parts = classifier, *nested_params(classifier).values()
    return [part for part in parts if _is_from(library, type(part))]


def _is_from(library: str, kind: Any) -> bool:
    return any(
        each.__module__.partition(".")[0] == library for each in getattr(kind, "__mro__", ())
    )


def seeds_itself(factory: Any, params: Mapping[str, Any]) -> bool:
    """CatBoost has two names for its seed, and refuses to be given both."""
    return "random_seed" in params and _is_from("catboost", factory)


def refused_our_labels(error: BaseException) -> bool:
    """XGBoost takes only the labels 0 and 1."""
    return isinstance(error, ValueError) and "Invalid classes inferred" in str(error)


def override_n_jobs(classifier: Any) -> None:
    """An explicit number of threads would overrule the limit on OpenMP."""
    for part in _holds("xgboost", classifier) + _holds("lightgbm", classifier):
        if getattr(part, "n_jobs", None) is not None:
            part.set_params(n_jobs=1)


@contextmanager
def one_core() -> Iterator[None]:
    """LightGBM asks joblib how many cores there are, and CatBoost counts them itself."""
    before = os.environ.get(_CPU_COUNT)
    with ExitStack() as stack:
        os.environ[_CPU_COUNT] = "1"
        if before is None:
            stack.callback(os.environ.pop, _CPU_COUNT, None)
        else:
            stack.callback(os.environ.update, {_CPU_COUNT: before})
        if kind := getattr(sys.modules.get("catboost"), "CatBoostClassifier", None):
            for name in ("fit", "predict", "predict_proba"):
                stack.callback(setattr, kind, name, original := getattr(kind, name))
                setattr(kind, name, _tame_fit(original) if name == "fit" else _one_thread(original))
        yield


def _tame_fit(fit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(fit)
    def tamed(self: Any, *arguments: Any, **options: Any) -> Any:
        if not self.is_fitted():
            # Left alone, all workers would write their logs into one folder and to the terminal.
            self.set_params(thread_count=1, allow_writing_files=False)
            if not _WAYS_TO_BE_QUIET & {*self.get_params(), *options}:
                self.set_params(silent=True)
        return fit(self, *arguments, **options)

    return tamed


def _one_thread(predict: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(predict)
    def limited(self: Any, *arguments: Any, **options: Any) -> Any:
        return predict(self, *arguments, **options | {"thread_count": 1})

    return limited
