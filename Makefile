# Each target installs what it lacks, saying first what it will run, and turns the `cuda` feature
# on where there is a toolkit and a GPU. NCFEED_CUDA=0 or 1 overrides that.

CARGO := scripts/cargo.sh
VENV := $(or $(CARGO_TARGET_DIR),target)/python

.PHONY: demo test bench data python

demo:
	@$(CARGO) build --release
	@$(CARGO) run --release --quiet -- stats data/storm --var T
	@$(CARGO) run --release --quiet -- bench data/storm --var T
	@$(CARGO) run --release --quiet -- render data/storm --var U --out storm.gif

test:
	@scripts/setup.sh program g++
	@$(CARGO) test

# For instance: make bench ARGS="--scale 0.1 merra2"
bench: python
	@PYTHON=$(VENV)/bin/python $(CARGO) bench --bench throughput -- $(ARGS)

data: python
	$(VENV)/bin/python data/generate.py
	$(VENV)/bin/python tests/fixtures/generate.py

python:
	@scripts/setup.sh python $(VENV)
