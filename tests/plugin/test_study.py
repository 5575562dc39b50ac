"""Plugins through a whole study: rows, storage, verdicts and figures."""

import re
import shutil

import duckdb
import numpy as np
import pandas as pd
import polars
import pytest

import mcengine
from mcengine.study.planning import plan
from mcengine.study.replaying import replay
from tests.support.plugins import CENTROIDS, HEADER, KEYS, plugin_grid, run_plugin, without_hash
from tests.support.runs import ROOT, assert_same_bits, run_here, stored, write_grid

EXAMPLE = (ROOT / "examples/mine.py").read_text("utf-8")
WHOLE = {
    "methods": ["lda", {"name": "soft_lda", "scale": [0.5, 1]}],
    "metrics": ["kept"],
    "model": ["gaussian", {"name": "spiked", "spike": [1, 3]}],
    "mechanism": ["mcar", "dropout"],
    "s": 2,
    "n": [80, 800],
}


def parts(out, table):
    return {path.name for path in (out / table).iterdir()}


def test_a_method_over_the_means_equals_lda_and_sees_its_classes_in_the_public_order(tmp_path):
    source = """
    @plugin.method
    def from_rows(X, y, sizes, counts, means, covariance):
        for k, label in enumerate((-1, 1)):
            assert sizes[k] == np.sum(y == label)
            assert (counts[k] == np.isfinite(X[y == label]).sum(axis=0)).all()
            assert np.allclose(means[k], np.nanmean(X[y == label], axis=0))
        weights = np.linalg.solve(covariance, means[1] - means[0])
        rule = plugin.LinearRule(weights, means.mean(axis=0))
        X[:], means[:], covariance[:], weights[:] = 0, 0, 0, 0
        return rule
    """
    (tmp_path / "second.py").write_text(HEADER + CENTROIDS)
    keys = {"plugins": ["mine.py", "second.py"], "methods": ["from_rows", "centroids", "lda"]}
    rows = run_plugin(tmp_path, source, **keys, d=40, sigma=2).rows()
    assert set(rows.evaluated_by) == {"exact"}
    risks = rows.risk.to_numpy().reshape(3, 4)
    np.testing.assert_allclose(risks[:2], [risks[2]] * 2, rtol=1e-7)


def test_the_pool_gives_the_bits_of_one_process_and_replays(tmp_path):
    grid = plugin_grid(tmp_path, EXAMPLE, **WHOLE | {"n": 80})
    assert plan(grid, tmp_path / "pool").rows_to_do == 6 * 6 * 4
    here, pool = run_here(grid, tmp_path / "here"), run_here(grid, tmp_path / "pool", workers=2)
    assert pool.complete
    assert_same_bits(here.path, pool.path)
    pd.testing.assert_frame_equal(here.rows(), pool.rows(), check_exact=True)
    (tmp_path / "mine.py").unlink()
    checked = replay(pool.path, None, None, 60)
    assert (checked.rows, checked.mismatches) == (60, [])


def test_options_are_typed_columns_and_every_reader_joins_them(tmp_path):
    study = run_plugin(tmp_path, EXAMPLE, **WHOLE)
    rows, out = study.rows(), study.path
    assert set(without_hash(rows.model)) == {"gaussian", "spiked(spike=1)", "spiked(spike=3)"}
    for frame in (rows, study.summary(), study.claims()):
        assert set(frame.model_spike.dropna()) == {1.0, 3.0}
        assert set(frame.method_scale.dropna()) == {0.5, 1.0}
    assert list(stored(out)) == list(stored(ROOT / "tests/data/format_1/stored"))
    query = f"""SELECT avg(value) FROM '{out}/metrics/*.parquet'
        JOIN '{out}/cells.parquet' USING (cell) WHERE model_spike = 3"""
    assert duckdb.sql(query).fetchall()[0][0] == pytest.approx(
        rows.query("model_spike == 3").kept.mean()
    )
    assert len(polars.read_parquet(out / "metrics")) == len(pd.read_parquet(out / "metrics")) == 144
    assert set(rows.query("method == 'lda'").kept) == {6}
    fewer = study.compare("soft_lda", "lda", metric="kept").difference
    assert fewer.mean() == pytest.approx(rows.query("method_scale == 1").kept.mean() - 6)
    run_plugin(tmp_path, EXAMPLE, **WHOLE | {"model": {"name": "spiked", "spike": 7}})
    cells = pd.read_parquet(out / "cells.parquet")
    assert len(stored(out).merge(cells, on="cell")) == len(stored(out)) == 192


