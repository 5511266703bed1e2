VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: setup demo test lint docs

setup: $(VENV)/.dev

# Marks that the extra of that name is installed. The tests need no linters or site builder.
$(VENV)/.%: pyproject.toml constraints.txt
	test -x $(BIN)/pip || { python="$$(sh scripts/find-python)" && "$$python" -m venv $(VENV); }
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[$*]"
	@# Pip would compile on one core, and the dependencies' own tests too. What fails is never imported.
	-$(BIN)/python -m compileall -qq -j 0 -x '/(tests|mypyc)/' $(VENV)/lib shrinkzoo
	touch $@

demo: $(VENV)/.test
	$(BIN)/shrinkzoo compare diabetes --target y --prior horseshoe --prior ard \
		--method nuts --method ep --method svi --method vadam --out report

test: $(VENV)/.test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/mkdocs build
