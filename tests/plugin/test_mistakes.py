"""What a newcomer gets wrong is told with the function and the mend, before any work."""

import pytest
from click.testing import CliRunner

from mcengine.cli import main
from mcengine.errors import UsageError
from tests.support.plugins import CENTROIDS, HEADER, plugin_grid, run_plugin
from tests.support.runs import ROOT


def function(kind, parameters, body):
    """The function `own`, and the keys with which a grid uses it."""
    keys = {
        "model": {"model": "own", "separation": None},
        "mechanism": {"mechanism": "own", "eta": 0.3 if "eta" in parameters else None},
        "method": {"methods": ["own"]},
        "metric": {"metrics": ["own"]},
    }
    return f"@plugin.{kind}\ndef own({parameters}):\n    {body}\n", keys.get(kind, {})


def sampler(x="rng.standard_normal((rows, d))", y="rng.choice([-1, 1], rows)", posterior="None"):
    return function(
        "model", "d", f"return plugin.Sampler(lambda rng, rows: ({x}, {y}), {posterior})"
    )


def gaps(posterior="None", draw="lambda rng, X, y: X > 1"):
    return function("mechanism", "", f"return plugin.Gaps({draw}, {posterior})")


def classes(*arguments):
    return function("model", "d", f"return plugin.GaussianClasses({', '.join(arguments)})")


def classifier(predict, predict_proba=None):
    members = f"predict=lambda X: {predict}"
    members += f", predict_proba=lambda X: {predict_proba}" if predict_proba else ""
    return function("method", "X", f"return __import__('types').SimpleNamespace({members})")


MEANS, ONES, UNSEEDED = "np.eye(2, d)", "np.ones(len(X))", "np.random.default_rng()"
OWN_GENERATOR = """
@plugin.model
def own(d):
    own = np.random.default_rng(0)
    return plugin.Sampler(lambda rng, rows: (own.random((rows, d)), own.choice([-1, 1], rows)))
"""
MISTAKES = [
    (function("method", "means", "return (1"), "SyntaxError in mine.py, line 6"),
    (("import nowhere", {}), "line 4: ModuleNotFoundError"),
    (("def own(): pass", {}), "has no marked function"),
    (function("method", "mean", "pass"), "method own asks for mean, .* did you mean means"),
    (function("method", "x", "pass"), "did you mean X"),
    (function("model", "d, X", "pass"), "A model may ask for rng, d, s"),
    (function("method", "X, rng=None", "pass"), "remove the default"),
    (function("method", "**keys", "pass"), "filled by name"),
    (function("method", "means, beta", "pass"), "method own asks for beta, which the cells"),
    (function("model", "d, beta", "pass"), "beta is required, since the model own asks"),
    (function("method", "means", "pass"), "method own in mine.py: .*return statement missing"),
    (function("method", "means", "return means[1]"), "must return a LinearRule"),
    (function("method", "means", "return plugin.LinearRule(means)"), r"shape \(d,\), not \(2, 6\)"),
    (function("method", "d", "return plugin.LinearRule([1, 2])"), r"\(d,\) = \(6,\), not \(2,\)"),
    (function("method", "X", "return plugin.LinearRule(X.mean(axis=0))"), "own.*weights.*NaN"),
    (
        function("method", "d", f"return plugin.LinearRule({UNSEEDED}.random(d))"),
        "own gives different",
    ),
    (classifier("np.arange(len(X)) % 2"), r"method own.*2 \* y - 1"),
    (classifier(ONES, "np.full((len(X), 2), 7.0)"), "between 0 and 1"),
    (classifier(ONES, "np.full((len(X), 2), 0.7)"), "must sum to 1"),
    (classes("np.eye(d, 2)"), r"model own.*\(2, d\), one row per class"),
    (classes("np.eye(2)"), "must have d = 6 features, not 2"),
    (classes(MEANS, "np.ones((d, d))"), "not positive definite"),
    (classes(MEANS, "np.tri(d)"), "not symmetric"),
    (classes(MEANS, "0"), "positive variances"),
    (classes(MEANS, "prior=1"), "strictly between 0 and 1"),
    (classes("np.random.randn(2, d)"), "must ask for rng"),
    (
        function("model", "d", "return np.zeros((9, d)), np.ones(9)"),
        "must return a GaussianClasses",
    ),
    (sampler(y="rng.integers(0, 2, rows)"), r"model own.*labels of draw.*2 \* y - 1"),
    (sampler(x="np.zeros((d, rows))"), r"\(rows, d\)"),
    (sampler(x="np.full((rows, d), np.nan)"), "holds NaN"),
    (sampler(x=f"{UNSEEDED}.random((rows, d))"), "model own gives different results"),
    (sampler(x="np.ones((rows, d))", y="np.resize([-1, 1], rows)"), "same rows from every seed"),
    ((OWN_GENERATOR, sampler()[1]), "model own gives different results"),
    ((function("claim", "n", "pass")[0] + "def own(): pass", {}), "claim own is defined twice"),
    (function("claim", "covariance", "pass"), "a claim gets no matrices"),
    (function("method", "means, files=(Path('a'), Path('b'))", "pass"), "give each an option"),
    (("open(Path(__file__).parent / 'data.csv')", {}), "option whose default is a Path"),
    (function("mechanism", "rng, d", "return rng.random(d) < 0.5"), r"mechanism own.*\(rows, d\)"),
    (function("mechanism", "rng, X", "return rng.random(X.shape)"), "must be booleans"),
    (function("mechanism", "X", f"return {UNSEEDED}.random(X.shape) < 0.3"), "own gives different"),
    (function("metric", "rule", "return rule.weights"), "metric own.*one number"),
    (function("metric", "rule", "return np.nan"), "unless it is None, must be finite"),
    *(
        ((f"@plugin.metric\ndef {name}(y): pass", {}), f"metric {name} has the name of a built-in")
        for name in ("risk", "experiment", "method_scale")
    ),
    (function('metric(better="low")', "y", "pass"), '"lower" or "higher"'),
    (gaps("lambda X: np.full(len(X), 1.5)"), r"mechanism own.*\(line 6\) must lie between 0 and 1"),
    (gaps(draw="lambda rng, X, y: X[0] > 0"), r"mechanism own.*X.shape"),
    (function("mechanism", "X", "return plugin.Gaps(abs)"), "only its draw may ask"),
    (
        function("method", "d", "return plugin.Discriminant(np.ones(d), 0, np.ones((d, d)))"),
        "definite",
    ),
    (classes(MEANS, "plugin.FactorCovariance(np.ones((2, d)), 1)"), r"\(d, r\)"),
    ((CENTROIDS * 2, {}), "centroids is defined twice"),
    ((CENTROIDS, {"plugins": ["mine.py", "other.py"]}), "also in mine.py"),
    ((CENTROIDS, {"methods": ["centroid"]}), "did you mean centroids"),
    ((CENTROIDS, {"model": "centroids"}), "is a method, and not a model"),
    (function('claim(method="ldaa")', "n", "pass"), "claim own .* did you mean lda"),
    (function('claim(metric="excess")', "n", "pass"), "did you mean excess_risk"),
    (function('claim(side="upper")', "n", "pass"), '"below" or "above"'),
    (function("claim", "method_scal", "pass"), "did you mean method_scale"),
    ((function("method", "d, k=1", "pass")[0], {"methods": {"name": "own", "k": "a"}}), "a number"),
    ((function("method", "d, k=1", "pass")[0], {"k": 2}), 'write { name = "own", k = … }'),
]


