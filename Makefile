# Each target installs what it lacks, saying first what it will run, and turns the `cuda` feature
# on where there is a toolkit. Tests and benchmarks also need a GPU for it. NCFEED_CUDA=0 or 1
# overrides that.

CARGO := scripts/cargo.sh
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
VENV := $(TARGET)/python
# The bindings link libnetcdf in, with the CMake of that environment.
STATIC := PATH="$(VENV)/bin:$$PATH" CMAKE_GENERATOR=Ninja
DEMO_SERIES := $(TARGET)/demo-series
MINIO := $(TARGET)/minio
CDO_PREFIX := $(TARGET)/cdo
PREFIX := /usr/local
CUDA_IF_GPU := toolkit=$$(scripts/cuda.sh) || exit; [ -n "$$toolkit" ] || export NCFEED_CUDA=$${NCFEED_CUDA:-0};

.PHONY: demo test test-zarr test-s3 test-python test-c test-viewer test-install test-released install-c bench data python python-package cmake

demo:
	@$(CARGO) build --release
	@$(CARGO) run --release --quiet -- stats data/storm --var T
	@[ -d $(DEMO_SERIES) ] || cargo run --locked --release --quiet --package ncfeed-demo -- $(DEMO_SERIES)
	@$(CARGO) run --release --quiet -- bench $(DEMO_SERIES)
	@$(CARGO) run --release --quiet -- render data/storm --var U --out storm.gif

test:
	@scripts/setup.sh program g++
	@$(CUDA_IF_GPU) $(CARGO) test
	@$(MAKE) --no-print-directory test-zarr
	@if command -v micromamba >/dev/null; then $(MAKE) --no-print-directory test-s3; \
		else echo "skipped the tests against MinIO: make test-s3 installs it with micromamba"; fi

# Holds random stores against zarr-python, which writes them.
test-zarr: python
	@$(CUDA_IF_GPU) \
		PYTHON=$(VENV)/bin/python $(CARGO) test --test integration -- --ignored random_stores::on_the_host

# Reads from a real S3 server, on loopback.
test-s3: python
	@scripts/setup.sh conda $(MINIO) minio-server minio
	@scripts/setup.sh program curl
	@scripts/setup.sh program openssl
	@$(CUDA_IF_GPU) \
		PYTHON=$(VENV)/bin/python NCFEED_MINIO=$(MINIO)/bin/minio \
		$(CARGO) test --test integration -- --ignored remote::minio --skip corpus

# For instance: make test-python ARGS="-k loader"
# The tests against CDO are skipped without micromamba, which installs it.
test-python: python-package
	CDO=$$(command -v $(CDO_PREFIX)/bin/cdo) PYTHONPATH=$(TARGET)/site \
		$(VENV)/bin/pytest $(ARGS)

# An unoptimised wheel, installed beside the environment, and what its tests need.
python-package: python cmake
	@scripts/setup.sh program g++
	@scripts/setup.sh python $(VENV) requirements-python.txt
	@$(CUDA_IF_GPU) $(STATIC) pip install --quiet --no-build-isolation --no-deps --upgrade \
		--target $(TARGET)/site --config-settings cuda-compiler=toolkit \
		--config-settings build-args="--profile dev" .
	@if command -v micromamba >/dev/null; then scripts/setup.sh conda $(CDO_PREFIX) 'cdo>=2.5' cdo; fi

test-c: cmake
	@scripts/setup.sh program g++
	@scripts/setup.sh netcdf
	@$(CUDA_IF_GPU) $(STATIC) $(CARGO) build --package ncfeed-c --features static
	@$(CUDA_IF_GPU) $(STATIC) $(CARGO) test --package ncfeed-c --features static
	bindings/c/install.sh $(TARGET)/debug $(TARGET)/c
	@$(STATIC) bindings/c/tests/run.sh $(TARGET)/c

# Without a GPU, a software Vulkan driver draws the pictures.
test-viewer:
	@scripts/setup.sh netcdf
	@scripts/setup.sh vulkan
	@$(CUDA_IF_GPU) \
		$(CARGO) test --package ncfeed-viewer

# Installs in every way that the README names, outside the checkout. It takes some minutes.
test-install:
	@scripts/setup.sh netcdf
	scripts/installs.sh

# Runs the examples and the tests of an earlier release against this tree: make test-released RELEASE=TAG
test-released: python-package
	@$(CUDA_IF_GPU) $(STATIC) scripts/test-released.sh $(RELEASE) $(TARGET)

install-c: cmake
	@scripts/setup.sh program g++
	@$(STATIC) $(CARGO) build --release --package ncfeed-c --features static
	bindings/c/install.sh $(TARGET)/release $(PREFIX)

# For instance: make bench ARGS="--scale 0.1 merra2"
bench: python
	@$(CUDA_IF_GPU) PYTHON=$(VENV)/bin/python $(CARGO) bench --bench throughput -- $(ARGS)

data: python
	$(VENV)/bin/python data/generate.py
	$(VENV)/bin/python tests/fixtures/generate.py

python:
	@scripts/setup.sh python $(VENV) requirements.txt

cmake:
	@scripts/setup.sh python $(VENV) requirements-static.txt
