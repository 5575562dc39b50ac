import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import mcengine
from mcengine.reports.tables.formats import to_html, to_markdown
from mcengine.reports.tables.latex import to_latex
from mcengine.reports.tables.rounding import with_error
from mcengine.reports.tables.sheet import Entry, Sheet
from tests.support.runs import ROOT, run_here

CELL = {"d": 6, "s": 2, "n": [40, 400], "eta": 0.3, "separation": 3, "repetitions": 30}
AWKWARD = [r"[a] \input{x} 5% & $x_1^2$", "*b* <i>|#~`c` _d_ &amp;", "(e) η ≤ 10⁻³ -- é ½°£"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    methods = [
        {"name": "lda", "label": AWKWARD[0]},
        {"name": "sparse_lda", "scale": [0.5, 1], "label": AWKWARD[1]},
        {"name": "logistic", "ridge": 1, "label": AWKWARD[2]},
        "bayes",
    ]
    grid = CELL | {"methods": methods, "eta": [0.1, 0.3]}
    return run_here(grid, tmp_path_factory.mktemp("tables"))


class Cells(HTMLParser):
    """What a browser shows: each row's texts, and those that are bold."""

    def __init__(self, html):
        super().__init__()
        self.rows, self.bold, self.open = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.open.append(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, _):
        self.open.pop()

    def handle_data(self, text):
        if {"td", "th"} & set(self.open):
            self.rows[-1][-1] += text
            if self.open[-1] in ("b", "strong"):
                self.bold.append(text)


def shown(table):
    return Cells(table._repr_html_())


def from_markdown(text):
    return Cells(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def numbers(text):
    power = re.search("×10(.*)", text)
    scale = 10.0 ** int(
        power[1].translate(str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")) if power else 0
    )
    plain = text.partition("×")[0].strip("()").replace("−", "-").replace(",", "")
    return [float(part) * scale for part in plain.split(" ± ")]


@pytest.mark.parametrize(
    ("mean", "se", "text"),
    [
        (0.123456, 0.0042, "0.123 ± 0.004"),
        (0.123456, 0.00123, "0.1235 ± 0.0012"),
        (0.0999, 0.00097, "0.0999 ± 0.0010"),
        (1234.5, 47, "1,230 ± 50"),
        (-0.0001, 0.05, "0.00 ± 0.05"),
        (3.21e-7, 4e-9, "(3.21 ± 0.04)×10⁻⁷"),
        (2e-188, 1.5e-188, "(2.0 ± 1.5)×10⁻¹⁸⁸"),
        (0.25, float("nan"), "0.2500 ± ?"),
        (1.797e308, 4e307, "(1.8 ± 0.4)×10³⁰⁸"),
        (0.0, 0.0, "0 ± ?"),
    ],
)
def test_the_error_sets_the_digits(mean, se, text):
    assert with_error(mean, se) == text


@given(st.integers(-280, 12), st.floats(-9.99, 9.99), st.floats(1e-6, 10))
def test_rounding_moves_a_mean_by_much_less_than_its_error(exponent, lead, share):
    mean, se = lead * 10.0**exponent, share * 10.0**exponent
    assert numbers(with_error(mean, se)) == pytest.approx([mean, se], abs=0.18 * se)


def test_a_table_holds_the_means_of_the_rows_and_the_best_are_bold(study):
    table = study.table("excess_risk", rows="method", columns="n", eta=0.3)
    (head, *body), bold = shown(table).rows, shown(table).bold
    assert head == ["method", "n = 40", "n = 400"]
    names = [f"{AWKWARD[0]}*", *(f"{AWKWARD[1]} (scale={k})*" for k in (0.5, 1)), AWKWARD[2]]
    assert [row[0] for row in body] == [*names, "bayes"]
    assert body[-1][1:] == ["0", "0"]
    stored = ["lda", "sparse_lda(scale=0.5)", "sparse_lda(scale=1)", "logistic(ridge=1)"]
    groups = study.rows().query("eta == 0.3").groupby(["method", "n"]).excess_risk
    best = study.ranking("excess_risk", eta=0.3).set_index(["method", "n"]).best
    for method, row in zip(stored, body, strict=False):
        for n, text in zip((40, 400), row[1:], strict=True):
            values = groups.get_group((method, n))
            expected = [values.mean(), values.sem()]
            assert numbers(text) == pytest.approx(expected, abs=0.18 * values.sem())
            assert (text in bold) == best[method, n]
    assert 2 <= len(bold) <= 6
    assert "told the true Σ and prior" in table.to_latex().replace(r"$\Sigma$", "Σ")
    markdown = from_markdown(table.to_markdown())
    assert (markdown.rows, markdown.bold) == ([head, *body], bold)
    assert f"[{bold[0]}]" in str(table)


def test_the_best_are_found_again_among_the_methods_that_are_kept(study):
    table = study.table(columns="n", eta=0.3, methods=["logistic", "sparse_lda(scale=0.5)"])
    rows = shown(table).rows
    assert rows[1][0] == AWKWARD[2] and shown(table).bold == rows[2][1:]
    assert not shown(study.table(rows="eta", columns="n", methods="lda")).bold


def test_an_option_can_be_placed(study):
    rows = shown(study.table(rows=["n", "method"], columns="method_scale", eta=0.1)).rows
    assert rows[0] == ["n", "method", "–", "scale = 0.5", "scale = 1"]
    assert rows[2][:3] == ["", f"{AWKWARD[1]}*", "–"] and len(rows) == 9


def test_the_keys_of_test_can_be_placed_and_filtered(tmp_path):
    grid = CELL | {"methods": ["lda"], "n": 50, "repetitions": 4, "n_test": 200}
    study = run_here(grid | {"test": {"eta": [0.1, 0.6], "mechanism": ["mcar", "mar"]}}, tmp_path)
    rows = shown(study.table("risk", "test_mechanism", "test_eta")).rows
    assert rows[0] == ["test mechanism", "test η = 0.1", "test η = 0.6"]
    means = study.rows().groupby(["test_mechanism", "test_eta"]).risk.mean()
    mean, se = numbers(rows[2][2])
    assert rows[2][0] == "mar" and mean == pytest.approx(means["mar", 0.6], abs=se / 4)
    (line,) = study.plot("test_eta", "risk", test_mechanism="mar").axes[0].lines[:1]
    assert line.get_ydata() == pytest.approx(means["mar"].to_numpy())
    with pytest.raises(mcengine.Error, match=r"test_eta \(2 values\) and test_mechanism"):
        study.table()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"columns": "n"}, r"eta \(2 values\) also varies.*such as eta=0.1"),
        ({"rows": "n", "columns": "eta"}, r"method \(5 values\) also varies"),
        ({"columns": "n", "eta": 0.2}, "has no eta = 0.2. It has 0.1; 0.3"),
        ({"columns": "n", "etta": 0.3}, "did you mean eta"),
        ({"columns": "method"}, "each key only once"),
        ({"methods": ["bayse"]}, "did you mean bayes"),
        ({"metric": "excess"}, "did you mean excess_risk"),
        ({"metric": ["risk", "excess_risk"]}, "Give one metric by its name"),
        ({"metric": "n_selected", "methods": "lda"}, "No row chosen"),
    ],
)
def test_nothing_is_averaged_away_or_guessed(study, asked, message):
    with pytest.raises(mcengine.Error, match=message):
        study.table(**asked)


