"""No row may come from other code or other inputs than those that it is stored under."""

import importlib
import sqlite3
import sys
from contextlib import closing
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest

from mcengine.engine.block import compute
from mcengine.engine.problem import Problem
from mcengine.grid.reading import read_grid
from mcengine.usercode import reads
from mcengine.usercode.files import Code
from mcengine.usercode.named_files import named_files
from tests.support.plugins import CENTROIDS, HEADER, KEYS, plugin_grid, run_plugin
from tests.support.runs import run_here, write_grid

SIGNED = CENTROIDS.replace("means[1] - means[0]", "lab.SIGN * (means[1] - means[0])")


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A folder on the path, and a process that has met none of its modules."""
    (folder := tmp_path / "library").mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield folder
    for name in ("lab", "lab.signs", "signs", "theirs"):
        sys.modules.pop(name, None)


def write_sign(path, sign):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"SIGN = {sign}")
    importlib.invalidate_caches()


@pytest.mark.parametrize(
    ("source", "edited"),
    [
        ("import lab" + SIGNED, "lab.py"),
        ("import lab" + SIGNED, "signs.py"),
        (SIGNED.replace("    return", "    import lab\n    return"), "lab.py"),
        ("from lab import signs as lab" + SIGNED, "lab/signs.py"),
        (None, "lab.py"),
    ],
    ids=["direct", "in turn", "inside the function", "no __init__", "of a module on the path"],
)
def test_an_edited_helper_gives_new_rows(tmp_path, library, source, edited):
    if edited == "signs.py":
        (library / "lab.py").write_text("from signs import SIGN")
    (library / "theirs.py").write_text(HEADER + "import lab" + SIGNED)
    risks = []
    for sign in (1, -1):
        write_sign(library / edited, sign)
        if source:
            study = run_plugin(tmp_path, source, methods="centroids")
        else:
            study = run_here(KEYS | {"plugins": "theirs", "methods": "centroids"}, tmp_path / "out")
        risks.append(study.rows().risk)
    np.testing.assert_allclose(risks[0] + risks[1], 1)


OUTSIDE = """
import functools, importlib, sys

HERE = Path({folder!r})

def rule(means, sign):
    return plugin.LinearRule(sign * (means[1] - means[0]), centre=means.mean(axis=0))

@plugin.method
def untouched(means):
    return rule(means, 1)

@functools.cache
def cached():
    return np.loadtxt(HERE / "sign.txt")

@plugin.method
def reader(means, data=Path({folder!r}, "sign.txt")):
    return rule(means, np.loadtxt(data))

@plugin.method
def first(means):
    {body}

@plugin.method
def second(means):
    {body}
