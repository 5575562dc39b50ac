"""Kills the launcher again and again:   python -m tests.support.soak [KILLS]"""

import random
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import mcengine
from tests.support.plugins import plugin_grid
from tests.support.runs import (
    KEY,
    assert_same_bits,
    cli,
    is_gone,
    start,
    stored,
    wait_until,
    write_grid,
)

# Each function goes wrong on some data sets, and always on the same ones.
TROUBLE = """
import ctypes

@plugin.method
def moody(means, sizes, trouble="raise"):
    if sizes[0] % 13 == 0:
        assert trouble != "raise", "as asked"
        ctypes.string_at(0) if trouble == "crash" else ctypes.PyDLL(None).sleep(600)
    return plugin.LinearRule(means[1] - means[0], centre=means.mean(axis=0))

@plugin.metric
def picky(rule):
    assert rule.weights[0] > 0, "as asked"
    return rule.weights[0]
"""


def built_in_grid(folder, kills):
    keys = {"methods": ["lda", "sparse_lda"], "d": [30, 600], "n": 500, "separation": 2}
    etas = {"from": 0.1, "to": 0.6, "points": 5 * kills}
    return write_grid(folder, keys | {"eta": etas, "repetitions": 500})


def troubled_grid(folder):
    methods = ["lda", {"name": "moody", "trouble": ["raise", "crash", "hang"]}]
    keys = {"d": 30, "eta": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6], "repetitions": 10}
    return plugin_grid(folder, TROUBLE, methods=methods, metrics="picky", **keys)


def soak(grid, kills, seed, longest=3.5, status=0):
    """If a run ends before its kill, the study starts afresh with shorter waits."""
    folder, options = grid.parent, ("--workers", 2, "--timeout", 1, "--no-report", "--out")
    rng, out, before, hits = random.Random(seed), folder / "killed", None, 0
    while hits < kills:
        process = start("run", grid, *options, out)
        time.sleep(rng.uniform(0.3, longest))
        children = []
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(process.pid).children(recursive=True)
        ended = process.poll() is not None
        process.kill()
        wait_until(lambda children=children: all(map(is_gone, children)))
        process.communicate()
        if any((out / "risk").glob("*")):
            rows = stored(out)
            key = ["cell", "method", "repetition", "risk"]
            assert before is None or len(before[key].merge(rows[key])) == len(before)
            before = rows
        if ended:
            assert process.returncode == status
            shutil.rmtree(out)
            before, longest = None, 0.3 + (longest - 0.3) / 2
        hits += not ended
    for target in (out, folder / "undisturbed"):
        assert cli("run", grid, *options, target).returncode == status
    assert_same_bits(out, folder / "undisturbed")
    if status:
        studies = [mcengine.load(each) for each in (out, folder / "undisturbed")]
        assert studies[0].rows().equals(studies[1].rows())
        failed = [stored(study.path, "failures")[KEY] for study in studies]
        assert failed[0].equals(failed[1])
        print(f"{len(studies[0].rows())} rows are stored, and the same {len(failed[0])} fail.")


if __name__ == "__main__":
    count, chosen = int(sys.argv[1]) if sys.argv[1:] else 20, random.randrange(10**6)
    print(f"seed {chosen}")
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        soak(built_in_grid(Path(one), count), count, chosen)
        print(f"{count} kills hit a run of built-in methods.")
        soak(troubled_grid(Path(other)), count // 2, chosen, longest=8, status=1)
        print(f"{count // 2} kills hit a run of plugins that crash, hang and raise.")
    print("The rows equal those of an undisturbed run.")
