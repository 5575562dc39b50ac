import re
import warnings

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import mcengine
from mcengine.grid.reading import read_grid
from mcengine.reports.figures.layout import choose_layout
from mcengine.reports.figures.styles import looks
from mcengine.reports.view.dimensions import Selection
from tests.support.runs import run_here

CELL = {"methods": ["lda"], "d": 20, "s": 4, "n": [100, 1000], "eta": 0.3, "separation": 3}
SCALES = [round(0.2 * k, 1) for k in range(1, 12)]
# A letter of a script that hardly any font covers.
UNKNOWN = "\U00011400"


@pytest.fixture(scope="module")
def twelve(tmp_path_factory):
    methods = ["lda", {"name": "sparse_lda", "scale": SCALES}, "bayes"]
    grid = CELL | {"methods": methods, "eta": [0.1, 0.5], "repetitions": 20}
    return run_here(grid, tmp_path_factory.mktemp("twelve"))


def words(figure):
    return " ".join(" ".join(each.get_text() for each in figure.findobj(Text)).split())


def marked(axes):
    return [line for line in axes.lines if line.get_marker() != "None"]


def test_twelve_methods_are_all_drawn_and_differ_without_colour(twelve):
    figure = twelve.plot("n", color="method", eta=0.5)
    lines, (legend,) = marked(figure.axes[0]), figure.legends
    shapes = {(line.get_marker(), line.get_markerfacecolor() == "white") for line in lines}
    assert len(lines) == len(shapes) == len({line.get_color() for line in lines}) == 12
    means = twelve.rows().query("eta == 0.5").groupby(["method", "n"]).excess_risk.mean()
    solid = [line for line in figure.axes[0].lines if line.get_linestyle() == "-"]
    for line, marks, name in zip(solid, lines, legend.get_texts()[:12], strict=True):
        stored = name.get_text().removesuffix("(scale=2)")
        assert line.get_ydata() == pytest.approx(means[stored].to_numpy())
        on_the_line = np.interp(np.log(marks.get_xdata()), *np.log(line.get_xydata()).T)
        assert np.log(marks.get_ydata()) == pytest.approx(on_the_line)
    assert len({marks.get_xdata()[0] for marks in lines}) == 12
    assert "η = 0.5" in words(figure) and "For bayes it is 0 by definition" in words(figure)
    figure.draw_without_rendering()
    assert 0 <= legend.get_window_extent().x0 < legend.get_window_extent().x1 <= figure.bbox.x1
    assert legend.get_window_extent().y1 <= figure.axes[0].get_tightbbox().y0


def test_no_two_of_the_most_methods_look_alike():
    assert len({tuple(look.marker().values()) for look in looks(200)}) == 200


def test_a_method_looks_the_same_whichever_others_are_shown(twelve):
    def last(methods):
        line = marked(twelve.plot(color="method", methods=methods, eta=0.1).axes[0])[-1]
        return line.get_color(), line.get_marker()

    assert last(["sparse_lda(scale=1)", "sparse_lda(scale=2.2)"]) == last(["lda", "sparse_lda"])


def test_a_swept_option_becomes_the_axis(twelve):
    for figure in (twelve.plot("method_scale", eta=0.1, n=100), twelve.plot(eta=0.1, n=100)):
        flat, swept = marked(figure.axes[0])
        assert swept.get_xdata().tolist() == SCALES and len(set(flat.get_ydata())) == 1
        assert [text.get_text() for text in figure.legends[0].texts][:2] == ["lda", "sparse_lda"]


def test_reference_curves_take_the_colour_of_their_series(twelve):
    (axes,) = twelve.plot("n", color="eta", methods="lda", curves="prediction").axes
    dotted = [line.get_color() for line in axes.lines if line.is_dashed()]
    assert dotted == [line.get_color() for line in marked(axes)] and len(set(dotted)) == 2


def test_a_curve_outside_the_axis_is_said_and_not_in_the_legend(twelve):
    for yscale, beyond in (("linear", True), ("log", False)):
        figure = twelve.plot("n", color="eta", methods="lda", curves="bound", yscale=yscale)
        assert ("Outside the range of the vertical axis: bound" in words(figure)) == beyond
        assert any("bound" in each.get_text() for each in figure.legends[0].texts) != beyond


