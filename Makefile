# Every target sets up what it needs in .venv. EXTRA=cuda,syntax adds those of pyproject.toml's extras.
PYTHON ?= python3
EXP ?= flowseq

VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed$(if $(EXTRA),-$(EXTRA))
REQUIREMENTS := -r requirements.txt $(if $(EXTRA),-e ".[$(EXTRA)]")

# Only what is given on make's command line counts: names like DATA and SIZE are often exported.
given = $(if $(filter command line,$(origin $(1))),$(2) "$($(1))")
OPTIONS = $(call given,DATA,--data) $(call given,PAIR,--pair) $(call given,SIZE,--size) $(ARGS)

.PHONY: install train sweep test test-all lint bench train-speed scale recipes results device-report

install: $(INSTALLED)

# uv installs in seconds; pip takes over where only pip is set up to reach an index.
$(INSTALLED): pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "natjax needs Python 3.11 or newer. Name one with PYTHON=...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python $(REQUIREMENTS) || $(BIN)/pip install --quiet $(REQUIREMENTS)
	@touch $@

train: $(INSTALLED)
	@$(BIN)/natjax train "$(EXP)" $(OPTIONS)

sweep: $(INSTALLED)
	@$(BIN)/natjax sweep "$(if $(filter command line,$(origin EXP)),$(EXP),latents)" $(OPTIONS)

test: $(INSTALLED)
	$(BIN)/python -m pytest -q -n 2 --dist loadgroup -m "not slow" $(ARGS)

test-all: $(INSTALLED)
	$(BIN)/python -m pytest -q -n 2 --dist loadgroup $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: $(INSTALLED)
	@$(BIN)/python -m natjax.reports bench $(OPTIONS)

scale recipes results train-speed: $(INSTALLED)
	@$(BIN)/python -m natjax.reports $@ $(ARGS)

# An accelerator's image usually has its own JAX and may have no network, so use its Python if it will do.
device-report:
	@if $(PYTHON) -c 'import natjax.reports.device, natjax.training.loop, pytest, hypothesis' 2>/dev/null; \
	then python=$(PYTHON); else $(MAKE) install && python=$(BIN)/python; fi && \
	$$python -m natjax.reports device $(OPTIONS)