@pytest.mark.parametrize(("case", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named_before_any_work(tmp_path, case, message):
    (tmp_path / "other.py").write_text(HEADER + CENTROIDS.replace("[1] -", "[1] +"))
    with pytest.raises(UsageError, match=f"(?s){message}"):
        run_plugin(tmp_path, case[0], **case[1])
    assert not (tmp_path / "out").exists()


RAISES = {
    "model": ("rng, d", "plugin.GaussianClasses(np.eye(2, d))", "rng.random() < 0.5"),
    "mechanism": (
        "rng, rows, d, eta",
        "rng.random((rows, d)) < eta",
        "(rows > 1000 and rng.random() < 0.3)",
    ),
    "method": ("means, sizes", "plugin.LinearRule(means[1])", "sizes[0] % 2"),
    "metric": ("rule", "1", "rule.weights[0] > rule.weights[1]"),
}


@pytest.mark.parametrize("kind", RAISES)
def test_a_component_that_raises_fails_only_its_own_rows(tmp_path, kind):
    parameters, result, condition = RAISES[kind]
    source, _ = function(kind, parameters, f"assert not {condition}, 'oh'\n    return {result}")
    keys = {
        "model": {"model": ["gaussian", "own"]},
        "mechanism": {"mechanism": ["mcar", "own"]},
        "method": {"methods": ["lda", "own"]},
        "metric": {"metrics": ["own"]},
    }
    study = run_plugin(tmp_path, source, **keys[kind], repetitions=16)
    rows, failures = study.rows(), study.failures()
    assert 0 < len(failures) < 16
    assert set(failures.error) == {f"{kind} own in mine.py, line 6, raised AssertionError: oh"}
    assert len(rows.query("model == 'gaussian' and mechanism == 'mcar' and method == 'lda'")) == 16
    assert (rows.own.count() + 16 if kind == "metric" else len(rows)) == 32 - len(failures)
    assert not study.complete
    assert study.summary().failures.max() == len(failures)


def check(grid):
    return CliRunner().invoke(main, ["check", str(grid)], catch_exceptions=False)


def test_check_passes_the_example_and_prints_the_missing_share():
    result = check(ROOT / "examples/plugin.toml")
    assert result.exit_code == 0
    assert "missing share 0.15" in result.stdout
    assert result.stdout.count("ok  ") == 6


def test_check_sets_a_posterior_against_the_labels_and_tries_the_claims(tmp_path):
    source, keys = sampler(posterior="lambda X: 1 / (1 + np.exp(-np.nansum(X, axis=1)))")
    source += "@plugin.claim\ndef holds(n):\n    return n > 1"
    result = check(plugin_grid(tmp_path, source, **keys))
    assert result.exit_code == 1
    assert "the posterior of model own misses the labels" in result.stderr
    assert "claim holds in mine.py: it must return the bound itself" in result.stderr


def test_check_names_the_mechanism_that_hides_a_known_posterior(tmp_path):
    source = classes(MEANS)[0] + "@plugin.mechanism\ndef large(X):\n    return X > 1"
    keys = {"model": "own", "mechanism": "large", "separation": None, "eta": None}
    assert (
        "the mechanism large gives no posterior"
        in check(plugin_grid(tmp_path, source, **keys)).stdout
    )