@pytest.mark.parametrize(
    ("asked", "inches"),
    [({"eta": 0.1}, 3.25), ({"facet": "eta"}, 6.5), ({"facet": "eta", "width": "column"}, 3.25)],
)
def test_a_pdf_fits_a_journal_and_embeds_no_type_3_font(twelve, tmp_path, asked, inches):
    settings = dict(mpl.rcParams)
    twelve.plot(methods="lda", **asked).savefig(tmp_path / "figure.pdf")
    content = (tmp_path / "figure.pdf").read_bytes()
    assert float(re.search(rb"MediaBox \[ 0 0 ([\d.]+)", content)[1]) == inches * 72
    assert b"/Type3" not in content and dict(mpl.rcParams) == settings


SIX = {"n": [20, 40], "d": [5, 6], "s": [1, 2], "eta": [0.1, 0.2], "separation": [1, 2]}
SIX |= {"sigma": [1, 2], "covariance": "ar1", "correlation": 0.1}
SIX |= {"methods": ["lda", "sparse_lda"], "repetitions": 2}


@pytest.mark.parametrize("plot", [{}, {"color": "eta"}, {"x": "d", "color": "n", "facet": "s"}])
def test_every_slice_has_the_methods_side_by_side(plot):
    (experiment,) = read_grid(SIX | {"plot": plot}).experiments
    layout = choose_layout(experiment, experiment.plot, Selection.whole(experiment))
    assert "method" in (layout.color, layout.column, layout.row)


def test_a_figure_says_what_it_leaves_out(tmp_path):
    study = run_here(SIX, tmp_path)
    figure = study.plot()
    assert all(len(marked(axes)) >= 2 for axes in figure.axes)
    assert re.search(r"Shows 1 of the 8 combinations of \S+, \S+ and \S+\.", words(figure))
    lacking = study.plot(y="n_selected", d=5, s=1, sigma=1)
    assert "There are no values for lda." in words(lacking)


def test_a_name_is_legible_or_the_user_is_told(tmp_path):
    def study_with(label):
        methods = [{"name": "lda", "label": label}, "sparse_lda"]
        return run_here(CELL | {"methods": methods, "n": 500, "repetitions": 2}, tmp_path)

    with warnings.catch_warnings(action="error"):
        # Matplotlib's first font lacks this letter, and one of its others has it.
        study_with("ℊ $x_{$").plot().savefig(tmp_path / "figure.pdf")
        assert "boxes stand for" in study_with(UNKNOWN).report().read_text(encoding="utf-8")
    with pytest.warns(UserWarning, match="missing from font"):
        study_with(UNKNOWN).plot().savefig(tmp_path / "figure.svg")


def test_the_exact_mean_is_drawn_where_it_is_known(twelve):
    figure = twelve.plot("n", methods="lda", eta=0.5)
    assert "exact mean" in words(figure) and "prediction" not in words(figure)
    (line,) = (each for each in figure.axes[0].lines if each.get_linewidth() == 2)
    rows = twelve.summary().query("method == 'lda' and eta == 0.5 and metric == 'excess_risk'")
    assert line.get_ydata() == pytest.approx(rows.expected.to_numpy())
    assert "exact mean" not in words(twelve.plot("n", methods="lda", eta=0.5, curves="bound"))


def test_the_name_of_a_claim_draws_its_bound_alone(twelve):
    methods = ["lda", "sparse_lda(scale=2)"]
    (axes,) = twelve.plot(methods=methods, eta=0.5, curves=["estimation"]).axes
    (dashed,) = (line for line in axes.lines if line.is_dashed())
    bounds = twelve.claims().query("claim == 'estimation' and eta == 0.5").bound
    assert dashed.get_ydata() == pytest.approx(bounds.to_numpy())


def solid_lines(axes):
    return [line.get_xydata() for line in axes.lines if line.get_linestyle() == "-"]


def test_an_expression_is_the_axis_and_its_other_keys_get_the_colours(twelve):
    figure = twelve.plot("d / (n * (1 - eta))", methods="lda", curves=[])
    means = twelve.rows().query("method == 'lda'").groupby(["eta", "n"]).excess_risk.mean()
    for eta, line in zip((0.1, 0.5), solid_lines(figure.axes[0]), strict=True):
        points = [(20 / (n * (1 - eta)), means[eta, n]) for n in (1000, 100)]
        assert line == pytest.approx(np.array(points))
    assert figure.axes[0].get_xlabel() == "d / (n · (1 − η))" and "η = 0.5" in words(figure)
    swept = twelve.plot("1 / method_scale", methods="sparse_lda", eta=0.1, n=100)
    assert solid_lines(swept.axes[0])[0][:, 0] == pytest.approx(1 / np.array(SCALES[::-1]))


