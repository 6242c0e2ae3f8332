PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu graphs setup

demo: setup
	$(BIN)/rgbd-perception demo

# pytest and mypy are run as modules: where the system's copy is new enough, .venv gets no command for it.
test: lint
	$(BIN)/python -m pytest

# Checks and times the CUDA and TensorRT engines.
gpu: setup
	$(BIN)/python benchmarks/gpu.py
	$(BIN)/python -m pytest test/engines

# Traces the shipped weights for OpenVINO. Run it when they or a stage have changed.
graphs: setup
	$(BIN)/python -W ignore -m rgbd_perception.engines.ship_graphs

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports

setup: .venv/installed
	@$(BIN)/python -c 'from rgbd_perception.ros.launching.environment import prepare; prepare()'

# A sourced ROS distribution is used as it is: PyPI's ROS wheels must not be mixed into one, and its cv_bridge works
# only with the NumPy that it was built for.
ifdef ROS_DISTRO
VENV_OPTIONS := --system-site-packages
PACKAGES := -e '.[dev]' "numpy==$$($(PYTHON) -c 'import numpy; print(numpy.__version__.split(".")[0])').*"
TOOLS :=
else
PACKAGES := -e '.[ros,dev]'
TOOLS := cmake c++
endif

# Ubuntu 22.04's pip 22.0 builds with the system's old setuptools, and then installs no command: pypa/pip#11430.
.venv/installed: setup.py
	@for tool in $(TOOLS); do command -v $$tool >/dev/null || { \
		echo "error: $$tool is needed to generate ROS messages: sudo apt install build-essential cmake python3-dev" >&2; \
		exit 1; }; done
	@$(PYTHON) -m venv $(VENV_OPTIONS) .venv || { \
		echo "error: Python 3.10 or newer with venv is needed: sudo apt install python3-venv" >&2; exit 1; }
	@touch .venv/COLCON_IGNORE
	$(BIN)/python -m pip install 'pip>=23.2'
	$(BIN)/python -m pip install $(PACKAGES)
	@touch $@
