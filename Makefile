# Runs the pipeline. Every stage decides by itself whether its outputs are up to date, from the
# hashes in OUT/manifests, so every target here is phony.

PROFILE ?= demo
SOURCES ?=
SET ?=
OUT ?=
DEVICE ?= auto
# On where the NVIDIA driver lists a GPU.
CUDA ?= $(shell nvidia-smi -L 2>/dev/null | grep -q "^GPU" && echo 1)
WGPU ?= 0
PYTHON ?= python3
CARGO ?= cargo
BIN ?= $(or $(CARGO_TARGET_DIR),target)/release

# Values reach the recipes through the environment, so that quotes and spaces in them stay as typed.
export MCNOC_PROFILE := $(PROFILE)
export MCNOC_SOURCES := $(SOURCES)
export MCNOC_SET := $(SET)
export MCNOC_OUT := $(OUT)
export MCNOC_DEVICE := $(DEVICE)
RUN = --profile "$$MCNOC_PROFILE" --set "$$MCNOC_SET" \
	$(if $(SOURCES),--sources "$$MCNOC_SOURCES") $(if $(OUT),--out "$$MCNOC_OUT")

# One set of flags for building, linting and testing, so that they share their dependencies.
FEATURE_FLAGS := $(if $(filter 1,$(CUDA)),--features cuda) $(if $(filter 1,$(WGPU)),--features wgpu)
CARGO_FLAGS = --release --workspace --locked $(FEATURE_FLAGS)

STAGES = fetch classes features shards corpus triplets manual
.PHONY: all build $(STAGES) train evaluate report sweep parser meteor test test-gpu bench check-cuda check-extractor help

all: report

build:
	@$(CARGO) build $(CARGO_FLAGS)

fetch: build
classes: fetch
features: classes
shards: features
corpus: fetch
triplets: corpus
manual: classes triplets
train: shards manual
evaluate: train
report: evaluate

# A run that stops at the manual needs no captions or features.
TEXT_ONLY = $(if $(filter-out classes corpus triplets manual,$(or $(MAKECMDGOALS),all)),,--for manual)

$(STAGES):
	@"$(BIN)/mcnoc-$@" $(RUN) $(if $(filter fetch,$@),$(TEXT_ONLY)) $(if $(filter features,$@),--device "$$MCNOC_DEVICE")

parser: build
	@"$(BIN)/mcnoc-fetch" $(RUN) --for parser
	@"$(BIN)/mcnoc-triplets" fit $(RUN)

meteor: build
	@"$(BIN)/mcnoc-fetch" $(RUN) --for meteor

train evaluate:
	@"$(BIN)/mcnoc" $@ $(RUN) --device "$$MCNOC_DEVICE"

report:
	@"$(BIN)/mcnoc" $@ $(RUN)

export MCNOC_SWEEP := $(SWEEP)
export MCNOC_SLURM := $(SLURM)
# The number after make's own -j, or 0 if it has none.
JOBS = $(foreach flag,$(filter -j%,$(MAKEFLAGS)),$(or $(flag:-j%=%),0))

sweep: build
	@"$(BIN)/mcnoc" sweep $(RUN) --device "$$MCNOC_DEVICE" --slurm "$$MCNOC_SLURM" $(JOBS:%=--jobs %) \
		$(EXECUTOR:%=--executor %) $(SEEDS:%=--seeds %) $(SPLIT:%=--split %) $(FEATURE_JOBS:%=--feature-jobs %) \
		$(if $(filter 1,$(DETACH)),--detach) -- "$$MCNOC_SWEEP"

test: build
	$(CARGO) fmt --all --check
	$(CARGO) clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	$(CARGO) test $(CARGO_FLAGS)

test-gpu:
	MCNOC_DEVICE=$(if $(filter auto,$(DEVICE)),$(if $(filter 1,$(WGPU)),wgpu,cuda:0),"$$MCNOC_DEVICE") \
		$(CARGO) test $(or $(GPU_PROFILE),--release) --locked -p mcnoc-model --lib $(FEATURE_FLAGS) -- --ignored --nocapture

export MCNOC_BENCH := $(BENCH)

bench: build
	@$(PYTHON) "$(dir $(lastword $(MAKEFILE_LIST)))bench/compare.py" --bin "$(BIN)" --device "$$MCNOC_DEVICE" $$MCNOC_BENCH

check-cuda:
	$(CARGO) clippy --release --locked -p mcnoc -p mcnoc-stages --features cuda,wgpu -- -D warnings

# With the real weights: PHOTOS must give the tables FEATURES, and COCO's class names those in VECTORS.
export MCNOC_PHOTOS := $(PHOTOS)
export MCNOC_FEATURES := $(FEATURES)
export MCNOC_VECTORS := $(VECTORS)
CHECKED = $${MCNOC_OUT:-out}/check-extractor

check-extractor: build
	$(if $(and $(PHOTOS),$(FEATURES),$(VECTORS)),,$(error give PHOTOS, FEATURES and VECTORS))
	@"$(BIN)/mcnoc-features" extract "$$MCNOC_PHOTOS" --output "$(CHECKED)" $(RUN) --device "$$MCNOC_DEVICE"
	@"$(BIN)/mcnoc-features" compare "$(CHECKED)" "$$MCNOC_FEATURES"
	@"$(BIN)/mcnoc-features" vectors "$(dir $(lastword $(MAKEFILE_LIST)))data/coco-classes.txt" --output "$(CHECKED)/vectors.txt" $(RUN)
	@"$(BIN)/mcnoc-features" compare "$(CHECKED)/vectors.txt" "$$MCNOC_VECTORS"

help:
	@echo 'make [TARGET] [VARIABLE=VALUE ...]'
	@echo
	@echo 'Targets'
	@echo '  (none)       the whole pipeline'
	@echo '  STAGE        stop after one of: $(STAGES) train evaluate'
	@echo '  parser       fit the dependency parser again, into OUT/parser'
	@echo '  meteor       download the resources that METEOR and SPICE_native need (68 MB)'
	@echo '  test         formatting, lints and tests'
	@echo '  test-gpu     compare losses, gradients and captions on a GPU with those on the CPU'
	@echo '  bench        time each kind of work beside its peer; BENCH=--help lists the options'
	@echo '  check-cuda   type-check the GPU builds, which needs no GPU'
	@echo '  check-extractor PHOTOS=... FEATURES=... VECTORS=...'
	@echo '               compare the real extractor with features made elsewhere'
	@echo
	@echo 'Variables'
	@echo '  PROFILE      demo (default), mini, heldout-coco, nocaps, custom, or a .toml file'
	@echo '  SOURCES      a TOML file that names local files, by role, in place of downloads'
	@echo '  SET          overrides, such as "manual.fraction=0.5 train.seed=1"'
	@echo '  OUT          the output folder (default out/PROFILE)'
	@echo '  CUDA         1 to build with CUDA (the default where there is an NVIDIA GPU), or 0'
	@echo '  WGPU         1 to build for other GPUs, through Vulkan, Metal or DirectX'
	@echo '  DEVICE       auto (default), cpu, cuda:N or wgpu'