"""
APPEND = "sys.path.append(str(HERE))\n    "


@pytest.mark.parametrize(
    "body",
    [
        APPEND + "import far; return rule(means, far.SIGN)",
        APPEND + "return rule(means, importlib.import_module('f' + 'ar').SIGN)",
        "return rule(means, float((HERE / 'sign.txt').read_text()))",
        "return rule(means, cached())",
        "return reader(means)",
    ],
    ids=["late import", "import_module", "open", "cache", "default of another"],
)
def test_what_a_call_reads_counts_for_the_functions_that_can_reach_it(tmp_path, body):
    (folder := tmp_path / "far away").mkdir()
    source, risks = OUTSIDE.format(folder=str(folder), body=body), []
    for sign in (1, -1):
        write_sign(folder / "far.py", sign)
        (folder / "sign.txt").write_text(str(sign))
        study = run_plugin(tmp_path, source, methods=["first", "second", "untouched"])
        risks.append(study.rows().risk.to_numpy().reshape(3, 4))
    np.testing.assert_allclose(risks[0][:2] + risks[1][:2], 1)
    assert risks[0][2].tolist() == risks[1][2].tolist()


def reads_by_method(tmp_path, body):
    source = OUTSIDE.format(folder=str(tmp_path / "far"), body=body)
    (tmp_path / "far").mkdir()
    (tmp_path / "far/sign.txt").write_text("1")
    write_sign(tmp_path / "far/far.py", 1)
    methods = ["first", "second", "untouched", "reader"]
    (experiment,) = read_grid(plugin_grid(tmp_path, source, methods=methods)).experiments
    compute(Problem(experiment.cells[0], 0), experiment.jobs, [0])
    return [sorted(each.reads()) for each in experiment.methods]


@pytest.mark.parametrize(
    ("body", "file"),
    [
        (APPEND + "import far; return rule(means, far.SIGN)", "far.py"),
        (
            "print(file=open(HERE / 'log', 'a')); open(HERE / 'log'); return rule(means, cached())",
            "sign.txt",
        ),
    ],
)
def test_only_inputs_are_noted_and_a_comment_changes_none(tmp_path, body, file):
    first, second, untouched, reader = reads_by_method(tmp_path, body)
    ((path, digest),) = first
    assert (path, second, untouched, reader) == (str(tmp_path / "far" / file), first, [], [])
    with open(path, "a") as opened:
        opened.write("  # a remark")
    assert reads.changed(path, digest) == (file == "sign.txt")


@pytest.mark.parametrize(
    "imports", ["import lab", "import importlib; lab = importlib.import_module('lab')"]
)
def test_an_edited_helper_of_an_estimator_gives_new_rows(tmp_path, imports):
    (tmp_path / "m.py").write_text(
        f"import sys; sys.path.append({str(tmp_path / 'far')!r}); {imports}\n"
        "import numpy as np\n"
        "class Sum:\n"
        "    def fit(self, X, y): pass\n"
        "    def predict(self, X): return np.where(np.nansum(X, 1) > 0, lab.SIGN, -lab.SIGN)"
    )
    grid = write_grid(tmp_path, KEYS | {"methods": {"name": "sum", "estimator": "m.py:Sum"}})
    rows = []
    for sign in ("1", "-1", "-1  # a remark"):
        write_sign(tmp_path / "far/lab.py", sign)
        rows.append(run_here(grid, tmp_path / "out").rows())
    np.testing.assert_allclose(rows[0].risk + rows[1].risk, 1, atol=0.03)
    assert rows[1].equals(rows[2])


def test_an_edited_class_that_registers_itself_gives_new_rows(tmp_path):
    source = """
    SIGNS = []
    class Registered:
        def __init_subclass__(cls):
            SIGNS.append(cls.sign)
    class Entry(Registered):
        sign = {}
    """
    method = SIGNED.replace("lab.SIGN", "SIGNS[0]")
    first, second = (
        run_plugin(tmp_path, dedent(source.format(sign)) + method, methods="centroids").rows()
        for sign in (1, -1)
    )
    assert first.method[0] != second.method[0]
    np.testing.assert_allclose(first.risk + second.risk, 1)


def test_a_helper_that_was_imported_and_then_edited_runs_as_it_is_now(tmp_path, library):
    write_sign(library / "lab.py", -1)
    importlib.import_module("lab")
    write_sign(library / "lab.py", 1)
    assert (
        run_plugin(tmp_path, "import lab" + SIGNED, methods="centroids").rows().risk < 0.5
    ).all()


def test_a_process_with_another_helper_refuses_to_compute(library):
    write_sign(library / "lab.py", 1)
    code = Code("user", "", {"user.py": "import lab"}, helpers={"lab": "the launcher's"})
    with pytest.raises(ImportError, match="lab here is not the one"), code.imported():
        pass


def test_a_helper_may_share_its_name_with_a_folder(tmp_path):
    (tmp_path / "lab").mkdir()
    write_sign(tmp_path / "lab.py", 1)
    assert run_plugin(tmp_path, "import lab" + SIGNED, methods="centroids").complete


@pytest.mark.parametrize(
    "imports", ["import mcengine_utils as lab", "lab = __import__(name := 'mcengine_utils')"]
)
def test_a_helper_beside_the_plugin_travels_whatever_its_name(tmp_path, imports):
    write_sign(tmp_path / "mcengine_utils.py", 1)
    assert run_plugin(tmp_path, imports + SIGNED, methods="centroids").complete


def test_a_default_that_is_read_at_import_counts(tmp_path, monkeypatch):
    source = SIGNED.replace("(means)", "(means, sign=int(os.environ['SIGN']))").replace(
        "lab.SIGN", "sign"
    )
    risks = []
    for sign in ("1", "-1"):
        monkeypatch.setenv("SIGN", sign)
        risks.append(run_plugin(tmp_path, "import os" + source, methods="centroids").rows().risk)
    np.testing.assert_allclose(risks[0] + risks[1], 1)


BY_CELL = """
import glob, os
import duckdb
FOLDER = {folder!r}

@plugin.method
def biased(means, n):
    return plugin.LinearRule(means[1] - means[0], bias=1e6 * ({is_biased}))
