# Builds and tests mcnoc, and runs the pipeline of pipeline.mk with the binaries that it builds.

# On where DEVICE asks for it, or where this machine or a node of its Slurm has a GPU. A login node has none itself.
CUDA ?= $(if $(findstring cuda,$(DEVICE)),1,$(shell \
	{ nvidia-smi -L; sinfo --noheader --format=%G; } 2>/dev/null | grep -qE "^GPU|(^|,)gpu" && echo 1))
WGPU ?= 0
PYTHON ?= python3
CARGO ?= cargo
BIN ?= $(or $(CARGO_TARGET_DIR),target)/release
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
# make's own functions split a path at its spaces.
ifeq ($(wildcard $(HERE)pipeline.mk),)
HERE := $(shell dirname "$(strip $(MAKEFILE_LIST))")/
endif

include $(subst $() ,\ ,$(HERE))pipeline.mk

$(foreach name,BENCH PHOTOS FEATURES VECTORS MODEL,$(call as_typed,$(name)))

# One set of flags for building, linting and testing, so that they share their dependencies.
FEATURE_FLAGS := $(if $(filter 1,$(CUDA)),--features cuda) $(if $(filter 1,$(WGPU)),--features wgpu)
CARGO_FLAGS = --release --workspace --locked $(FEATURE_FLAGS)

.PHONY: test test-python wheel test-wheel test-gpu test-cuda-probe gpu-bundle test-slurm test-install fuzz bench dist check-cuda check-extractor check-language-model

build:
	@$(CARGO) build $(CARGO_FLAGS)

test: build
	$(CARGO) fmt --all --check
	$(CARGO) clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	$(CARGO) test $(CARGO_FLAGS)

# The module is built with the workspace, since by itself it would compile every dependency again.
# Without -I, pip would take a package on PYTHONPATH for installed, and leave its command out of the environment.
VENV ?= $(BIN)/../venv
PACKAGE_COPY = $(BIN)/../python-package

test-python:
	test -x "$(VENV)/bin/pytest" || { $(PYTHON) -m venv "$(VENV)" && \
		"$(VENV)/bin/python" -I -m pip install --quiet mypy numpy pillow pyarrow pycocoevalcap pytest; }
	$(CARGO) clippy $(CARGO_FLAGS) --features python --lib -- -D warnings
	PYO3_BUILD_EXTENSION_MODULE=1 $(CARGO) build $(CARGO_FLAGS) --features python --lib
	rm -rf "$(PACKAGE_COPY)" && mkdir -p "$(PACKAGE_COPY)" && cp -r "$(HERE)python/mcnoc" "$(PACKAGE_COPY)"
	cp "$(BIN)/lib_mcnoc.so" "$(PACKAGE_COPY)/mcnoc/_mcnoc.abi3.so"
	"$(VENV)/bin/mypy" --config-file "$(HERE)pyproject.toml" --cache-dir "$(PACKAGE_COPY)/.mypy" "$(HERE)python/mcnoc"
	PYTHONPATH="$(PACKAGE_COPY)" "$(VENV)/bin/stubtest" --mypy-config-file "$(HERE)pyproject.toml" mcnoc._mcnoc
	PYTHONPATH="$(PACKAGE_COPY)" "$(VENV)/bin/pytest" -p no:cacheprovider -rs "$(HERE)python/tests"

wheel:
	PYTHON="$(PYTHON)" "$(HERE)python/build.sh" "$(DIST)"

test-wheel:
	PYTHON="$(PYTHON)" "$(HERE)python/tests/install.sh" "$(DIST)"

# One at a time, since a test signals jobs by name.
test-slurm: build
	"$(HERE)tests/slurm/one-node.sh" $(CARGO) test $(CARGO_FLAGS) --test pipeline -- --ignored real_slurm --test-threads 1

test-install: build
	$(CARGO) test $(CARGO_FLAGS) --test pipeline -- --ignored cargo_install

fuzz:
	FUZZ_SECONDS=$(or $(SECONDS),600) $(CARGO) test $(CARGO_FLAGS) --lib properties -- --nocapture

PACKAGE = mcnoc-$(shell sed -n 's/^version = "\(.*\)"/\1/p' "$(HERE)Cargo.toml")-$(shell uname -m)-$(shell uname -s | tr A-Z a-z)
DIST ?= $(BIN)/../dist

dist: build
	mkdir -p "$(DIST)/$(PACKAGE)/bin"
	for name in mcnoc $(STAGES:%=mcnoc-%); do install -s "$(BIN)/$$name" "$(DIST)/$(PACKAGE)/bin" || exit; done
	cd "$(HERE)" && tar -cf - README.md CHANGELOG.md LICENSE-* docs data/*.toml data/presets data/sweeps language/model/README.md pipeline/prose/model/README.md trainer/*/model/README.md | (cd "$$OLDPWD" && tar -xf - -C "$(DIST)/$(PACKAGE)")
	tar -czf "$(DIST)/$(PACKAGE).tar.gz" -C "$(DIST)" "$(PACKAGE)"

test-gpu: build
	MCNOC_DEVICE=$(if $(filter auto,$(DEVICE)),$(if $(filter 1,$(WGPU)),wgpu,cuda:0),"$$MCNOC_DEVICE") \
		$(CARGO) test $(CARGO_FLAGS) --lib --test gpu -- --ignored --nocapture --test-threads 1 a_gpu

