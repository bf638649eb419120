PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint

demo: $(INSTALLED)
	$(BIN)/faa search --dataset digits --imbalance step:20 --folds 2 --rounds 1 --trials 100 --epochs 30 --out runs/demo/digits.json
	rm -rf runs/demo/yoto
	$(BIN)/faa train --policy runs/demo/digits.json --yoto --width 16 --epochs 30 --run runs/demo/yoto
	$(BIN)/faa eval runs/demo/yoto

test: $(INSTALLED)
	$(BIN)/pytest -q

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(INSTALLED): setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
