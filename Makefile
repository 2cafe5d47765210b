PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# Quarto from PATH, or else from conda-forge, which needs micromamba.
QUARTO_ENV := $(if $(shell command -v quarto),,.quarto-env)
WITH_QUARTO := PATH="$(BIN):$$PATH" $(if $(QUARTO_ENV),micromamba run -p "$(CURDIR)/$(QUARTO_ENV)")

.PHONY: demo test test-slow test-oldest export docs readme benchmark calibration

demo: .venv-demo/installed
	.venv-demo/bin/soak-nb demo

test: .venv/installed
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/pytest" -n auto --maxprocesses 4 --dist loadgroup

# Sweeps that take minutes, such as every scikit-learn estimator through nested_cv.
test-slow: .venv/installed
	"$(BIN)/pytest" -n auto --maxprocesses 4 tests/slow

# The package's tests against the lower bound of every requirement in settings.ini.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	sed -n 's/^ *\([a-z0-9-]*\)>=\(.*\)/\1==\2/p' settings.ini > .venv-oldest/pins.txt
	.venv-oldest/bin/python -m pip install --quiet --constraint .venv-oldest/pins.txt --editable ".[dask,dev]"
	.venv-oldest/bin/pytest -n auto --maxprocesses 4 --dist loadgroup --ignore tests/test_notebooks.py

export: .venv/installed
	"$(BIN)/nbdev-export"

docs: .venv/installed $(QUARTO_ENV)
	$(WITH_QUARTO) nbdev-docs
	"$(BIN)/python" tests/check_site.py _docs

readme: .venv/installed $(QUARTO_ENV)
	$(WITH_QUARTO) nbdev-readme

benchmark: .venv/installed
	"$(BIN)/python" tests/benchmarks/speed.py

calibration: .venv/installed
	cd tests && export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 && "$(BIN)/python" -m benchmarks.calibration \
		&& "$(BIN)/python" -m benchmarks.calibration --power && "$(BIN)/python" -m benchmarks.study_coverage

.venv/installed: EXTRAS = [dask,dev]
%/installed: settings.ini setup.py pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --editable ".$(EXTRAS)"
	touch $@

.quarto-env:
	@command -v micromamba >/dev/null || { echo "Install Quarto, or micromamba to fetch it."; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge quarto