def test_another_metric_computes_only_that(tmp_path, monkeypatch):
    out = run_plugin(tmp_path, EXAMPLE, **WHOLE | {"metrics": []}).path
    before = parts(out, "risk")
    with monkeypatch.context() as patch:
        patch.setattr("mcengine.engine.risk.blind.independent_risk", None)
        later = run_plugin(tmp_path, EXAMPLE, **WHOLE)
    assert later.complete
    assert parts(out, "risk") == before
    pd.testing.assert_frame_equal(
        later.rows(), run_plugin(tmp_path, EXAMPLE, "new", **WHOLE).rows()
    )


def test_an_edit_recomputes_only_what_can_reach_it(tmp_path):
    first = run_plugin(tmp_path, EXAMPLE, **WHOLE)
    claims, before = first.claims(), [parts(first.path, name) for name in ("risk", "metrics")]
    edited = EXAMPLE.replace("return s * np", "return FACTOR * s * np").replace(
        "# index", "# Index"
    )
    edited = (
        edited.replace("features that", "columns that") + "\nimport math\nFACTOR = math.sqrt(4)\n"
    )
    second = run_plugin(tmp_path, edited, **WHOLE)
    assert [parts(first.path, name) for name in ("risk", "metrics")] == before
    own = claims.claim == "my_rate"
    np.testing.assert_allclose(second.claims().bound[own], 2 * claims.bound[own])

    # A mended model is a new model, and sees the same random numbers.
    rows = first.rows()
    mended = run_plugin(
        tmp_path, EXAMPLE.replace("[-half, half]", "[-1 * half, half]"), **WHOLE
    ).rows()
    assert ((mended.cell == rows.cell) == (rows.model == "gaussian")).all()
    assert mended.risk.tolist() == rows.risk.tolist()


def test_a_folder_reports_without_running_code_and_continues_as_a_copy(tmp_path, monkeypatch):
    marker = tmp_path / "ran"
    np.save(tmp_path / "matrix.npy", np.eye(6) + 0.2)
    source = f"{EXAMPLE}\nopen({str(marker)!r}, 'w').close()"
    keys = WHOLE | {
        "covariance": "matrix.npy",
        "mechanism": "mcar",
        "model": ["gaussian", "spiked"],
    }
    study = run_plugin(tmp_path, source, **keys)
    claims, copy = study.claims(), shutil.copytree(study.path, tmp_path / "elsewhere/copy")
    for name in ("ran", "mine.py", "matrix.npy"):
        (tmp_path / name).unlink()
    pd.testing.assert_frame_equal(mcengine.load(copy).claims(), claims)
    page = mcengine.load(copy).report().read_text("utf-8")
    assert not marker.exists()
    assert "The excess risk of soft_lda is at most" in page
    assert "“Gaussian classes with one strong direction" in page
    grid = write_grid(
        copy, (copy / "grid.toml").read_text().replace("repetitions = 4", "repetitions = 5")
    )
    monkeypatch.chdir(tmp_path)
    assert run_here(grid, None).complete
    assert len(stored(copy)) == 4 * 3 * 5


