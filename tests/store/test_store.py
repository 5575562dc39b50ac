import errno
import json
import os
import shutil

import duckdb
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mcengine
from mcengine.errors import Error, UsageError
from mcengine.store.folder import Folder
from mcengine.store.schema import SCHEMAS
from tests.support.runs import KEY, assert_same_bits, cli, run_here, stored, write_grid

GRID = {"methods": ["lda"], "d": [5, 40], "n": 50, "eta": 0.3, "snr": 1, "repetitions": 10}


def parts(out):
    return sorted((out / "risk").iterdir())[1:]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_arrow_never_reads_through_python_whatever_the_folder_is_called(tmp_path, monkeypatch):
    """Its threads would then need Python, and abort a run that ends right after a read."""
    out, sources, opened = tmp_path / os.fsdecode(b"caf\xe9: a#b"), set(), pq.ParquetFile

    def watched(source, **options):
        sources.add(type(source))
        return opened(source, **options)

    monkeypatch.setattr(pq, "ParquetFile", watched)
    run_here(GRID, out)
    summary = run_here(GRID | {"repetitions": 12}, out).summary()
    assert set(summary.repetitions) == {12}
    assert sources == {pa.OSFile}


def test_every_reader_sees_each_row_once_with_one_schema(tmp_path):
    run_here(GRID, tmp_path)
    logistic = {"model": "logistic", "coefficients": [1, 0.5], "d": None, "snr": None}
    run_here(GRID | logistic | {"seed": 2**53 - 1}, tmp_path)
    assert len(stored(tmp_path)) == len(polars.read_parquet(tmp_path / "risk")) == 30
    assert duckdb.sql(f"select count(*) from '{tmp_path}/risk/*.parquet'").fetchall() == [(30,)]
    assert stored(tmp_path).seed.max() == 2**53 - 1
    for name, schema in SCHEMAS.items():
        assert all(pq.read_schema(path).equals(schema) for path in (tmp_path / name).iterdir())
    assert "separable" in pd.read_parquet(tmp_path / "separability")


def test_both_signals_are_filled_alike_in_rows_and_summary(tmp_path):
    keys = {"covariance": "ar1", "correlation": 0.5, "sigma": 2, "s": 3}
    study = run_here(GRID | keys | {"experiment": [{}, {"separation": 2}]}, tmp_path)
    columns = ["cell", "d", "snr", "separation"]
    rows = study.rows()[columns].drop_duplicates(ignore_index=True)
    pd.testing.assert_frame_equal(rows, study.summary()[columns].drop_duplicates(ignore_index=True))
    matrix = 0.5 ** np.abs(np.subtract.outer(range(5), range(5)))
    delta = np.sqrt(np.linalg.eigvalsh(matrix)[-1]) * np.array([1, 1, 1, 0, 0])
    assert rows.separation[0] == pytest.approx(np.sqrt(delta @ np.linalg.solve(matrix, delta)))


def test_an_edited_grid_computes_only_the_missing_rows(tmp_path, capsys):
    out = tmp_path / "grown"
    run_here(GRID, out)
    before = {path: path.read_bytes() for path in parts(out)}
    larger = GRID | {"d": [40, 7, 5], "repetitions": 300, "methods": ["perceptron", "lda"]}
    larger["methods"][0] = {"name": "perceptron", "epochs": 2}
    run_here(larger, out)
    assert all(path.read_bytes() == content for path, content in before.items())
    fresh = run_here(larger, tmp_path / "fresh").path
    pd.testing.assert_frame_equal(stored(out), stored(fresh), rtol=1e-7, atol=1e-12)

    count = len(parts(out))
    study = run_here(GRID | {"d": 5, "repetitions": 3}, out)
    assert (len(parts(out)), len(study.rows()), len(stored(out))) == (count, 3, 1800)
    assert set(study.summary().repetitions) == {3}
    assert "1,797 stored rows that this grid does not ask for" in capsys.readouterr().err