def test_arguments_may_come_from_numpy_and_pandas(study):
    expected = str(study.table(rows=["eta", "method"], n=400))
    for rows, n in (
        (np.array(["eta", "method"]), np.int64(400)),
        (pd.Index(["eta", "method"]), "400"),
    ):
        assert str(study.table(rows=rows, n=n)) == expected
    assert study.plot(eta=0.1, width=np.int64(4)).get_figwidth() == 4
    with pytest.raises(mcengine.Error, match="Give one method by its name"):
        study.compare("lda", ["logistic", "bayes"])


def test_a_caption_opens_with_the_users_text(study):
    latex = study.table(columns="n", eta=0.1).to_latex(caption="Ours at 5%.")
    assert r"\caption{Ours at 5\%. Excess risk" in latex


def test_namesakes_show_what_they_differ_in(tmp_path):
    tree = {"name": "tree", "estimator": "sklearn.tree:DecisionTreeClassifier"}
    trees = [
        tree | {"params": {"criterion": each, "ccp_alpha": 0.0}, "sweep": {"max_depth": [1]}}
        for each in ("gini", "entropy")
    ]
    methods = [{"name": "sparse_lda", "scale": [1, 2]}, {"name": "lda", "impute": ["none", "zero"]}]
    grid = CELL | {"methods": methods + trees, "n": 40, "repetitions": 2, "n_test": 50}
    study = run_here(grid, tmp_path)

    def names(**filters):
        return [row[0].rstrip("*") for row in shown(study.table(**filters)).rows[1:]]

    assert names(methods="sparse_lda") == ["sparse_lda(scale=1)", "sparse_lda(scale=2)"]
    assert names(methods="lda") == ["lda"]
    assert names(methods="tree") == [
        f"tree(criterion={c}, max_depth=1)" for c in ("gini", "entropy")
    ]
    assert study.compare("sparse_lda", "lda")["first"].tolist() == ["sparse_lda"]


