PYTHON ?= python3
BIN := .venv/bin
# The pins have wheels for Python 3.11. Newer Pythons take the newest libraries.
PINS = $$($(BIN)/python -c 'import sys; print("-c constraints.txt" * (sys.version_info < (3, 12)))')

# The tests start hundreds of processes, and each would otherwise compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

# An idle thread of OpenBLAS or OpenMP would spin, and take the core from another test.
quick test: export OPENBLAS_THREAD_TIMEOUT = 4
quick test: export OMP_WAIT_POLICY = passive

.PHONY: demo paper quick test lint bench calibration soak clusters

demo: .venv/user
	$(BIN)/mcengine run examples/quickstart.toml

paper: .venv/user
	$(BIN)/mcengine run examples/paper.toml

quick: .venv/developer
	$(BIN)/pytest -n 2 --dist loadfile -m quick

# The tests of the cluster go first and often wait, so three workers keep two cores busy.
test: .venv/developer
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

lint: .venv/developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/developer
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $(PINS) -e '.[bench]'
	$(BIN)/python -m benchmarks $(ONLY)

calibration: .venv/developer
	$(BIN)/python -m benchmarks.calibration $(ONLY)

soak: .venv/developer
	$(BIN)/python -m tests.support.soak

# Needs root on Debian. The namespaces have no route out, and every daemon ends with them.
clusters: .venv/clusters
	unshare --net --uts --pid --fork --kill-child --mount-proc bash -c \
		'$(BIN)/pytest tests/recipes -o python_files="check_*.py" -v -rP $(ONLY:%=-k %); exit $$?'

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mcengine needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/user: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $(PINS) -e .
	touch $@

.venv/developer: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $(PINS) -e '.[dev]'
	touch $@ .venv/user

.venv/clusters: .venv/developer
	which slurmctld slurmd sbatch munged ip > /dev/null || { apt-get update -qq && \
		apt-get install -y -qq --no-install-recommends slurmctld slurmd slurm-client munge iproute2; }
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $(PINS) 'ray[default]'
	touch $@