CLAIMS = """
@plugin.claim(method="centroids")
def generous(d, n):
    return 5 * d / n

@plugin.claim(method="centroids")
def bold(d, n):
    return None if n < 100 else d / n / 100

@plugin.claim(method="lda", metric="size", side="above")
def uses_all(d):
    return d - 0.5

@plugin.claim(method="sparse_lda")
def by_option(method_scale, beta):
    return 1.0

@plugin.claim(metric="bayes_risk")
def broken(n):
    return 1 / (n - 80)

@plugin.metric
def size(rule):
    return np.count_nonzero(rule.weights) + rule.weights[0] / 100
"""


def test_claims_are_judged_and_drawn_like_built_in_ones(tmp_path):
    keys = {"methods": ["lda", "centroids", "sparse_lda"], "metrics": ["size"], "n": [80, 800]}
    study = run_plugin(tmp_path, CENTROIDS + CLAIMS, **keys, repetitions=60)
    table = study.claims().groupby("claim")
    assert table.get_group("generous").verdict.tolist() == ["holds", "holds"]
    assert table.get_group("generous").bound.tolist() == [0.375, 0.0375]
    assert table.get_group("bold").verdict.tolist() == ["not_applicable", "violated"]
    assert table.get_group("uses_all").verdict.tolist() == ["holds", "holds"]
    assert set(table.get_group("by_option").reason) == {"needs the key beta"}
    assert table.get_group("broken").verdict.tolist() == ["not_applicable", "violated"]
    assert (
        "claim broken in mine.py, line 27, raised ZeroD" in table.get_group("broken").reason.iloc[0]
    )
    drawn = "".join(path.read_text("utf-8") for path in study.report().parent.glob("figures/*.svg"))
    assert {"generous", "bold", "uses_all"} <= set(re.findall(r"<!-- (\w+) -->", drawn))


def test_a_figure_places_options(tmp_path):
    plot = {"x": "method_scale", "color": "model_spike", "facet": "n"}
    study = run_plugin(tmp_path, EXAMPLE, **WHOLE | {"mechanism": "mcar", "plot": plot})
    drawn = "".join(path.read_text("utf-8") for path in study.report().parent.glob("figures/*.svg"))
    assert {"scale", "spike = 1", "spike = 3"} <= set(re.findall(r"<!-- (.+) -->", drawn))


def test_a_metric_is_null_where_an_input_is_unknown_and_precision_sets_its_repetitions(tmp_path):
    source = """
    @plugin.metric
    def mse(probabilities, posterior):
        return np.mean((probabilities - posterior) ** 2)

    @plugin.metric
    def agreement(rule, X, scores, population):
        assert np.allclose(rule.decision_function(X), scores)
        return population.means[1, 0] + population.prior + population.covariance[0, 0]
    """
    keys = {"methods": ["lda", "perceptron", "bayes"], "metrics": ["mse", "agreement"], "d": 4}
    keys |= {"evaluation": "test_set", "precision": 0.01, "max_repetitions": 8, "prior": 0.3}
    study = run_plugin(tmp_path, source, **keys)
    rows = study.rows()
    assert (study.complete, len(rows)) == (True, 24)
    np.testing.assert_allclose(rows.mse, rows.probability_mse, atol=1e-12)
    assert rows.mse.isna().sum() == 8
    np.testing.assert_allclose(rows.agreement, 0.5 + 0.3 + 1)


def test_options_arrive_with_the_type_of_their_default(tmp_path):
    source = """
    @plugin.method
    def own(d, real=1.0, whole=1, flag=False, text="a", free=None, vector=np.ones(2), rows=[[1]]):
        assert rows == [[2, 3]]
        given = [real, whole, flag, text, free, vector]
        assert [type(each) for each in given] == [float, int, bool, str, int, np.ndarray]
        return plugin.LinearRule(np.resize(2 * vector, d))
    """
    options = {"real": 2, "whole": 3.0, "flag": True, "text": "b, c", "free": 4, "vector": [1, -1]}
    options["rows"] = [[2, 3]]
    rows = run_plugin(tmp_path, source, methods={"name": "own", **options}).rows()
    title = "own(flag=true, free=4, real=2, rows=[[2, 3]], text='b, c', vector=[1, -1], whole=3)"
    assert without_hash(rows.method).tolist() == [title] * 4
    assert [rows[f"method_{name}"].dtype.kind for name in options] == list("fibOiOO")


