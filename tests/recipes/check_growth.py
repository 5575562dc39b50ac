"""Clusters that grow and shrink: Ray's own autoscaler on its fake nodes, and preemption."""

import json
import math
import re
import time

import pytest

from mcengine.grid.reading import read_grid
from mcengine.store.folder import Folder
from mcengine.study.strategies.choice import rounds_of
from mcengine.tasks.backlog import Backlog
from tests.support.ray_cluster import running_cluster
from tests.support.runs import ROOT, assert_same_bits, start, wait_until

FAKE_HEAD = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"
CORES_PER_NODE = 4
AUTOSCALING = {
    "cluster_name": "recipes",
    "max_workers": 20,
    "provider": {
        "type": "external",
        "module": "tests.recipes.fake_nodes.FakeNodes",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": FAKE_HEAD,
    },
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {
            "resources": {"CPU": CORES_PER_NODE, "memory": 2 * 10**9, "object_store_memory": 10**8},
            "node_config": {},
            "min_workers": 0,
            "max_workers": 20,
        },
    },
    "head_node_type": "ray.head.default",
    "upscaling_speed": 1.0,
    "idle_timeout_minutes": 10,
    "auth": {},
    "docker": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    "initialization_commands": [],
    "setup_commands": [],
    "head_setup_commands": [],
    "worker_setup_commands": [],
    "head_start_ray_commands": [],
    "worker_start_ray_commands": [],
}


def cores_needed(study):
    """A core for each minute of work."""
    folder = Folder(study.out)
    first = next(rounds_of(read_grid(study.grid), folder.tables))
    return math.ceil(Backlog(first.experiments, first.repetitions, folder.tables()).work / 60)


@pytest.mark.parametrize("workers", [None, 8])
def test_an_empty_cluster_grows_to_what_is_needed(hosts, study, tmp_path, workers):
    head = hosts[0]
    (head.home / "autoscaling.json").write_text(json.dumps(AUTOSCALING))
    head.env |= {
        "PYTHONPATH": str(ROOT),
        "RAY_AUTH_MODE": "token",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
    }
    head.run(
        f"""ray get-auth-token --generate
        RAY_CLOUD_INSTANCE_ID={FAKE_HEAD} RAY_OVERRIDE_NODE_ID_FOR_TESTING={FAKE_HEAD} \\
        ray start --head --num-cpus 0 --include-dashboard false --disable-usage-stats \\
            --autoscaling-config autoscaling.json"""
    )
    # The method waits, so the estimate of the work stays what it was at the start.
    (study.control / "wait").touch()
    text = study.grid.read_text().replace("repetitions = 100", "repetitions = 5400")
    study.grid.write_text(text.replace('    "lda",\n', ""))
    cores = workers or cores_needed(study)
    option = f"--workers {workers}" if workers else ""
    head.start(f"mcengine run grid.toml --address auto {option}", study.folder)

    def rounds():
        log = (tmp_path / "first-tmp/ray").glob("session_2*/logs/monitor.log")
        return [int(n) for n in re.findall(r"Adding (\d+) node", next(log).read_text())]

    wait_until(lambda: len(list(study.control.glob("busy-*"))) >= cores, 400)
    time.sleep(20)  # four more rounds, in which it must not grow on
    print(f"{cores} cores were needed, and the rounds added {rounds()} nodes")
    assert len(rounds()) <= 3
    assert sum(rounds()) == math.ceil(cores / CORES_PER_NODE)


def test_a_task_whose_node_is_preempted_again_and_again(troubled):
    troubled.ask("hold")
    with running_cluster() as cluster:
        options = "--out", troubled.out, "--no-report", "--address", "auto", "--workers", 1
        launcher = start("run", troubled.grid, *options, env=cluster.env)
        for count in range(1, 6):
            node = cluster.add_node()
            wait_until(lambda count=count: len(troubled.held()) == count)
            cluster.preempt_node(node)
        troubled.calm()
        cluster.add_node()
        _, errors = launcher.communicate(timeout=240)
    assert launcher.returncode == 0, errors
    assert_same_bits(troubled.out, troubled.undisturbed())
