# Each target does its own set-up. It needs a C compiler, CMake and Python 3.11 or later.
VENV ?= .venv
JOBS ?= $(shell nproc)
PYTHON := $(abspath $(VENV))/bin/python
RUN := KILN_BUILD_DIR=$(CURDIR)/build/release PYTHONPATH=$(CURDIR)/python $(PYTHON)
CMOCKA := $(shell echo | $(CC) -x c -shared -o /dev/null - -lcmocka 2>/dev/null && echo ON || echo OFF)
CONFIGURE := cmake -S . -DKILN_TESTS=$(CMOCKA) -DKILN_WERROR=$(or $(WERROR),OFF)

C_FILES := $(shell git ls-files '*.c' '*.h' 2>/dev/null)
# One example includes a header that exists only once the kiln command has run.
TIDY_FILES := $(filter-out examples/c/ahead_of_time.c,$(filter %.c,$(C_FILES)))
TIDY_STAMPS := $(patsubst %.c,build/lint/%.ok,$(TIDY_FILES))
TIDY_FLAGS = -std=c11 -D_DEFAULT_SOURCE -Iinclude -Isrc -isystem $(dir $(shell command -v ptxas))../include \
  -isystem $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

.PHONY: build demo test sanitize races lint format clean

build: $(VENV)/.minimal
	$(CONFIGURE) -B build/release -DKILN_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON) >/dev/null
	cmake --build build/release -j $(JOBS)

demo: build
	$(RUN) examples/gemm.py

test: build $(VENV)/.ready
ifeq ($(CMOCKA),ON)
	ctest --test-dir build/release --output-on-failure -j $(JOBS)
else
	@echo "skipping the C tests: cmocka is not installed"
endif
	KILN_VERIFY=1 OMP_NUM_THREADS=1 $(RUN) -m pytest -q -n $(JOBS) -rfEs

sanitize:
	$(CONFIGURE) -B build/sanitize -DCMAKE_BUILD_TYPE=Debug -DKILN_SANITIZE=address,undefined >/dev/null
	cmake --build build/sanitize -j $(JOBS)
	ctest --test-dir build/sanitize --output-on-failure -j $(JOBS)

races:
	$(CONFIGURE) -B build/races -DCMAKE_BUILD_TYPE=Debug -DKILN_SANITIZE=thread >/dev/null
	cmake --build build/races -j $(JOBS) --target test_embedding
	ctest --test-dir build/races --output-on-failure -R test_embedding

lint: $(VENV)/.ready $(TIDY_STAMPS)
	@clang-format --dry-run --Werror $(C_FILES)
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

format: $(VENV)/.ready
	clang-format -i $(C_FILES)
	$(PYTHON) -m ruff format

clean:
	rm -rf build python/kiln/*.so

# The demo needs NumPy alone.
$(VENV)/.minimal:
	test -x $(PYTHON) || python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet numpy
	touch $@

$(VENV)/.ready: requirements-dev.txt | $(VENV)/.minimal
	$(PYTHON) -m pip install --quiet -r requirements-dev.txt
	touch $@

build/lint/%.ok: %.c .clang-tidy | $(VENV)/.ready
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(TIDY_FLAGS) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@$(CC) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $@.d $<
	@touch $@

-include $(TIDY_STAMPS:=.d)
