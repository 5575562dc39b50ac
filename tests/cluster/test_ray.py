"""A real Ray cluster. Every process that touches it runs under the loopback settings."""

import os
import signal
import socket
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import mcengine
from tests.support.plugins import plugin_grid
from tests.support.ray_cluster import free_port, loopback_environment, running_cluster
from tests.support.runs import (
    ROOT,
    assert_same_bits,
    cli,
    has_rows,
    is_gone,
    run_here,
    start,
    stored,
    wait_until,
    write_grid,
)

GRID = {
    "seed": 5,
    "repetitions": 40,
    "n": 300,
    "eta": [0.2, 0.5],
    "separation": 3,
    "experiment": [
        {"methods": ["lda", "sparse_lda"], "d": [6, 100, 2000], "s": 5, "precision": 0.03},
        {"methods": ["lda"], "d": 200, "covariance": "ar1", "correlation": 0.5},
        {"methods": ["perceptron", "logistic"], "model": "balls", "d": 4, "n_test": 500},
        {"model": "balls", "measure": "separability", "d": 30},
    ],
    "max_repetitions": 160,
}
SMALL = {"methods": ["lda"], "d": 2, "n": 30, "eta": 0.1, "snr": 1, "repetitions": 3}


@pytest.fixture(scope="module")
def shared_cluster():
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster.kill_all_nodes()


@pytest.fixture
def small(tmp_path):
    """A grid and its folder, for the tests that need no code of the user's."""
    return write_grid(tmp_path, SMALL, "small.toml"), tmp_path / "out"


def arguments(grid, out, address="auto"):
    return "run", grid, "--out", out, "--no-report", "--address", address


def test_two_nodes_and_a_client_give_the_bits_of_the_pool(cluster, tmp_path):
    # One node has another mcengine first on its path, which the shipped one must beat.
    (tmp_path / "old/mcengine").mkdir(parents=True)
    (tmp_path / "old/mcengine/__init__.py").write_text("raise ImportError('an old copy')")
    cluster.add_node(PYTHONPATH=str(tmp_path / "old"))
    cluster.add_node(OMP_NUM_THREADS="64")
    grid = write_grid(tmp_path, GRID)
    pool = run_here(grid, tmp_path / "pool", workers=2).path
    for number, address in enumerate([cluster.address, f"ray://127.0.0.1:{cluster.client_port}"]):
        done = cli(*arguments(grid, tmp_path / str(number), address), env=cluster.env)
        assert (done.returncode, "2 cores" in done.stderr) == (0, True), done.stderr
        for table in ("risk", "separability"):
            assert_same_bits(pool, tmp_path / str(number), table)
    for process in psutil.Process(cluster.process.pid).children(recursive=True):
        for connection in [] if is_gone(process) else process.net_connections():
            assert connection.laddr.ip.endswith(("127.0.0.1", "::1")), process.cmdline()


def test_it_waits_for_a_node_and_survives_its_death(cluster, troubled):
    troubled.ask("hold")
    process = start(*arguments(troubled.grid, troubled.out), env=cluster.env)
    assert any("no workers yet" in line for line in process.stderr)
    # The nodes have never seen the method's file, and now nobody has it.
    code = troubled.folder / "troublemakers.py"
    text = code.read_text()
    code.unlink()
    doomed = cluster.add_node(OMP_NUM_THREADS="64")
    wait_until(troubled.held)
    cluster.kill_node(doomed)
    troubled.calm()
    cluster.add_node()
    _, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    code.write_text(text)
    assert_same_bits(troubled.out, troubled.undisturbed())


def test_sigterm_and_then_a_cell_that_kills_its_ray_worker(cluster, troubled):
    cluster.add_node()
    cluster.add_node()
    troubled.ask("hold")
    troubled.ask("everywhere")
    process = start(*arguments(troubled.grid, troubled.out), env=cluster.env)
    wait_until(lambda: len(troubled.held()) == 2)
    workers = [psutil.Process(pid) for pid in troubled.held()]
    process.send_signal(signal.SIGTERM)
    _, errors = process.communicate(timeout=120)
    assert (process.returncode, "run the same command again" in errors) == (130, True), errors
    assert "SIGTERM received" not in errors
    wait_until(lambda: all(map(is_gone, workers)))
    troubled.calm()
    assert_same_bits(run_here(troubled.grid, troubled.out).path, troubled.undisturbed())
    troubled.ask("die")
    # Each death costs a new Ray worker, so one row has to do.
    once = tomllib.loads(troubled.grid.read_text()) | {"repetitions": 1}
    grid, out = write_grid(troubled.folder, once, "once.toml"), troubled.folder / "once"
    assert cli(*arguments(grid, out), env=cluster.env).returncode == 1
    assert (len(stored(out)), len(stored(out, "failures"))) == (5, 1)


