"""The Ray of `--address local`: on loopback alone, and in the guard's care.

A process of its own starts it, so that all of Ray's processes share one session and one folder.
"""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mcengine.cluster.guard import Guard, python_calling, settle_in
from mcengine.errors import Error


@contextmanager
def private_ray(cores: int) -> Iterator[tuple[dict[str, str], Callable[[], str]]]:
    """The environment to connect under, and a function that waits for the address."""
    # Ray's sockets lie in this folder, and their paths must fit about 100 bytes.
    short = None if sys.platform == "win32" else "/tmp"
    with ExitStack() as cleanup:
        guard = Guard(os.environ.get("RAY_TMPDIR", short))
        cleanup.callback(guard.close)
        home = guard.new_folder()
        # Without this file, the head asks cloud metadata addresses where it runs.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "HOME": str(home),
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off",
        }
        with (home / "log").open("wb") as log:
            host = subprocess.Popen(
                python_calling(_host, home, os.getpid(), cores),
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        cleanup.callback(host.wait)
        cleanup.callback(host.kill)

        def address() -> str:
            while not (home / "address").exists():
                try:
                    host.wait(0.05)
                except subprocess.TimeoutExpired:
                    continue
                last_words = (home / "log").read_text(errors="replace").strip()[-500:]
                raise Error(f"Cannot start a private Ray instance: {last_words}")
            return (home / "address").read_text()

        yield settings, address


def _host(folder: str, launcher: str, cores: str) -> None:
    settle_in(home := Path(folder), int(launcher))
    import ray

    ray.init(
        "local",
        num_cpus=int(cores),
        include_dashboard=False,
        object_store_memory=200 << 20,
        logging_level=logging.ERROR,
        log_to_driver=False,
        _node_ip_address="127.0.0.1",
        _temp_dir=str(home),
    )
    (home / "draft").write_text(ray.get_runtime_context().gcs_address)
    (home / "draft").rename(home / "address")
    threading.Event().wait()
