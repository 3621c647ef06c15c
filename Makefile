PYTHON ?= python3
BIN := .venv/bin
SITE := out/manual
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

# Nothing is compiled as it is installed, so Python must keep the bytecode of what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo walk lift rough test lint format quick smoke test-long test-envs test-render test-garage test-install test-lowest manual benchmark

demo: .venv/base
	rm -rf out/pendulum
	$(BIN)/envspec train examples/pendulum.yaml --trainer brax --steps 300000 --out out/pendulum
	$(BIN)/envspec eval examples/pendulum.yaml --policy out/pendulum --episodes 64 --out out/report

# A quadruped learns to walk from one YAML file and one MJCF file, and is then evaluated and exported.
walk: .venv/walk
	$(BIN)/envspec check examples/quadruped.yaml
	rm -rf out/quadruped
	$(BIN)/envspec train examples/quadruped.yaml --steps 2200000 --out out/quadruped $(WALK_OPTIONS)
	$(BIN)/envspec eval examples/quadruped.yaml --policy out/quadruped --episodes 32 --out out/quadruped_report
	$(BIN)/envspec export examples/quadruped.yaml --policy out/quadruped --out out/quadruped.onnx
	$(BIN)/python examples/onnx_walk.py

# An arm learns to lift a cube, is judged by its success, and lifts cubes in plain MuJoCo.
lift: .venv/walk
	$(BIN)/envspec check examples/lift.yaml
	rm -rf out/lift
	$(BIN)/envspec train examples/lift.yaml --steps 2500000 --out out/lift $(LIFT_OPTIONS)
	$(BIN)/envspec eval examples/lift.yaml --policy out/lift --episodes 200 --by success --out out/lift_report
	$(BIN)/envspec export examples/lift.yaml --policy out/lift --out out/lift.onnx
	$(BIN)/python examples/onnx_lift.py

# It learns to climb stairs. Then the policy of `make walk`, which is trained first if it is not there, is judged alike.
MARGINS := --by distance --margins 2 --episodes 32
rough: .venv/walk
	$(BIN)/envspec check examples/quadruped_rough.yaml
	rm -rf out/rough
	$(BIN)/envspec train examples/quadruped_rough.yaml --steps 7300000 --out out/rough $(ROUGH_OPTIONS)
	$(BIN)/envspec eval examples/quadruped_rough.yaml --policy out/rough $(MARGINS) --out out/rough_report
	test -d out/quadruped || $(MAKE) walk
	$(BIN)/envspec eval examples/quadruped_rough_baseline.yaml --policy out/quadruped $(MARGINS) --out out/rough_baseline_report

# Each of the two installs keeps only one core busy, so they run side by side.
test:
	$(MAKE) --jobs 2 lint smoke
	$(PYTEST) -m "not long and not wheel and not all_envs"

lint: .venv/all
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Sorts the imports and lays the code out as `make lint` wants it.
format: .venv/all
	$(BIN)/ruff check --select I --fix --quiet
	$(BIN)/ruff format

# The front end, the host engine and the JAX engine's core, in about three minutes.
quick: .venv/all
	$(PYTEST) -m "not slow and not wheel and not all_envs"

# The built wheel, in a new venv outside the checkout, on the newest libraries.
smoke:
	PYTHON=$(PYTHON) sh tests/smoke.sh

# The tests that spend long compiling for JAX. CI runs them after `make test`.
test-long: .venv/all
	$(PYTEST) -m long

# The rest of Gymnasium's, dm_control's, MiniGrid's and Fetch's envs, the registries of gymnax, Jumanji and pgx, the
# slowest trainers on each kind, and the compilations that are too long for CI.
test-envs: .venv/all
	$(PYTEST) -m all_envs

# This needs OpenGL and Chromium. Without a screen, install OSMesa (Debian: libosmesa6 and chromium).
test-render: .venv/all
	MUJOCO_GL=$${MUJOCO_GL:-osmesa} $(BIN)/python -m pytest tests/rendering.py tests/play/in_browser.py tests/evaluation/report_in_browser.py

# garage's dependencies cannot be installed with envspec's, so it has a venv and a CI job of its own.
test-garage:
	PYTHON=$(PYTHON) sh tests/garage/run.sh

# Both demos, from a wheel and from a git URL, away from the checkout.
test-install:
	PYTHON=$(PYTHON) sh tests/install.sh

# The tests on the lowest versions that pyproject.toml allows.
test-lowest:
	PYTHON=$(PYTHON) sh tests/lowest.sh

# Zensical walks all that lies beside its config, and hangs on a venv, so it builds from a copy.
manual: .venv/all
	rm -rf $(SITE) $(SITE)_source
	mkdir -p $(SITE)_source
	cp -r zensical.toml *.md docs examples envspec $(SITE)_source
	$(BIN)/zensical build --strict --config-file $(SITE)_source/zensical.toml
	mv $(SITE)_source/site $(SITE)
	rm -r $(SITE)_source

# `video` needs OpenGL. benchmarks/on_gpu.py and beside.py take arguments, and are run by hand.
BENCHMARKS := commands host_engine workers adapters bare_model quadruped terrain lifting train play evaluation worst fit \
	video meshes busy_machine curriculum scaling sweep exported jax_engine gymnax_cartpole
benchmark: .venv/all
	$(PIP) "mujoco[sysid]"
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit; done

.venv/base: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/walk: .venv/base
	$(PIP) torch
	$(PIP) --editable ".[onnx,rsl-rl]"
	touch $@

.venv/all: .venv/base
	$(PIP) torch
	$(PIP) --editable ".[dev,gymnax,jumanji,manual,onnx,pgx,play,playground,rllib,rsl-rl,sb3,warp]"
	touch $@