SCRIPT = """
import os, signal, sys, ray, mcengine, numpy as np
from mcengine import plugin
from sklearn.tree import DecisionTreeClassifier

SIGNS = {"up": 1, "down": -1}

@plugin.method
def signed(means, way="down"):
    return plugin.LinearRule(SIGNS[way] * (means[1] - means[0]), centre=means.mean(axis=0))

methods = [{"name": signed, "tune": {"way": list(SIGNS)}}, DecisionTreeClassifier(max_depth=2)]
grid = {"methods": methods, "covariance": np.diag([1.0, 2.0]), "n": 30, "eta": 0.1}
grid |= {"separation": 2, "n_test": 200, "repetitions": 3}

ray.init("auto")
state = lambda: (ray.get_runtime_context().get_job_id(), signal.getsignal(15), dict(os.environ))
kept, before = ray.put(7), state()
assert mcengine.run(grid, "ray", "auto", report=False).complete
assert ray.get(ray.remote(lambda x: x + 1).remote(kept)) == 8 and state()[:2] == before[:2]
assert all(state()[2][key] == value for key, value in before[2].items())
assert mcengine.run(grid, "here", workers=1, report=False).complete
"""


def test_live_objects_run_on_a_connection_that_the_caller_opened_and_keeps(cluster, tmp_path):
    cluster.add_node()
    command = [sys.executable, "-c", SCRIPT]
    subprocess.run(command, env=cluster.env, cwd=tmp_path, check=True, timeout=240)
    for table in ("risk", "metrics"):
        assert_same_bits(tmp_path / "here", tmp_path / "ray", table)


def assert_explained(done, cause, status=1):
    assert (done.returncode, cause in done.stderr) == (status, True), done.stderr
    assert "Traceback" not in done.stderr


def test_small_tasks_run_on_a_small_node_while_a_large_one_waits(cluster, troubled):
    # Only the own method's tasks, with their libraries, need more than this.
    cluster.add_node(memory=2.6e8)
    large = tomllib.loads(troubled.grid.read_text()) | {"d": 3, "repetitions": 1}
    grid = write_grid(troubled.folder, {"experiment": [large, SMALL]}, "sizes.toml")
    process = start(*arguments(grid, troubled.out), env=cluster.env)
    assert any("the largest Ray node offers 260 MB. Waiting" in line for line in process.stderr)
    wait_until(lambda: has_rows(troubled.out) and 2 in set(stored(troubled.out).d))
    cluster.add_node()
    _, errors = process.communicate(timeout=240)
    assert (process.returncode, len(stored(troubled.out))) == (0, 5), errors


def test_a_node_that_is_out_of_memory_fails_no_row(cluster, small, tmp_path):
    # Ray's own memory monitor kills every task on this node.
    cluster.add_node(RAY_memory_usage_threshold="0.001")
    process = start(*arguments(*small), env=cluster.env)
    rests = (line for line in process.stderr if "ran out of memory" in line)
    assert [next(rests).split()[-2] for _ in range(2)] == ["1", "2"]
    cluster.add_node()
    _, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    assert_same_bits(small[1], run_here(small[0], tmp_path / "here").path)


def test_plugins_with_a_data_file_and_a_time_limit_give_the_rows_of_one_process(cluster, tmp_path):
    source = (ROOT / "examples/mine.py").read_text("utf-8") + (
        "\n@plugin.model\n"
        "def from_file(s, means=Path('means.txt')):\n"
        "    return plugin.GaussianClasses(np.loadtxt(means))\n"
    )
    keys = {"model": ["spiked", "from_file"], "mechanism": ["mcar", "dropout"], "d": 3, "s": 2}
    grid = plugin_grid(tmp_path, source, **keys, methods=["lda", "soft_lda"], metrics="kept")
    (tmp_path / "means.txt").write_text("0 0 0\n1 2 0")
    here = run_here(grid, tmp_path / "here")
    process = start(*arguments(grid, tmp_path / "ray"), "--timeout", 60, env=cluster.env)
    assert any("no workers yet" in line for line in process.stderr)
    cluster.add_node()
    _, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    assert_same_bits(here.path, tmp_path / "ray")
    assert mcengine.load(tmp_path / "ray").claims().equals(here.claims())