"""


@pytest.mark.parametrize(
    "is_biased",
    [
        "os.environ.get(f'BIAS_{n}') == 'on'",
        "os.getenv('BIASED', '') == str(n)",
        "f'BIAS_{n}' in os.environ",
        "f'{n}.csv' in os.listdir(FOLDER)",
        "any(str(n) in x for x in glob.glob('*.csv', root_dir=FOLDER))",
        "any(x.stem == str(n) for x in Path(FOLDER).rglob('*.csv'))",
        "os.path.exists(f'{FOLDER}/{n}.csv')",
        """(n,) in duckdb.execute('from read_csv(?)', [f'{FOLDER}/*.csv']).fetchall()""",
    ],
)
def test_a_variable_or_a_new_file_that_changes_one_cell_counts(tmp_path, monkeypatch, is_biased):
    def is_unbiased():
        study = run_plugin(tmp_path, source, methods="biased", n=[20, 40])
        return study.rows().query("n == 40").risk.mean() < 0.4

    (folder := tmp_path / "data").mkdir()
    (folder / "0.csv").write_text("n\n0\n")
    source = BY_CELL.format(folder=str(folder), is_biased=is_biased)
    assert is_unbiased()
    (folder / "40.csv").write_text("n\n40\n")
    monkeypatch.setenv("BIAS_40", "on")
    monkeypatch.setenv("BIASED", "40")
    assert not is_unbiased()


def test_only_the_variables_and_lists_that_the_code_asks_for_count(tmp_path):
    body = """import os; dict(os.environ), os.environ.copy(), Path.home()
    [os.getenv(each) for each in ("SLURM_JOB_ID", "API_TOKEN", "db_pwd", "PASSES")]
    list(HERE.glob("*.txt")); return rule(means, 1)"""
    first, _, untouched, _ = reads_by_method(tmp_path, body)
    listed = f"the list of files {tmp_path / 'far/*.txt'}"
    assert ([name for name, _ in first], untouched) == (
        ["the environment variable PASSES", listed],
        [],
    )
    (tmp_path / "far/notes.md").touch()
    assert not any(reads.changed(*each) for each in first)
    (tmp_path / "far/sign.txt").unlink()
    assert reads.changed(*first[1])
    (tmp_path / "far").rename(tmp_path / "gone")
    assert not reads.changed(*first[1])


@pytest.mark.parametrize(
    ("top", "sign"),
    [
        ("import runpy", "runpy.run_path(f'{FOLDER}/far.py')['SIGN']"),
        ("import subprocess as s", "s.check_output(['sh', f'{FOLDER}/sign.sh'])"),
        (
            "from concurrent.futures import ThreadPoolExecutor as Pool",
            "Pool(1).submit(np.loadtxt, f'{FOLDER}/sign.txt').result()",
        ),
        ("import pandas; SIGNS = pandas.read_parquet(f'{FOLDER}/sign.parquet')", "SIGNS.sign[0]"),
        ("import os; os.environ.setdefault('SIGN', '1')", "os.environ['SIGN']"),
    ],
)
def test_other_ways_to_read_count_and_only_after_a_change(tmp_path, monkeypatch, top, sign):
    def write(value):
        write_sign(tmp_path / "far/far.py", value)
        (tmp_path / "far/sign.txt").write_text(str(value))
        (tmp_path / "far/sign.sh").write_text(f"echo {value}")
        pd.DataFrame({"sign": [value]}).to_parquet(tmp_path / "far/sign.parquet")

    method = SIGNED.replace("(means)", "(means, n)").replace(
        "lab.SIGN", f"float({sign}) ** (n > 20)"
    )
    source = f"FOLDER = {str(tmp_path / 'far')!r}\n{top}{method}"
    monkeypatch.setenv("SIGN", "")
    monkeypatch.delenv("SIGN")
    write(1)
    for _ in range(2):
        before = run_plugin(tmp_path, source, methods="centroids", n=[20, 40]).rows()
    assert not (tmp_path / "out/superseded").exists()
    write(-1)
    monkeypatch.setenv("SIGN", "-1")
    after = run_plugin(tmp_path, source, methods="centroids", n=[20, 40]).rows()
    np.testing.assert_allclose((before.risk + after.risk)[after.n == 40], 1)


@pytest.mark.parametrize("asked", ["os.environ['SIGN']", "os.getenv('SIGN', -1)"])
def test_a_variable_that_is_gone_counts_if_the_code_can_do_without(tmp_path, monkeypatch, asked):
    monkeypatch.setenv("SIGN", "1")
    (read,), *_ = reads_by_method(tmp_path, f"import os; return rule(means, float({asked}))")
    assert not reads.changed(*read)
    monkeypatch.setenv("SIGN", "-1")
    assert reads.changed(*read)
    monkeypatch.delenv("SIGN")
    assert reads.changed(*read) == ("getenv" in asked)


def test_the_password_in_an_address_leaves_no_trace(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE", "postgresql://me:first@host/one")
    (read,), *_ = reads_by_method(
        tmp_path, "import os; os.getenv('DATABASE'); return rule(means, 1)"
    )
    monkeypatch.setenv("DATABASE", "postgresql://me:second@host/one")
    assert not reads.changed(*read)
    monkeypatch.setenv("DATABASE", "postgresql://me:first@host/two")
    assert reads.changed(*read)


@pytest.mark.parametrize(
    ("source", "counts"),
    [
        ("f = functools.partial(pd.read_parquet, '1.parquet')", True),
        ("c = types.SimpleNamespace(x='1.parquet')\ndef f(): pd.read_parquet(c.x)", True),
        ("class A: pass\na = A(); a.x = '1.parquet'\ndef f(): pd.read_parquet(a.x)", True),
        ("class A:\n x = property(lambda _: '1.parquet')\nclass f(A): pass", True),
        ("f = make_pipeline(FunctionTransformer(lambda X: pd.read_parquet('1.parquet')))", True),
        ("def f(n): pd.read_parquet(f'{n}.parquet').to_parquet('2.parquet')", True),
        ("def f(): pq.write_table(pq.ParquetFile('1.parquet').schema, '2.parquet')", True),
        ("def f(n): os.path.exists('1.parquet') or np.save(f'{n}.npy', n)", True),
        ("def f(n): pd.DataFrame().to_parquet(f'{n}.parquet')", False),
        ("def f(n): os.path.exists(f'truth_{n}.npy') or np.save(f'truth_{n}.npy', n)", False),
    ],
)
def test_a_name_counts_wherever_it_is_kept_unless_it_is_an_output(
    tmp_path, monkeypatch, source, counts
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "1.parquet").touch()
    top = """import functools, os, types, numpy as np, pandas as pd
