import pytest

import mcengine
from mcengine.grid.reading import read_grid
from mcengine.reports.view.wording import method_names, shown_name
from tests.support.runs import run_here

CELL = {"methods": ["lda"], "d": 4, "n": 50, "eta": 0.3, "snr": 1, "repetitions": 3}
TREES = "sklearn.tree:DecisionTreeClassifier"


def test_labels_and_a_title_change_what_is_shown_and_recompute_nothing(tmp_path):
    before = run_here(CELL | {"mechanism": ["mcar", "fixed"]}, tmp_path).rows()
    parts = sorted((tmp_path / "risk").iterdir())
    named = {
        "title": "Gaps & <rules>",
        "methods": [{"name": "lda", "label": "LDA-MCAR"}],
        "model": {"name": "gaussian", "label": "Two clouds"},
        "mechanism": [{"name": "mcar", "label": "At random"}, "fixed"],
    }
    assert run_here(CELL | named, tmp_path).rows().equals(before)
    assert sorted((tmp_path / "risk").iterdir()) == parts
    page = mcengine.load(tmp_path).report().read_text(encoding="utf-8")
    assert "<h1>Gaps &amp; &lt;rules&gt;</h1>" in page
    assert all(text in page for text in ("LDA-MCAR", "At random"))


def test_a_label_keeps_the_options_that_its_entry_sweeps():
    methods = [
        {"name": "sparse_lda", "scale": [1, 2], "covariance_estimate": "diagonal", "label": "S"},
        {"name": "tree", "estimator": TREES, "sweep": {"max_depth": [1, 2]}, "label": "CART"},
    ]
    (experiment,) = read_grid(CELL | {"methods": methods}).experiments
    expected = ["S (scale=1)", "S (scale=2)", "CART (max_depth=1)", "CART (max_depth=2)"]
    assert method_names(experiment) == expected
    assert shown_name(experiment, experiment.methods[1], without=["scale"]) == "S"


def test_a_hash_shows_only_while_two_names_clash():
    trees = [
        {"name": "tree", "estimator": each} for each in (TREES, "sklearn.tree:ExtraTreeClassifier")
    ]
    (clashing,) = read_grid(CELL | {"methods": trees}).experiments
    assert method_names(clashing) == clashing.stored_methods
    (parted,) = read_grid(CELL | {"methods": [trees[0], trees[1] | {"label": "deep"}]}).experiments
    assert method_names(parted) == ["tree", "deep"]


def test_an_experiment_inherits_labels_only_with_their_methods():
    top = CELL | {"methods": [{"name": "lda", "label": "A"}]}
    grid = read_grid(top | {"experiment": [{}, {"methods": ["lda"]}]})
    assert [method_names(each) for each in grid.experiments] == [["A"], ["lda"]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"methods": ["lda", {"name": "sparse_lda", "label": "lda"}]}, "two methods are called"),
        ({"methods": [{"name": "lda", "label": ["a", "b"]}]}, "must be text in quotes"),
        ({"methods": [{"name": "lda", "label": "\beta"}]}, "a backslash in double quotes"),
        ({"label": "mine"}, "label belongs to a method"),
        ({"title": 7}, "title = 7, which must be text"),
        ({"experiment": [{"title": "one"}]}, "belongs at the top"),
    ],
)
def test_a_bad_name_is_refused(keys, message):
    with pytest.raises(mcengine.Error, match=message):
        read_grid(CELL | keys)