@pytest.mark.parametrize("factors", [[10], [2, 10]])
def test_a_derived_key_gives_a_line_for_each_expression(tmp_path, factors):
    grid = CELL | {"d": [4, 8, 20], "n": [f"{k} * d" for k in factors], "repetitions": 3}
    study = run_here(grid | {"plot": {"x": "sqrt(d)"}}, tmp_path)
    means = study.rows().groupby(["d", "n"]).excess_risk.mean()
    for x, value in ((None, lambda d, n: d**0.5), ("d", lambda d, n: d), ("n", lambda d, n: n)):
        (axes,) = study.plot(x, curves=[]).axes
        expected = [[(value(d, k * d), means[d, k * d]) for d in (4, 8, 20)] for k in factors]
        assert np.array(solid_lines(axes)) == pytest.approx(np.array(expected))
    table = str(study.table(rows="d", columns="n") if factors[1:] else study.table(rows="n"))
    assert table.count("±") - 1 == len(means) and ("n = 2 * d" in table) == (2 in factors)


def test_a_plot_goes_into_the_axes_of_a_users_figure(twelve):
    figure, settings = Figure(layout="constrained"), dict(mpl.rcParams)
    left, middle, right = figure.subplots(1, 3)
    left.plot([100, 1000], [1e-7, 1e-7], ":")
    left.set_title("mine")
    assert twelve.plot("n", methods=["lda", "sparse_lda(scale=1)"], ax=left) is figure
    alone = twelve.plot("n", methods=["lda", "sparse_lda(scale=1)"], eta=0.1)
    assert np.array_equal(solid_lines(left), solid_lines(alone.axes[0]))
    assert left.get_ylim()[0] < 1e-7 and left.get_title() == "mine" and not middle.has_data()
    assert "lda" in words(left.get_legend()) and "Shows 1 of the 2 values of η" in words(left)
    twelve.plot("n", facet="eta", methods="lda", ax=[middle, right])
    assert right.get_title() == "η = 0.5, lda" and len(solid_lines(right)) == 1
    figure.draw_without_rendering()
    assert len(figure.axes) == 3 and not figure.legends and dict(mpl.rcParams) == settings
    with pytest.raises(mcengine.Error, match="2 panels, and ax holds 1"):
        twelve.plot("n", facet="eta", ax=left)


def test_the_map_shows_the_ranking(twelve):
    methods = ["lda", "sparse_lda(scale=0.6)", "sparse_lda(scale=2.2)"]
    figure = twelve.plot_winners("n", "eta", methods=methods)
    names = {
        h.get_color(): t.get_text()
        for h, t in zip(
            figure.legends[0].legend_handles[:-1], figure.legends[0].texts, strict=False
        )
    }
    drawn = {
        (names[line.get_color()], [100, 1000][round(x)], [0.1, 0.5][round(y)])
        for line in figure.axes[0].lines
        for x, y in line.get_xydata()
    }
    best = twelve.ranking(methods=methods).query("best")
    assert drawn == set(zip(best.method, best.n, best.eta, strict=True))
    assert len(np.unique(best.method)) > 1


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"x": "d"}, "d has only one value"),
        ({"x": "nn"}, "did you mean n"),
        ({"x": "n", "color": "n"}, "each key once"),
        ({"x": "d / nn"}, "uses nn.*did you mean n"),
        ({"x": "d / s"}, "d / s has only one value"),
        ({"x": "d / model"}, "model, which is not a number"),
        ({"x": "n.real"}, "not arithmetic"),
        ({"curves": "estimaton"}, "did you mean estimation"),
        ({"ax": "left"}, "ax must be"),
        ({"yscale": "logarithmic"}, "yscale"),
        ({"width": "wide"}, "width must be"),
        ({"colour": "eta"}, 'no key "colour"'),
        ({"y": "fallback_share"}, "No row chosen"),
    ],
)
def test_a_bad_request_is_explained(twelve, asked, message):
    with pytest.raises(mcengine.Error, match=message):
        twelve.plot(**asked)


def test_a_key_may_be_typed_as_the_figure_shows_it(twelve):
    typed = twelve.plot(x="η", color="Methods", N=100).axes[0]
    usual = twelve.plot(x="eta", color="method", n=100).axes[0]
    assert typed.get_xlabel() == usual.get_xlabel() and len(typed.lines) == len(usual.lines) > 1