def test_a_node_with_another_version_of_what_users_code_imports(cluster, troubled):
    (record := troubled.folder / "old/threadpoolctl-0.1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: threadpoolctl\nVersion: 0.1\n")
    cluster.add_node(PYTHONPATH=str(record.parent))
    done = cli(*arguments(troubled.grid, troubled.out), env=cluster.env)
    assert_explained(done, "has threadpoolctl 0.1 and the launcher")
    assert set(stored(troubled.out).method) <= {"lda"}


def test_a_node_with_other_versions_or_too_little_memory(cluster, small, tmp_path):
    run = arguments(*small)
    cluster.add_node(memory=1e8)
    impatient = (
        "from mcengine import cli; from mcengine.cluster import ray_backend; "
        "ray_backend._LARGER_NODE_SECONDS = 0; cli.main()"
    )
    command = [sys.executable, "-c", impatient, *run]
    done = subprocess.run(command, env=cluster.env, capture_output=True, text=True, timeout=240)
    assert_explained(done, "the largest Ray node offers 100 MB. Add a larger node")
    (tmp_path / "old/scipy").mkdir(parents=True)
    (tmp_path / "old/scipy/__init__.py").write_text("__version__ = '1.0.0'")
    cluster.add_node(PYTHONPATH=str(tmp_path / "old"))
    assert_explained(cli(*run, env=cluster.env), "has scipy 1.0.0 and the launcher")
    assert stored(small[1]).empty


@pytest.mark.parametrize("token", [{}, {"RAY_AUTH_TOKEN": "not the cluster's"}])
@pytest.mark.parametrize("client", [False, True])
def test_a_missing_or_wrong_token(cluster, small, token, client):
    address = f"ray://127.0.0.1:{cluster.client_port}" if client else cluster.address
    with loopback_environment() as env:
        done = cli(*arguments(*small, address), env=env | token)
    assert_explained(done, "wants its token")


def test_addresses_that_lead_nowhere(small, tmp_path):
    with loopback_environment() as env, socket.create_server(("127.0.0.1", 0)) as silent:

        def attempt(address, out="out", **variables):
            return cli(*arguments(small[0], tmp_path / out, address), env=env | variables)

        not_ray = f"127.0.0.1:{silent.getsockname()[1]}"
        # These two wait out a time limit, so they run beside the others.
        with ThreadPoolExecutor() as threads:
            node = threads.submit(attempt, not_ray, "node", RAY_AUTH_TOKEN="any")
            client = threads.submit(attempt, f"ray://{not_ray}", "client", RAY_AUTH_TOKEN="any")
            assert_explained(attempt(f"127.0.0.1:{free_port()}"), "No Ray cluster answers")
            assert_explained(attempt("localhost"), "must be auto, local, host:port", status=2)
            stale = attempt("auto", RAY_ADDRESS=f"127.0.0.1:{free_port()}")
            assert_explained(stale, "ray start --head")
        assert_explained(node.result(), "Cannot join a Ray cluster")
        assert_explained(client.result(), "the head's client port")


def test_the_head_stalls_and_later_dies(shared_cluster, troubled):
    """The last test to use the cluster."""
    shared_cluster.add_node()
    shared_cluster.add_node()
    troubled.ask("hold")
    env = shared_cluster.env | {"RAY_gcs_rpc_server_reconnect_timeout_s": "9"}
    process = start(*arguments(troubled.grid, troubled.out), env=env)
    wait_until(lambda: troubled.held() and has_rows(troubled.out))
    (head := shared_cluster.head_server()).suspend()
    assert any("The Ray head is silent; waiting up to 9 s" in line for line in process.stderr)
    head.resume()
    shared_cluster.kill_head()
    _, errors = process.communicate(timeout=240)
    assert (process.returncode, "Lost the Ray cluster" in errors) == (1, True), errors
    assert stored(troubled.out, "failures").empty
    troubled.calm()
    assert_same_bits(run_here(troubled.grid, troubled.out).path, troubled.undisturbed())


def one_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def test_a_private_instance_stays_on_loopback_and_ends_with_the_run(troubled):
    troubled.ask("hold")
    with loopback_environment() as env:
        process = start(
            *arguments(troubled.grid, troubled.out, "local"), env=env, preexec_fn=one_core
        )
        wait_until(troubled.held)
        children = psutil.Process(process.pid).children(recursive=True)
        ends = [
            c.laddr.ip for child in children if not is_gone(child) for c in child.net_connections()
        ]
        troubled.calm()
        _, errors = process.communicate(timeout=240)
    assert (process.returncode, "with 1 core" in errors) == (0, True), errors
    assert ends
    assert all(ip.endswith(("127.0.0.1", "::1")) for ip in ends)
    wait_until(lambda: all(map(is_gone, children)))
    assert_same_bits(troubled.out, troubled.undisturbed())
