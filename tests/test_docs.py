"""The manual's snippets, run page by page in the folder of a first study."""

import re
import shlex
import shutil
import subprocess
import tomllib

import duckdb
import pytest

import mcengine
from mcengine.engine.folds import FOLD_COLUMNS
from mcengine.grid import catalog
from mcengine.grid.entries.keys import KNOWN_KEYS
from mcengine.store.schema import MEASURED
from tests.support.runs import ROOT, cli, run_here

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def snippets(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def run_commands(script, folder):
    """Ours, that is. Those that install or need a cluster have tests of their own."""
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    for line in script.splitlines():
        if line.startswith("mcengine ") and "--address" not in line:
            result = cli(*shlex.split(line, comments=True)[1:], cwd=folder)
            assert result.returncode == 0, result.stderr


def run_page(page, folder):
    """A snippet that opens with a file name is saved as that file. Returns Python's names."""
    names = {"__name__": __name__}
    for number, (language, code) in enumerate(snippets(page)):
        if file := re.match(r"# (\w+\.(?:py|toml))\n", code):
            (folder / file[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "toml":
            assert run_here(tomllib.loads(code), f"results/{number}", report=True).complete
        elif language == "sql":
            assert duckdb.connect().sql(code).fetchall()
        elif language == "sh":
            run_commands(code, folder)
    return names


@pytest.fixture(scope="module")
def first_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readme")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run_page(ROOT / "README.md", folder)
    return folder


def test_the_readme_leads_to_a_report(first_study):
    assert mcengine.load(first_study / "results/grid").complete
    assert (first_study / "results/grid/report/index.html").is_file()


@pytest.mark.parametrize("page", list(filter(snippets, PAGES[1:])), ids=lambda page: page.name)
def test_the_snippets_run(page, first_study, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(first_study, tmp_path / "copy"))
    names = run_page(page, folder)
    if page.name == "tutorial.md":
        lines = names["table"].to_markdown().splitlines()[2:6]
        assert all(" ".join(line.split()) in text_of(page) for line in lines)
        assert (folder / "figure.pdf").is_file()
    if page.name == "contributing.md":
        monkeypatch.setattr(catalog, "BUILT_IN", [*catalog.BUILT_IN, names["SignVote"]()])
        grid = {"methods": ["sign_vote"], "d": 50, "n": 500, "eta": 0.3, "separation": 3}
        rows = run_here(grid, "votes").rows()
        assert set(rows.evaluated_by) == {"exact"}
        assert 0 <= rows.excess_risk.mean() < 0.01


@each_page
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_key_method_and_column_is_documented():
    columns = [name for schema in MEASURED.values() for name in schema.names]
    columns = [name for name in columns if name not in FOLD_COLUMNS[1:-1]]  # given as a range
    built_in = [each.name for each in catalog.BUILT_IN]
    manual = "".join(map(text_of, PAGES))
    assert [name for name in built_in if f"`{name}`" not in manual] == []
    for page, names in ("grid.md", KNOWN_KEYS), ("results.md", columns):
        text = text_of(ROOT / "docs" / page)
        assert [name for name in names if f"`{name}`" not in text] == []
