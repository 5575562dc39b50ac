import re
import warnings

import matplotlib as mpl
import numpy as np
import pytest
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
SIX |= {"sigma": [1, 2], "methods": ["lda", "sparse_lda"], "repetitions": 2}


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


def test_a_name_is_legible_or_the_figure_says_why_not(tmp_path):
    def figure_with(label):
        methods = [{"name": "lda", "label": label}, "sparse_lda"]
        return run_here(CELL | {"methods": methods, "repetitions": 2}, tmp_path).plot()

    with warnings.catch_warnings(action="error"):
        # Matplotlib's own font lacks this letter, and one of its others has it.
        figure = figure_with("ℊ $x_{$")
        figure.savefig(tmp_path / "figure.pdf")
    assert len(figure.legends[0].texts[0].get_fontfamily()) == 2 and "Boxes" not in words(figure)
    with pytest.warns(UserWarning, match="U\\+11400"):
        assert "Boxes stand for characters" in words(figure_with(UNKNOWN))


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
        ({"yscale": "logarithmic"}, "yscale"),
        ({"width": "wide"}, "width must be"),
        ({"colour": "eta"}, 'no key "colour"'),
        ({"y": "fallback_share"}, "No row chosen"),
    ],
)
def test_a_bad_request_is_explained(twelve, asked, message):
    with pytest.raises(mcengine.Error, match=message):
        twelve.plot(**asked)
