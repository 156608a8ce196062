PYTHON ?= python3
export OTHER_PYTHON ?= $(PYTHON)
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
# Each target makes its own environment, .venv-EXTRA, with no more in it than the target needs.
env = .venv-$(1)/$(BIN)

.PHONY: demo test lab lint test-system test-notebook test-frameworks test-faults test-calls test-oldest soak bench reference tutorials examples screenshots
.PRECIOUS: .venv-%/ready

demo: export PERFLAB_HOME = build/demo/store
demo: export PERFLAB_CACHE = build/demo/cache
demo: .venv-demo/ready
	$(call env,demo)/perflab example build/demo/transformer.onnx
	$(call env,demo)/perflab run build/demo/transformer.onnx --budget 3 \
		--vs "--off ReshapeFusion" --vs "--level none" --vs "--threads 1"
	$(call env,demo)/perflab export build/demo/report.html

test: .venv-test/ready
	$(call env,test)/python -m pytest $(ARGS)

lab: .venv-lab/ready
	$(call env,lab)/python -m jupyterlab notebooks/01-first-look.ipynb

lint: .venv-ci/ready
	$(call env,ci)/ruff check .
	$(call env,ci)/ruff format --check .
	$(call env,ci)/mypy

test-system: .venv-ci/ready
	$(call env,ci)/python -m pytest -m "system and not soak" --ignore=tests/faults $(ARGS)

# Those of the system tests that drive JupyterLab, again in Notebook 7. `make soak` runs them all.
MAIN_SCENARIOS = from_a_model_to_a_report or from_the_history
test-notebook: export TEST_FRONTEND = notebook
test-notebook: .venv-ci/ready
	$(call env,ci)/python -m pytest -m "system and not soak" -k "$(MAIN_SCENARIOS)" tests/system $(ARGS)

test-faults: .venv-ci/ready
	$(call env,ci)/python -m pytest -m "system and not soak" tests/faults $(ARGS)

test-frameworks: .venv-ci/ready
	$(call env,ci)/python -m pip install --quiet --no-deps paddle2onnx==2.1.0
	$(call env,ci)/python -m pytest -m "frameworks and not soak" tests/extensions tests/test_docs.py $(ARGS)

# For a Python other than the usual one, so its environment is named after its version.
test-calls: VENV = .venv-calls-$(shell $(OTHER_PYTHON) -c "import sys; print(sys.implementation.cache_tag)")
test-calls:
	$(OTHER_PYTHON) -m venv $(VENV)
	$(VENV)/$(BIN)/python -m pip install --quiet --editable . hypothesis ipykernel pytest
	$(VENV)/$(BIN)/python -m pytest tests/profiling/test_calls.py $(ARGS)

# Python 3.11 or 3.12: the oldest NumPy has no wheels for later ones. .venv-test is the newest set, to trade results with.
test-oldest: export OTHER_VERSIONS = $(abspath $(call env,test))/python
test-oldest: .venv-oldest/ready .venv-test/ready
	$(call env,oldest)/python -m pytest -W error::FutureWarning $(ARGS)
	$(call env,oldest)/python -m pytest -m system tests/test_versions.py tests/models/test_hub.py

soak: export PERFLAB_SOAK = 1
soak: .venv-ci/ready
	$(call env,ci)/python -m pytest -m "" -rP tests/faults tests/extensions/test_damaged_models.py tests/system/test_install.py $(ARGS)
	$(call env,ci)/python -m pip install --quiet --no-deps paddle2onnx==2.1.0
	$(call env,ci)/python -m pytest -m soak --ignore=tests/faults $(ARGS)
	TEST_FRONTEND=notebook $(call env,ci)/python -m pytest -m system $$(grep -l tests.support.lab tests/system/test_*.py) $(ARGS)

bench: .venv-bench/ready
	$(call env,bench)/python -m benchmarks $(ARGS)

reference: .venv-test/ready
	$(call env,test)/python -m tests.support.reference

tutorials: .venv-ci/ready
	$(call env,ci)/python -m tests.support.tutorials $(ARGS)

examples: .venv-ci/ready
	$(call env,ci)/python -m tests.support.examples $(ARGS)

screenshots: .venv-ci/ready
	$(call env,ci)/python -m tests.support.screenshots

.venv-oldest/ready: pyproject.toml tests/oldest.txt
	$(PYTHON) -m venv .venv-oldest
	$(call env,oldest)/python -m pip install --quiet --constraint tests/oldest.txt --editable ".[test]" transformers
	$(call env,oldest)/python -m compileall -q perflab extensions
	touch $@

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	$(call env,$*)/python -m pip install --quiet --editable ".$(if $(filter demo,$*),,[$*])"
	$(call env,$*)/python -m compileall -q perflab extensions
	touch $@
