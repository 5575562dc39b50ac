"""A real Jupyter kernel, reached through sockets in a temporary folder."""

import os
import re
import tempfile

import nbformat
import psutil
import pytest
from jupyter_client import KernelManager

import mcengine
from tests.support.runs import ROOT, assert_same_bits, is_gone, stored, wait_until


class Kernel:
    def __init__(self, manager):
        self.manager, self.client = manager, manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(120)

    def run(self, code, on_output=lambda message: None):
        """The cell's outputs, as pairs of a kind and its content."""
        outputs = []

        def keep(message):
            if message["msg_type"] not in ("status", "execute_input"):
                outputs.append((message["msg_type"], message["content"]))
                on_output(message["content"])

        self.client.execute_interactive(code, output_hook=keep, timeout=300, stop_on_error=False)
        return outputs

    @property
    def children(self):
        found = psutil.Process(self.manager.provisioner.pid).children(recursive=True)
        return [each for each in found if not is_gone(each)]


@pytest.fixture(scope="module")
def kernel():
    # Short, since the path of a socket must fit about 100 bytes.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        manager = KernelManager(transport="ipc", ip=f"{home}/k", connection_file=f"{home}/k.json")
        settings = {"IPYTHONDIR": home, "PYTHONPATH": str(ROOT)}
        inherited = {key: value for key, value in os.environ.items() if key != "MPLBACKEND"}
        manager.start_kernel(cwd=home, env=inherited | settings)
        try:
            yield (kernel := Kernel(manager))
            kernel.client.stop_channels()
        finally:
            manager.shutdown_kernel(now=True)


def test_progress_is_one_line_and_an_interrupt_loses_nothing(kernel, troubled):
    troubled.ask("hold")
    grid, out = str(troubled.grid), str(troubled.out)
    code = f"import mcengine; study = mcengine.run({grid!r}, {out!r}, workers=2, report=False)"
    workers = []

    def interrupt(content):
        """Once the line counts the 36 rows of lda, and a worker is stuck."""
        done = content.get("data", {}).get("text/plain", "").partition("/72 rows")[0]
        if done.isdecimal() and int(done) >= 36 and troubled.held() and not workers:
            workers.extend(kernel.children)
            kernel.manager.interrupt_kernel()

    *progress, (_, error) = kernel.run(code, interrupt)
    assert error["ename"] == "KeyboardInterrupt"
    progress = [each for each in progress if not each[1].get("text", "").startswith("Note:")]
    kinds, contents = zip(*progress, strict=True)
    assert kinds == ("display_data", *["update_display_data"] * (len(kinds) - 1))
    assert len({each["transient"]["display_id"] for each in contents}) == 1
    counted = int(contents[-1]["data"]["text/plain"].partition("/")[0])
    assert counted <= len(stored(troubled.out)) < 72
    assert len(workers) >= 2
    wait_until(lambda: all(map(is_gone, workers)), 10)
    assert not kernel.children

    troubled.calm()
    assert kernel.run(code)[-1][1]["data"]["text/plain"].startswith("Computed in")
    assert not kernel.children
    assert_same_bits(troubled.out, troubled.undisturbed())


def test_the_example_ends_with_a_figure_and_a_table(kernel, tmp_path):
    notebook = nbformat.read(ROOT / "examples/self_masking.ipynb", 4)
    nbformat.validate(notebook)
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    assert not re.search(r"(from|import) mcengine\.|\._", "\n".join(cells)), "public names only"
    kernel.run(f"%cd {tmp_path}")
    outputs = [kernel.run(cell) for cell in cells]
    assert not [x["evalue"] for each in outputs for kind, x in each if kind == "error"]
    *_, figure, table = outputs
    assert ["image/png" in content.get("data", {}) for _, content in figure] == [True]
    assert (tmp_path / "self_masking.pdf").read_bytes().startswith(b"%PDF")
    assert re.search(r"\\begin\{tabular\}.*tuned LDA", table[0][1]["text"], re.DOTALL)
    assert not kernel.children

    # This process has never seen the notebook's functions. What its text says must be true.
    study = mcengine.load(tmp_path / "results/self_masking")
    rows, claims = study.rows(), study.claims().query("claim == 'usual_rate'")
    assert study.complete
    assert claims.verdict.tolist()[::3] == ["holds", "violated"]
    shrinkage = rows.groupby("n").tuned_shrinkage.mean()
    assert shrinkage[1000] < shrinkage[30]
