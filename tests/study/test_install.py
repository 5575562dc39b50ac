"""The package as users get it, outside the checkout. It sees its runtime dependencies alone."""

import os
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from tests.support.runs import ROOT, stored


def declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return {each.name: each for each in map(Requirement, project["dependencies"])}


def bare_python(folder):
    """An environment of the runtime dependencies and theirs, less Ray, as on the newest Python."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python*/site-packages")
    needed, seen = [each for name, each in declared().items() if name != "ray"], set()
    for each in needed:
        if each.name in seen or (each.marker and not each.marker.evaluate({"extra": ""})):
            continue
        seen.add(each.name)
        library = metadata.distribution(each.name)
        needed += map(Requirement, library.requires or [])
        for name in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(library.locate_file(name))
    return folder / "bin/python"


@pytest.mark.parametrize(
    ("python", "system", "machine", "wheel"),
    [
        ("3.11", "linux", "x86_64", True),
        ("3.14", "darwin", "arm64", True),
        ("3.14", "win32", "AMD64", True),
        ("3.15", "linux", "x86_64", False),
        ("3.12", "darwin", "x86_64", False),
        ("3.12", "win32", "ARM64", False),
    ],
)
def test_ray_is_required_only_where_it_has_a_wheel(python, system, machine, wheel):
    place = {"python_version": python, "sys_platform": system, "platform_machine": machine}
    assert declared()["ray"].marker.evaluate(place) == wheel


def files_of(package):
    return {x.relative_to(package): x.read_bytes() for x in package.rglob("*") if x.is_file()}


def test_a_wheel_and_a_git_url_install_the_same_files_and_those_run(tmp_path):
    def call(*command, **options):
        return subprocess.check_output(list(map(str, command)), text=True, **options)

    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "mon étude"
    for name in ("mcengine", "examples"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    git = "git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All", "--no-gpg-sign"]):
        call(*git, *arguments)
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
    (wheel,), other = (source / "dist").iterdir(), tmp_path / "from git"
    flags = "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target"
    for target, package in ((site, wheel), (other, f"git+{source.as_uri()}")):
        call(sys.executable, "-m", "pip", "install", "-q", *flags, target, package)
    for name in ("mcengine", "bin"):
        assert files_of(site / name) == files_of(other / name)
    work.mkdir()
    # The PATH has no programs, as a slim container has no pgrep.
    variables = {"PYTHONPATH": str(site), "PATH": str(work)}
    there = {"cwd": work, "env": os.environ | variables, "timeout": 300}
    python = bare_python(tmp_path / "bare")
    assert str(site) in call(python, "-c", "import mcengine; print(mcengine)", **there)
    command = python, site / "bin/mcengine"
    call(*command, "init", **there)
    printed = call(*command, "run", "grid.toml", "--workers=2", **there)
    assert "results/grid/report/index.html" in printed
    assert len(stored(work / "results/grid")) == 5620
    on_ray = *command, "run", "grid.toml", "--out=other", "--address=auto"
    refused = subprocess.run(on_ray, capture_output=True, text=True, **there)
    assert (refused.returncode, "--address needs Ray" in refused.stderr) == (2, True)
