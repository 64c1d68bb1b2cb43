# Every target makes its own virtual environment and builds what it needs.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check
KERNEL_SOURCES = setup.py $(shell find src_c -type f)
CYTHON_SOURCES = $(filter %.pyx %.pxd %.pxi,$(KERNEL_SOURCES))

# Prints the requirements that pyproject.toml lists for the build, for running, and for an extra.
REQUIREMENTS = $(BIN)/python -c 'import sys, tomllib; \
	file = tomllib.load(open("pyproject.toml", "rb")); project = file["project"]; \
	extras = [line for name in sys.argv[1:] for line in project["optional-dependencies"][name]]; \
	print(*file["build-system"]["requires"], *project["dependencies"], *extras, sep="\n")'

# Packages are installed without bytecode, so that only the modules in use are ever compiled.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test bench lint sanitize build clean

demo: build
	$(BIN)/python examples/demo.py

test: build $(VENV)/.has-test
	$(BIN)/python -m pytest -q

# These two variables, where a machine sets them, slow the peers' BLAS.
bench: build $(VENV)/.has-test $(VENV)/.has-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m pytest bench

# cython-lint looks for pycodestyle on the PATH.
lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(CYTHON_SOURCES)
	$(BIN)/mypy

# A copy is built with bounds checks, AddressSanitizer and UBSan. Needs Linux and GCC.
sanitize: $(VENV)/.has-test
	mkdir -p build/sanitize
	tar -c --exclude='*.so' --exclude=__pycache__ setup.py pyproject.toml README.md LICENSE \
		fastprob src_c tests docs examples | tar -x -C build/sanitize
	cd build/sanitize && FASTPROB_SANITIZE=1 $(abspath $(BIN))/python setup.py -q build_ext --inplace
	cd build/sanitize && ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=$$PWD \
		LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		$(abspath $(BIN))/python -m pytest -q --capture=sys --ignore=tests/hardening/test_size.py

build: $(VENV)/.built

# The editable install compiles nothing, so that the compiled objects in build/ can be reused.
$(VENV)/.built: $(VENV)/.has-base $(KERNEL_SOURCES)
	$(BIN)/python setup.py -q build_ext --inplace
	FASTPROB_BUILD_MODULES=cpu $(INSTALL) --no-build-isolation --no-deps -e .
	touch $@

$(VENV)/.has-base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	@$(REQUIREMENTS) > $@.txt
	$(INSTALL) --no-compile -r $@.txt
	touch $@

$(VENV)/.has-%: $(VENV)/.has-base
	@$(REQUIREMENTS) $* > $@.txt
	$(INSTALL) --no-compile -r $@.txt
	touch $@

clean:
	rm -rf build dist $(VENV) *.egg-info fastprob/_kernels/*.so
