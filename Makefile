# Each target installs what it needs into a .venv* folder, at the versions in constraints.txt.
#
#   make run         count the words of Python's standard library
#   make test        the tests that need only Python; ARGS go to pytest
#   make test-full   slow ones, and those that need Spark, Ray, S3, Jupyter, Chromium or other Pythons;
#                    then these two:
#   make test-gpu    the CUDA kernels, on a GPU or else in a simulator
#   make test-rxe    the RDMA tests, on a device or in a Soft-RoCE guest; it installs Debian packages
#   make lint        ruff, mypy and the import contracts
#   make bench       time the jobs beside PySpark; try ARGS="wordcount --scale 0.1"
#   make bench-tpch  time TPC-H's queries beside PySpark, Sail and DuckDB; try ARGS="--scale 0.01"
#   make bench-frames, bench-others, bench-startup, bench-scaling, bench-memory, bench-reuse,
#        bench-transport, bench-rdma, bench-ray, bench-pool, bench-gpu, bench-costream, bench-advice

PYTHON ?= $(shell .ci/find-python)
OTHER_PYTHONS := 3.12 3.13 3.14 3.15
NEWEST_PYTHON := $(lastword $(OTHER_PYTHONS))
# What reads bytecode or hooks into the interpreter runs on each of them, and more on the newest.
VERSION_TESTS := tests/columnar tests/compiler tests/plan/test_purity.py tests/tracking
NEWEST_TESTS := tests/conformance tests/plan/test_invisible.py tests/rdd tests/context tests/io/formats tests/ui tests/costream tests/advisor
# What leans most on the libraries runs once more, at the lowest versions that pyproject.toml allows.
LOWEST_TESTS := tests/columnar tests/io/formats tests/rdd $(addprefix tests/sql/,builtins sources values)
SOURCES := minispark driverpool gpu transport
# Keeps Spark and S3 clients on loopback: they would look for a route out, or for cloud metadata.
# Ray's settings are not here: the product must apply them itself, and they would hide it if not.
export SPARK_LOCAL_IP := 127.0.0.1
export SPARK_LOCAL_HOSTNAME := localhost
export AWS_EC2_METADATA_DISABLED := true
export DO_NOT_TRACK := 1
export PIP_DISABLE_PIP_VERSION_CHECK := 1
# Or every process that a test starts would compile its modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-full test-gpu test-rxe lint constraints clean
.PHONY: test-services test-lowest test-devices $(OTHER_PYTHONS:%=test-python-%)
.PHONY: bench bench-others bench-startup bench-scaling bench-memory bench-reuse bench-transport bench-rdma
.PHONY: bench-ray bench-pool bench-gpu bench-costream bench-advice bench-frames bench-tpch

run: .venv/has-test
	@.venv/bin/python examples/wordcount.py $(ARGS)

test: .venv/has-test
	$(call pytest,.venv) $(ARGS)

# A part that fails does not stop the others, so that one run shows every fault.
test-full:
	$(MAKE) --keep-going test-services $(OTHER_PYTHONS:%=test-python-%) test-lowest test-devices

# A test's JVM ends before the optimising compiler repays its time. Benchmarks keep Java's defaults.
test-services: export SPARK_SUBMIT_OPTS := -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
test-services: .venv-full/has-full
	.ci/need chromium gcc iproute2
	.ci/with-java env $(call pytest,.venv-full) -m full $(ARGS)

$(OTHER_PYTHONS:%=test-python-%): test-python-%: .venv-%/has-test
	$(call pytest,.venv-$*) $(VERSION_TESTS) $(if $(filter $*,$(NEWEST_PYTHON)),$(NEWEST_TESTS))

test-lowest: .venv-lowest/has-test
	$(call pytest,.venv-lowest) $(LOWEST_TESTS) $(ARGS)

test-devices:
	$(MAKE) --jobs 2 --output-sync test-rxe test-gpu ARGS=

test-gpu:
	.ci/need gcc
	$(gpu_python) && PYTHONPATH="$(CURDIR):$(CURDIR)/.ci" $$python -m pytest -p no_skips \
		-m cuda tests/gpu $(ARGS)

# The contract's other transports are left to `make test`: in the guest they would take minutes.
test-rxe: .venv/has-test
	$(rdma_venv) && PYTHONPATH="$(CURDIR)/.ci" .ci/with-rdma $$venv/bin/python -m pytest \
		-p no_skips -p no:cacheprovider -m "" -k "not tcp and not udp" \
		tests/transport/test_verbs.py tests/transport/test_contract.py $(ARGS)

lint: .venv/has-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv-full/has-bench
	.ci/with-java .venv-full/bin/python benchmarks/run.py $(ARGS)

bench-frames: .venv-full/has-bench
	.ci/with-java .venv-full/bin/python benchmarks/run.py --module frames $(ARGS)