@pytest.mark.parametrize("keys", [{}, {"covariance": "ar1", "correlation": 0.4}])
def test_other_methods_and_the_order_of_the_grid_change_no_bit(tmp_path, keys):
    alone = run_here(GRID | keys, tmp_path / "alone").path
    crowd = GRID | keys | {"methods": ["perceptron", "bayes", "lda"], "d": [40, 3, 5]}
    rows = stored(run_here(crowd, tmp_path / "crowd").path).query("method == 'lda' and d != 3")
    pd.testing.assert_frame_equal(rows.reset_index(drop=True), stored(alone), check_exact=True)


def test_experiments_that_share_cells_store_them_once(tmp_path):
    experiments = [{"name": "a"}, {"name": "b", "d": [40, 6], "repetitions": 15}, {"seed": 1}]
    study = run_here(GRID | {"experiment": experiments}, tmp_path)
    assert len(stored(tmp_path)) == len(study.rows()) == 10 + 30 + 20
    assert (len(study.rows("a")), len(study.rows(experiment="b"))) == (20, 30)
    assert stored(tmp_path).risk.is_unique


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 4
    path.write_bytes(content)


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.write_bytes(path.read_bytes()[:500]),
        lambda path: path.write_bytes(b""),
        lambda path: flip(path, 900),
        lambda path: flip(path, -60),
        lambda path: shutil.copy(path, path.with_name(f"{path.stem} (copy).parquet")),
        lambda path: shutil.copy(path, path.with_name(path.name.replace("-000001-", "-000007-"))),
    ],
)
def test_a_damaged_part_is_named_set_aside_and_recomputed(tmp_path, harm, capsys):
    clean, out = (run_here(GRID, tmp_path / name).path for name in ("clean", "harmed"))
    harm(parts(out)[0])
    with pytest.warns(UserWarning, match=r"part-00000\d.* left out"):
        assert not mcengine.load(out).rows().duplicated(KEY).any()
    run_here(GRID, out)
    (aside,) = (out / "damaged").iterdir()
    assert str(aside) in capsys.readouterr().err
    assert_same_bits(clean, out)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"thesis.tex": "x"}, "holds other files"),
        ({"manifest.json": '{"name": "an app"}'}, "not a readable mcengine manifest"),
        ({"manifest.json": '{"tool": "mcengine", "format_version": 4}'}, "Upgrade mcengine"),
    ],
)
def test_a_folder_that_is_not_ours_is_refused_untouched(tmp_path, files, cause):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    before = snapshot(tmp_path)
    for action in (lambda: run_here(GRID, tmp_path), lambda: mcengine.load(tmp_path)):
        with pytest.raises(UsageError, match=cause):
            action()
    assert snapshot(tmp_path) == before
    assert os.listdir(tmp_path) == list(files)


def test_a_bad_grid_leaves_the_results_as_they_were(tmp_path):
    run_here(GRID, tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(UsageError):
        run_here(GRID | {"eta": 30}, tmp_path)
    assert snapshot(tmp_path) == before


def test_a_full_disk_is_reported_and_leaves_no_half_part(tmp_path, monkeypatch):
    out = run_here(GRID | {"d": 5}, tmp_path / "out").path
    write = Folder.write

    def write_until_full(self, name, content):
        with monkeypatch.context() as patch:
            if name.startswith("risk/"):
                patch.setattr(os, "fsync", full)
            write(self, name, content)

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(Error, match="No space left"):
        patch.setattr(Folder, "write", write_until_full)
        run_here(GRID, out)
    assert (len(stored(out)), os.listdir(out / ".staging")) == (10, [])
    assert_same_bits(run_here(GRID, out).path, run_here(GRID, tmp_path / "clean").path)


def test_the_manifest_records_each_run(tmp_path):
    grid = write_grid(tmp_path, GRID)
    run_here(grid, tmp_path / "out")
    assert cli("run", grid, "--out", tmp_path / "out", "--no-report").returncode == 0
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert (manifest["format_version"], len(manifest["runs"])) == (3, 2)
    assert manifest["runs"][1]["command"][1:3] == ["run", str(grid)]
    assert manifest["runs"][1]["versions"]["numpy"] == np.__version__
    assert (tmp_path / "out/grid.toml").read_bytes() == grid.read_bytes()