from sklearn.pipeline import FunctionTransformer, make_pipeline
"""
    exec(top + source, names := {"__name__": "__main__"})
    found = named_files(names["f"])
    assert "1.parquet" in found if counts else found == []


def test_options_that_a_call_changes_are_new_in_the_next(tmp_path):
    source = """
    @plugin.method
    def own(means, w=np.ones(6), seen=[]):
        assert w[0] == 1 and not seen
        w *= means[1] - means[0]
        seen.append(1)
        return plugin.LinearRule(w)

    @plugin.mechanism
    def gaps(rng, rows, eta, w=np.ones(6)):
        assert w[0] == 1
        w *= eta
        return rng.random((rows, 6)) < w
    """
    method, mechanism = ({"name": name, "w": [[1] * 6, [1, 2] * 3]} for name in ("own", "gaps"))
    assert run_plugin(tmp_path, source, methods=method, mechanism=mechanism).complete


def test_a_metric_that_fits_the_rule_again_changes_no_other_metric(tmp_path):
    source = """
    from sklearn.tree import DecisionTreeClassifier

    @plugin.method
    def tree(X, y):
        return DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, y)

    @plugin.metric
    def refitted(rule, X, y):
        return rule.fit(X, y).score(X, y)
    """
    alone, after = (
        run_plugin(tmp_path, source, out, methods="tree", metrics=metrics).rows().auc.tolist()
        for out, metrics in (("alone", ["auc"]), ("after", ["refitted", "auc"]))
    )
    assert alone == after


@pytest.mark.parametrize(
    "read",
    [
        "pd.read_parquet(f'{FOLDER}/bias_{n}.parquet').bias[0]",
        "polars.read_csv(f'{FOLDER}/bias_{n}.csv').item()",
        "sqlite3.connect(f'{FOLDER}/bias_{n}').execute('select * from t').fetchone()[0]",
    ],
)
def test_a_file_that_a_compiled_library_opens_for_one_cell_counts(tmp_path, read):
    def write(n, bias):
        table = pd.DataFrame({"bias": [bias]})
        table.to_parquet(tmp_path / f"bias_{n}.parquet")
        table.to_csv(tmp_path / f"bias_{n}.csv", index=False)
        with closing(sqlite3.connect(tmp_path / f"bias_{n}")) as database:
            table.to_sql("t", database, index=False, if_exists="replace")

    source = f"""
    import sqlite3
    import pandas as pd
    import polars
    FOLDER = {str(tmp_path)!r}

    @plugin.method
    def biased(means, n):
        return plugin.LinearRule(means[1] - means[0], bias={read})
    """
    risks = []
    write(20, 0.0)
    for bias in (0.0, 1e6):
        write(40, bias)
        study = run_plugin(tmp_path, source, methods="biased", n=[20, 40])
        risks.append(study.rows().query("n == 40").risk.mean())
    assert risks[0] < 0.4 and risks[1] == pytest.approx(0.5)