bench-tpch: .venv-full/has-tpch .venv-sail/has-sail
	.ci/with-java .venv-full/bin/python benchmarks/tpch.py --engines pyspark,minispark,sail,duckdb \
		--sail-python .venv-sail/bin/python $(ARGS)

bench-others: .venv-full/has-others
	.venv-full/bin/python benchmarks/others.py $(ARGS)

bench-startup: .venv-full/has-bench
	.ci/with-java .venv-full/bin/python benchmarks/startup.py $(ARGS)

bench-scaling bench-memory bench-reuse bench-advice: bench-%: .venv/has-test
	.venv/bin/python benchmarks/$*.py $(ARGS)

bench-ray: .venv-full/has-ray
	.venv-full/bin/python benchmarks/ray_jobs.py $(ARGS)

bench-pool: .venv-full/has-ray
	.venv-full/bin/python benchmarks/pool_burst.py $(ARGS)

bench-gpu:
	$(gpu_python) && PYTHONPATH="$(CURDIR)" $$python benchmarks/gpu_operators.py $(ARGS)

bench-costream: .venv/has-test
	.venv/bin/python benchmarks/costream_jobs.py $(ARGS)

bench-transport: .venv/has-test
	.venv/bin/python benchmarks/transport_speed.py $(ARGS)

# Only the guest sets RXE_GUEST_LINKS. It is emulated, and far too slow for the full size.
bench-rdma: .venv/has-test
	$(rdma_venv) && RXE_SECONDS=$${RXE_SECONDS:-3600} .ci/with-rdma sh -c \
		'"$$0" benchmarks/verbs.py && \
		"$$0" benchmarks/transport_jobs.py rdma $${RXE_GUEST_LINKS:+--scale 0.01 --repeat 1} "$$@"' \
		$$venv/bin/python $(ARGS)

# Run it after changing a dependency. It keeps the pins that still fit.
constraints: .venv/has-test
	.venv/bin/python -m pip install --quiet uv
	.venv/bin/uv pip compile pyproject.toml --quiet --all-extras --no-extra gpu-cuda12 --universal \
		--python-version 3.11 --no-header --no-annotate --output-file constraints.txt

clean:
	rm -rf .venv .venv-* build dist *.egg-info .*_cache .hypothesis

pytest = PYTHONPATH="$(CURDIR)/.ci" $(1)/bin/python -m pytest -p no_skips -n 2 --dist loadfile

# Sets the shell's $python. A GPU machine may have the libraries already, and no way to install any.
gpu_python = python="$(PYTHON)" && { "$$python" -c "import cupy, numba.cuda, pytest, minispark.rdd" \
	2>/dev/null || { $(MAKE) --silent .venv-full/has-full && python=.venv-full/bin/python; }; }

# Sets the shell's $venv to one that can use pyverbs. The guest cannot save bytecode for itself.
rdma_venv = venv=$$(.ci/rxe-venv) && $(MAKE) --silent $$venv/has-test \
	&& $$venv/bin/python -m compileall -q $(SOURCES)

# A file named VENV/has-EXTRA records that the extra is installed there. Compiling the libraries is
# most of pip's time, and pays only in the venvs that the read-only guest may use.
define install
	test -x $(@D)/bin/pip || { python="$(1)" && test -n "$$python" && "$$python" -m venv $(@D); }
	$(@D)/bin/python -m pip install --quiet --quiet $(2) -c constraints.txt -e ".[$(@F:has-%=%)]"
	-$(@D)/bin/python -m minispark.columnar.native
	@touch $@
endef

.venv/has-%: pyproject.toml constraints.txt
	$(call install,$(PYTHON))

.venv-full/has-%: pyproject.toml constraints.txt
	$(call install,$(PYTHON),--no-compile)

.venv-%/has-test: pyproject.toml constraints.txt
	$(call install,$$(.ci/find-python $*),--no-compile)

.venv-debian/has-test: pyproject.toml constraints.txt
	$(call install,/usr/bin/python3)

.venv-lowest/has-test: pyproject.toml
	test -x $(@D)/bin/pip || { python="$$(.ci/find-python 3.11)" && "$$python" -m venv $(@D); }
	$(@D)/bin/python .ci/lowest-versions > $(@D)/lowest.txt
	$(@D)/bin/python -m pip install --quiet --quiet --no-compile -c $(@D)/lowest.txt -e ".[test]"
	@touch $@

# Sail works with an older client, whose package is also called pyspark, and with an older pandas.
.venv-sail/has-sail: constraints.txt
	test -x $(@D)/bin/pip || { python="$(PYTHON)" && test -n "$$python" && "$$python" -m venv $(@D); }
	$(@D)/bin/python -m pip install --quiet --quiet "$$(grep ^pysail== $<)" \
		"pyspark-client==4.2.*" "pandas<3"
	@touch $@