@pytest.mark.parametrize(
    "methods",
    [
        [{"name": "lda", "label": "A"}, {"name": "sparse_lda", "scale": [1, 2], "label": "A"}],
        [{"name": "lda", "label": "sparse_lda"}, {"name": "sparse_lda", "scale": [1, 3]}],
    ],
)
def test_names_may_not_clash_once_an_option_is_an_axis(tmp_path, methods):
    with pytest.raises(mcengine.Error, match="two methods are called"):
        run_here(CELL | {"methods": methods}, tmp_path)


def test_a_value_of_the_model_needs_no_method(study):
    rows = shown(study.table("bayes_risk", rows="eta", n=40)).rows
    assert rows[0] == ["η", "Bayes risk"] and len(rows) == 3 and "±" not in rows[1][1]


def test_a_key_that_follows_from_another_needs_no_place(tmp_path):
    model = {"name": "table", "path": ROOT / "examples/penguins.csv", "target": "sex"}
    grid = {"model": model, "methods": ["lda"], "n": [30, 60], "eta": 0.2, "repetitions": 3}
    study = run_here(grid, tmp_path)
    assert study.rows().n_test.nunique() == 2
    assert shown(study.table(columns="n")).rows[0] == ["method", "n = 30", "n = 60"]
    assert study.plot().axes[0].lines[0].get_xdata().tolist() == [30, 60]


def test_missing_rows_are_marked(tmp_path):
    run_here(CELL | {"methods": ["lda"], "n": 40, "repetitions": 5}, tmp_path)
    kept = set(tmp_path.glob("risk/*"))
    run_here(CELL | {"methods": ["lda"]}, tmp_path)
    for part in set(tmp_path.glob("risk/*")) - kept:
        part.unlink()
    table = mcengine.load(tmp_path).table(columns="n")
    assert shown(table).rows[1][1].endswith("‡") and shown(table).rows[1][2] == "–"
    assert "not stored yet" in table.to_markdown()
    assert "repetitions failed" in mcengine.load(tmp_path).plot().texts[0].get_text()


@given(st.text(r"ab1 \`*_[]<>|&~$#!();:-", min_size=1).map(lambda text: f"{text.strip()}."))
def test_any_name_stays_text_in_markdown_and_html(name):
    name = " ".join(name.split())
    sheet = Sheet([[Entry(name)]], [[Entry(name)]], 1, "")
    assert from_markdown(to_markdown(sheet)).rows == Cells(to_html(sheet)).rows == [[name]] * 2


def test_latex_compiles_and_prints_the_names(study, tmp_path):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext on the PATH; .ci/run installs them")
    study.table("risk", ["method"], ["eta", "n"]).to_latex(tmp_path / "one.tex")
    study.table("risk", ["n", "eta"], "method").to_latex(tmp_path / "bare.tex", caption=False)
    long = Sheet([[Entry("(x")]], [[Entry(name)] for name in AWKWARD * 30], 1, AWKWARD[0])
    (tmp_path / "long.tex").write_text(to_latex(long), encoding="utf-8")
    numbers = [Entry("(3.21 ± 0.04)×10⁻⁷", bold=True)] * 14
    lines = [[Entry("W" * 40), Entry("a_long_name(with=options)\x1b"), *numbers]] * 50
    wide = Sheet([[Entry("η = 0.125")] * 16], lines, 2, "Wide.")
    (tmp_path / "wide.tex").write_text(to_latex(wide), encoding="utf-8")
    assert to_latex(wide).count("3.21") == 14 * 50
    files = [*tmp_path.glob("*.tex"), *(study.report().parent / "tables").iterdir()]
    texts = [file.read_text(encoding="utf-8") for file in files]
    # The bare table is the user's to fit.
    texts = [rf"\resizebox{{3in}}{{!}}{{{t}}}" if "caption" not in t else t for t in texts]
    needs = {re.search(r"% Needs (.*)\.", text)[1] for text in texts}
    document = [r"\documentclass{article}", *needs, r"\begin{document}", *texts, r"\end{document}"]
    (tmp_path / "all.tex").write_text("\n".join(document), encoding="utf-8")
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "errors": "replace"}
    done = subprocess.run(["pdflatex", "-halt-on-error", "-no-shell-escape", "all.tex"], **options)
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.search("Overfull|Float too large", done.stdout), done.stdout
    assert "Type 3" not in subprocess.run(["pdffonts", "all.pdf"], **options).stdout
    printed = subprocess.run(["pdftotext", "all.pdf", "-"], **options).stdout
    assert len(files) > 6
    assert all(text in printed for text in (r"[a] \input{x} 5% & $x", "*b* <i>|#", "&amp;", "--"))


def test_latex_says_when_it_needs_another_engine():
    sheet = Sheet([[Entry("质心")]], [[Entry("η é ħ ς")]], 1, "")
    assert "% Needs XeLaTeX or LuaLaTeX, with a font that has 质心ħ." in to_latex(sheet)