# NVIDIA's wheels, under a stand-in for the driver, so it needs no GPU.
WHEELS ?= $(BIN)/../wheels
PIP_INSTALL = $(PYTHON) -m pip install --quiet --no-deps --target

test-cuda-probe: build
	$(if $(filter 1,$(CUDA)),,$(error give CUDA=1))
	test -d "$(WHEELS)/12-nvrtc" || $(PIP_INSTALL) "$(WHEELS)/12-nvrtc" 'nvidia-cuda-nvrtc-cu12==12.8.*'
	test -d "$(WHEELS)/12" || $(PIP_INSTALL) "$(WHEELS)/12" $(foreach part,nvrtc runtime nvcc,'nvidia-cuda-$(part)-cu12==12.8.*') nvidia-cuda-cccl-cu12
	test -d "$(WHEELS)/13" || $(PIP_INSTALL) "$(WHEELS)/13" $(foreach part,nvrtc runtime crt cccl,'nvidia-cuda-$(part)==13.0.*')
	MCNOC_WHEELS="$$(realpath "$(WHEELS)")" $(CARGO) test $(CARGO_FLAGS) --test pipeline -- --ignored cuda_probe

gpu-bundle:
	CARGO="$(CARGO)" "$(HERE)tests/bundle/make.sh" "$(DIST)" $(CARGO_FLAGS)

export MCNOC_BENCH := $(BENCH)

bench: build
	@$(PYTHON) "$(HERE)bench/compare.py" --bin "$(BIN)" --device "$$MCNOC_DEVICE" $$MCNOC_BENCH

check-cuda:
	$(CARGO) clippy --release --locked -p mcnoc -p mcnoc-stages --features cuda,wgpu -- -D warnings

# With the real weights: PHOTOS must give the tables FEATURES, and COCO's class names those in VECTORS.
export MCNOC_PHOTOS := $(PHOTOS)
export MCNOC_FEATURES := $(FEATURES)
export MCNOC_VECTORS := $(VECTORS)
CHECKED = $${MCNOC_OUT:-out}/check-extractor

check-extractor: build
	$(if $(and $(PHOTOS),$(FEATURES),$(VECTORS)),,$(error give PHOTOS, FEATURES and VECTORS))
	@"$(BIN)/mcnoc-features" extract "$$MCNOC_PHOTOS" --output "$(CHECKED)" $(RUN) --set features.precision=f32 --device "$$MCNOC_DEVICE"
	@"$(BIN)/mcnoc-features" compare "$(CHECKED)" "$$MCNOC_FEATURES"
	@"$(BIN)/mcnoc-features" vectors "$(HERE)data/coco-classes.txt" --output "$(CHECKED)/vectors.txt" $(RUN)
	@"$(BIN)/mcnoc-features" compare "$(CHECKED)/vectors.txt" "$$MCNOC_VECTORS"

# With the real weights: the GPT-2 or the SmolVLM in the folder MODEL must give the logits that transformers gives.
export MCNOC_MODEL := $(MODEL)

check-language-model:
	$(if $(MODEL),,$(error give MODEL, the folder of a GPT-2 or a SmolVLM))
	@export MCNOC_MODEL="$$(realpath "$$MCNOC_MODEL")" MCNOC_LOGITS="$$(mktemp)"; trap 'rm "$$MCNOC_LOGITS"' EXIT; \
		if grep -q vision_config "$$MCNOC_MODEL/config.json"; then script=write_smolvlm kind=smolvlm; else script=write kind=gpt2; fi; \
		$(PYTHON) "$(HERE)trainer/model/tests/fixtures/$$script.py" "$$MCNOC_MODEL" "$$MCNOC_LOGITS" && \
		$(CARGO) test $(CARGO_FLAGS) --lib -- --ignored --nocapture a_real_$$kind

help::
	@echo
	@echo 'In the checkout'
	@echo '  test          formatting, lints and tests'
	@echo '  test-python   the Python package: mypy, its stubs and its tests'
	@echo '  wheel         build the source distribution and the wheel into DIST'
	@echo '  test-wheel    build those, and try the wheel and `pip install git+…` in fresh environments'
	@echo '  test-gpu      compare a GPU with the CPU: kernels, training, captions and extraction'
	@echo '  gpu-bundle    pack the doctor, those tests and the benchmark into DIST, to run on another machine'
	@echo '  test-cuda-probe CUDA=1'
	@echo '                find and compile with the wheels of NVIDIA, under a stand-in for the driver'
	@echo '  test-slurm    compare a sweep on a private one-node Slurm with a local one (needs root)'
	@echo '  test-install  install from this git repository, and run the demo outside it'
	@echo '  fuzz          feed each parser random input for SECONDS (default 600)'
	@echo '  bench         time each kind of work beside its peer; BENCH=--help lists the options'
	@echo '  dist          pack the binaries and the docs into DIST (default target/dist)'
	@echo '  check-cuda    type-check the GPU builds, which needs no GPU'
	@echo '  check-extractor PHOTOS=... FEATURES=... VECTORS=...'
	@echo '                compare the real extractor with features made elsewhere'
	@echo '  check-language-model MODEL=...'
	@echo '                compare a real GPT-2 or SmolVLM with transformers'
	@echo '  CUDA=1        build with CUDA (the default where this machine or its Slurm has a GPU), or CUDA=0'
	@echo '  WGPU=1        build for other GPUs, through Vulkan, Metal or DirectX'
