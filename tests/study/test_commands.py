import json
import os
import pickle
import subprocess
import sys
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from mcengine.cli import EXAMPLES, main
from mcengine.engine.block import Job
from mcengine.engine.methods.lda import LDA
from mcengine.grid.reading import read_grid
from mcengine.study.planning import plan
from mcengine.tasks.blocks import Block
from tests.support.kernels import cell_of
from tests.support.runs import ROOT, cli, run_here, stored, write_grid

GRID = {"methods": ["lda", "logistic"], "d": 4, "n": 50, "eta": 0.3, "snr": 1, "repetitions": 5}
SCALES = {"from": 1, "to": 3, "points": 200}


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def imported_by(code):
    listing = "import sys, json; print(json.dumps(list(sys.modules)))"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\n{listing}"], capture_output=True, check=True
    )
    return set(json.loads(done.stdout.splitlines()[-1]))


def test_help_imports_nothing_heavy():
    code = "from mcengine.cli import main; main(['--help'], standalone_mode=False)"
    assert not imported_by(code) & {"ray", "pandas", "matplotlib", "scipy", "numpy"}


def test_a_worker_imports_only_what_it_needs():
    one = range(1)
    block = Block(cell_of(50, n=9, eta=0.1, snr=1.0), 0, (Job(LDA()),), one, (one,), 0)
    code = (
        "import pickle; from mcengine.cluster.executor import perform\n"
        f"assert perform([pickle.loads({pickle.dumps(block)!r})]).rows"
    )
    assert not imported_by(code) & {"ray", "pandas", "matplotlib", "sklearn", "scipy.stats"}


@pytest.mark.parametrize("example", EXAMPLES)
def test_init_writes_a_sound_grid_and_never_overwrites(tmp_path, monkeypatch, example):
    monkeypatch.chdir(tmp_path)
    assert invoke("init", example).exit_code == 0
    assert read_grid("grid.toml").text == (ROOT / f"examples/{example}.toml").read_text("utf-8")
    write_grid(tmp_path, "mine")
    assert invoke("init").exit_code == 2
    assert (tmp_path / "grid.toml").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "absent.toml"], "No such file"),
        (["run", "."], "Is a directory"),
        (["run", "grid.toml", "--memory", "2"], "a size such as 2GB"),
        (["run", "grid.toml", "--memory", "50MB"], "memory budget of 50 MB"),
        (["run", "grid.toml", "--out", "grid.toml"], "is a file"),
        (["run", "grid.toml", "--workers", "0"], "--workers"),
        (["report", "absent"], "holds no results"),
        (["replay", ".", "--cell", "c1"], "--repetition"),
    ],
)
def test_usage_errors(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_grid(tmp_path, GRID)
    result = invoke(*arguments)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("out", ["résultats de Zoë", "~no such user", "s3:bucket"])
def test_any_folder_name_works_even_in_an_ascii_locale(tmp_path, out):
    write_grid(tmp_path, GRID | {"name": "Zoë"})
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = cli("run", "grid.toml", "--out", out, "--workers", 1, cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    assert len(stored(tmp_path / out)) == 10
    assert "Zoë" in (tmp_path / out / "report/index.html").read_text("utf-8")


def test_plan_counts_rows_and_writes_nothing(tmp_path):
    out = tmp_path / "out"
    assert "To do: 10 rows" in invoke("plan", write_grid(tmp_path, GRID), "--out", out).stdout
    assert not out.exists()
    run_here(GRID, out)
    assert plan(GRID | {"n": [50, 60, 70]}, out).experiments == [("experiment 1", 3, 10, 20)]


@pytest.mark.parametrize(
    "keys",
    [
        {"methods": ["lda", "sparse_lda"], "d": [100, 5000], "n": 1000, "repetitions": 64},
        {"methods": ["perceptron"], "d": 100, "n": 150_000, "eta": 0, "snr": 2},
        {"methods": [{"name": "logistic", "impute": "mean"}], "d": 40, "n": 300_000, "snr": 0.1},
        {"methods": [{"name": "lda", "covariance_estimate": "estimated"}], "d": 2000, "n": 500},
        {
            "methods": [{"name": "sparse_lda", "scale": SCALES}],
            "d": 1000,
            "repetitions": 64,
            "s": 3,
        },
        {"methods": ["lda"], "d": 50, "n": 10**6, "mechanism": "fixed"},
    ],
)
def test_the_planned_peak_covers_the_measured_one(tmp_path, keys):
    grid = write_grid(tmp_path, GRID | {"repetitions": 1, "patterns": 2} | keys)
    # The kernel's high-water mark of this very process; getrusage would carry over the parent's.
    script = (
        "import sys; from mcengine.grid.reading import read_grid\n"
        "from mcengine.tasks.forecast import check_memory\n"
        "import mcengine; mcengine.run(sys.argv[1], sys.argv[2], workers=1, report=False)\n"
        "peak = next(line for line in open('/proc/self/status') if 'VmHWM' in line)\n"
        "print(check_memory(read_grid(sys.argv[1]), 1e12), 1024 * int(peak.split()[1]))"
    )
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    output = subprocess.check_output([sys.executable, "-c", script, grid, tmp_path / "out"])
    planned, measured = map(float, output.split())
    assert measured <= planned <= 2.5 * measured


@pytest.mark.parametrize("column", ["risk", "eta"])
def test_replay_catches_a_tampered_row_even_with_a_forged_checksum(tmp_path, column):
    run_here(GRID, tmp_path)
    assert invoke("replay", tmp_path).exit_code == 0
    (part,) = sorted((tmp_path / "risk").iterdir())[1:]
    table, cell = pq.read_table(part), stored(tmp_path).cell[0]
    values = table[column].to_pylist()
    values[3] *= 1 + 1e-5
    pq.write_table(
        table.set_column(table.column_names.index(column), column, pa.array(values)), part
    )
    result = invoke("replay", tmp_path, "--sample", 10)
    assert (result.exit_code, "checksum" in result.stderr) == (1, True)
    part.rename(part.with_name(f"part-000001-{zlib.crc32(part.read_bytes()):08x}.parquet"))
    result = invoke("replay", tmp_path, "--cell", cell, "--repetition", 3)
    assert (result.exit_code, f"repetition 3: {column} is stored" in result.stderr) == (1, True)
    assert invoke("replay", tmp_path, "--cell", cell, "--repetition", 2).exit_code == 0
    assert invoke("replay", tmp_path, "--cell", cell, "--repetition", 9).exit_code == 2


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import mcengine\nprint('once')\nstudy = mcengine.run({GRID}, workers=2, report=False)\n"
        "print(len(study.rows()))"
    )
    output = subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True)
    assert output.split() == ["once", "10"]