DATA = """
@plugin.model
def from_file(means=Path(__file__).parent / "means.txt"):
    return plugin.GaussianClasses(np.loadtxt(means))
"""


def test_a_data_file_counts_by_its_content_and_is_copied(tmp_path):
    keys = {"model": "from_file", "d": 2, "separation": None}
    for name, text in (
        ("means.txt", "0 0\n1 1"),
        ("same.txt", "0 0\n1 1"),
        ("far.txt", "0 0\n3 3"),
    ):
        (tmp_path / name).write_text(text)
    first = run_plugin(tmp_path, DATA, **keys).rows()
    keys["model"] = {"name": "from_file", "means": ["same.txt", "far.txt"]}
    rows = run_plugin(tmp_path, DATA, **keys).rows()
    assert rows.model_means.tolist() == ["same.txt"] * 4 + ["far.txt"] * 4
    assert (rows.cell[:4] == first.cell).all()
    assert len(stored(tmp_path / "out")) == 8
    for path in tmp_path.glob("*.txt"):
        path.unlink()
    assert not replay(tmp_path / "out", None, None, 8).mismatches


@pytest.mark.parametrize("parameters", ["X, means", "means"])
def test_variants_that_return_one_shared_object_keep_their_own_risks(tmp_path, parameters):
    source = f"""
    class Shared:
        def predict(self, X):
            return np.where(np.nansum(X * self.weights, axis=1) > 0, 1, -1)

    ONE = Shared()

    @plugin.method
    def own({parameters}, sign=1):
        ONE.weights = sign * (means[1] - means[0])
        return ONE
    """
    rows = run_plugin(tmp_path, source, methods={"name": "own", "sign": [1, -1]}).rows()
    np.testing.assert_allclose(rows.risk.to_numpy().reshape(2, 4).sum(axis=0), 1, atol=0.01)


def test_an_installed_module_is_a_plugin_and_an_edit_reaches_this_process(tmp_path, monkeypatch):
    (package := tmp_path / "site/their_study").mkdir(parents=True)
    (package / "__init__.py").write_text("from their_study.rules import centroids")
    monkeypatch.syspath_prepend(package.parent)
    risks = []
    for source in (CENTROIDS, CENTROIDS.replace("means[1] - means[0]", "-(means[1] - means[0])")):
        (package / "rules.py").write_text(HEADER + source)
        grid = KEYS | {"plugins": "their_study", "methods": ["centroids"]}
        risks.append(run_here(grid, tmp_path / "out").rows().risk)
    np.testing.assert_allclose(risks[0] + risks[1], 1)


def test_a_users_name_wins_and_no_claim_takes_it_for_the_built_in_one(tmp_path, capsys):
    ours = run_here(KEYS | {"mechanism": "mcar"}, tmp_path / "ours").claims()
    study = run_plugin(tmp_path, CENTROIDS.replace("centroids", "lda"))
    assert "your method lda takes the name of a built-in one" in capsys.readouterr().err
    assert study.rows().method.str.startswith("lda@").all()
    assert set(ours.claim) - set(study.claims().claim) == {"estimation"}


def test_an_edit_of_the_file_in_a_results_folder_counts(tmp_path):
    first = run_plugin(tmp_path, CENTROIDS, methods="centroids")
    risks, (file,) = first.rows().risk, first.path.rglob("mine.py")
    file.write_text(file.read_text().replace("means[1] - means[0]", "means[0] - means[1]"))
    np.testing.assert_allclose(risks + run_here(first.path / "grid.toml", None).rows().risk, 1)
