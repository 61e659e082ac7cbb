PYTHON ?= python3.15
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
BRIDGE_BUILD_PACKAGES := g++ cmake ninja-build libboost-system-dev libboost-thread-dev libeigen3-dev

.PHONY: install install-bridge demo demo-arm test lint bench docs

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# motioncapture has no wheel for this Python, and takes several minutes to compile. Needs Debian or Ubuntu.
# Its CMake build finds the right Python only in an activated environment.
install-bridge: install
	$(SUDO) apt-get update -qq
	$(SUDO) apt-get install -y -qq --no-install-recommends $(BRIDGE_BUILD_PACKAGES)
	. $(BIN)/activate && pip install --editable '.[bridge]'

demo: install
	$(BIN)/dualctl run create --emulate --start --fresh --duration 20 \
		--set parameters.wheel_base.guess=0.32 --plot demo.png

demo-arm: install
	$(BIN)/pip install --quiet --editable '.[mujoco]'
	$(BIN)/dualctl run examples/six_axis_arm.toml --start --fresh --duration 30

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 2

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks

docs: install
	$(BIN)/python -m dualctl.tools.manual.reference_page docs/configuration.md
