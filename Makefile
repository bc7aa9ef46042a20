PYTHON ?= python3
BIN := .venv/bin
# A file of real addresses, one a line, for `bench` and `paper`. Without one they make some up.
URLS ?=
# Tests and benchmarks use these where they are there: a browser, Redis, and two manuals as real sites.
DEBIAN_PACKAGES := chromium chromium-driver redis-server postgresql-doc-15 python3.11-doc

.PHONY: demo test lint bench paper requirements system-packages

demo: .venv/.installed
	@$(BIN)/python -m qda_crawler.demo

test:
	@$(MAKE) --no-print-directory -j2 lint system-packages
	$(BIN)/pytest -n auto --dist worksteal -q

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-dev system-packages
	$(BIN)/python -m benchmarks.dupefilter $(URLS)
	for name in crawl runs tables browser analysis search workers; do $(BIN)/python -m benchmarks.$$name || exit; done

paper: .venv/.installed-dev
	$(BIN)/python -m benchmarks.paper $(URLS)

# Pin anew what pyproject.toml declares. It needs uv.
requirements:
	uv pip compile pyproject.toml --extra all --universal --python-version 3.11 --no-annotate --no-header -o requirements.txt
	uv pip compile pyproject.toml --extra all --extra dev --universal --python-version 3.11 --no-annotate --no-header \
		-c requirements.txt -o requirements-dev.txt

system-packages:
	@sh scripts/install-debian-packages $(DEBIAN_PACKAGES)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements.txt | $(BIN)/pip
	@echo "Installing into .venv; the first time takes a minute."
	$(BIN)/pip install --quiet -r requirements.txt -e .
	@touch $@

.venv/.installed-dev: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -r requirements-dev.txt -e .
	@$(BIN)/python -m compileall -q qda_crawler
	@touch $@ .venv/.installed
