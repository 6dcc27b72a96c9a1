# Every target does its own set-up. Only Python 3.11+ and make are needed.
PYTHON ?= python3
VENV ?= .venv
UV := $(or $(shell command -v uv),$(CURDIR)/.tools/bin/uv)
BIN := $(VENV)/bin
INSTALL := "$(UV)" pip install --quiet --python $(BIN)/python --constraints constraints.txt

.PHONY: demo test floors check format bench quality docs interface constraints

demo: $(VENV)/.demo  ## The embedded model answers a question by calling a tool
	$(BIN)/patternry run "What is 1234 * 5678?" --tools calculator

test: $(VENV)/.dev  ## All tests; those that lack data or a program skip and say why
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

floors: | $(VENV)/pyvenv.cfg  ## Some tests of each dependency, at the oldest version that is declared
	UV="$(UV)" PYTHON=$(BIN)/python .ci/floors $(ARGS)

check: $(VENV)/.dev  ## Style, types and layering
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: | $(VENV)/pyvenv.cfg  ## Overhead beside six peers, in one run
	UV="$(UV)" $(BIN)/python benchmarks/overhead/bench.py $(ARGS)

quality: $(VENV)/.demo  ## How often each pattern is right on a real model. It takes hours, and resumes
	$(BIN)/python benchmarks/quality/run.py $(ARGS)

docs: $(VENV)/.dev  ## List each pattern's prompt steps on its page
	$(BIN)/python -m tests.prompt_steps

interface: $(VENV)/.dev  ## Save the public interface, after adding to it
	$(BIN)/python -m tests.interface > tests/interface.txt

constraints: | $(VENV)/pyvenv.cfg  ## Pin the newest versions of everything
	"$(UV)" pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate > constraints.new
	mv constraints.new constraints.txt

$(VENV)/.demo: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) --editable '.[local]'
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) --compile-bytecode --editable '.[all]' --group dev
	touch $@

$(VENV)/pyvenv.cfg:
	test -x "$(UV)" || $(PYTHON) -m pip install --quiet --target .tools uv \
		|| ($(PYTHON) -m venv .tools && .tools/bin/pip install --quiet uv)
	"$(UV)" venv --quiet --python $(PYTHON) $(VENV)
