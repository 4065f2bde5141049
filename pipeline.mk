# Runs the pipeline. Every stage decides by itself whether its outputs are up to date, from the
# hashes in OUT/manifests, so every target here is phony.

PROFILE ?= demo
SOURCES ?=
SET ?=
OUT ?=
DEVICE ?= auto
ifneq ($(BIN),)
export PATH := $(BIN):$(PATH)
endif

# Values reach the recipes through the environment, so that quotes and spaces in them stay as typed.
# So does a `$`, unless a makefile has set the variable.
as_typed = $(if $(filter command environment,$(origin $1)),$(eval override $1 := $$(value $1)))
$(foreach name,PROFILE SOURCES SET OUT SWEEP SLURM SLURM_CPU SLURM_GPU SPICE_JAR JAVA,$(call as_typed,$(name)))
# Given OUT and no PROFILE, the commands get no profile, and lay SOURCES and SET over what OUT has recorded.
IS_PROFILE_NAMED := $(filter-out file,$(origin PROFILE))$(filter-out demo,$(PROFILE))
export MCNOC_PROFILE := $(if $(OUT),$(if $(IS_PROFILE_NAMED),$(PROFILE)),$(PROFILE))
export MCNOC_SOURCES := $(SOURCES)
export MCNOC_SET := $(SET)
export MCNOC_OUT := $(OUT)
export MCNOC_DEVICE := $(DEVICE)
VERBOSITY = $(if $(filter 1,$(QUIET)),--quiet) $(if $(filter 1,$(VERBOSE)),--verbose)
RUN = --profile "$$MCNOC_PROFILE" --set "$$MCNOC_SET" \
	$(if $(SOURCES),--sources "$$MCNOC_SOURCES") $(if $(OUT),--out "$$MCNOC_OUT") \
	$(if $(filter 1,$(REPLACE)),--replace) $(VERBOSITY)

STAGES = fetch classes features shards corpus triplets manual
.PHONY: all build $(STAGES) train evaluate report plan doctor quick-check sweep paper parser meteor clean help

all: report

build:

fetch: build
classes: fetch
features: classes
shards: features
corpus: fetch
triplets: classes corpus
manual: classes triplets
train: shards manual
evaluate: train
report: evaluate

# A run that stops at the manual needs no captions or features.
TEXT_ONLY = $(if $(filter-out classes corpus triplets manual,$(or $(MAKECMDGOALS),all)),,--for manual)

$(STAGES):
	@mcnoc-$@ $(RUN) $(if $(filter fetch,$@),$(TEXT_ONLY)) $(if $(filter features triplets,$@),--device "$$MCNOC_DEVICE")

parser: build
	@mcnoc-fetch $(RUN) --for parser
	@mcnoc-triplets fit $(RUN) --device "$$MCNOC_DEVICE"

meteor: build
	@mcnoc-fetch $(RUN) --for meteor

# A run that will train makes sure of its device and its disk before it downloads.
ifneq ($(PROFILE),demo)
ifneq ($(filter all train evaluate report,$(or $(MAKECMDGOALS),all)),)
fetch: quick-check
endif
ifneq ($(EXECUTOR),slurm)
sweep paper: quick-check
endif
endif

quick-check: build
	@mcnoc doctor --quick $(RUN) --device "$$MCNOC_DEVICE"

doctor: build
train evaluate doctor:
	@mcnoc $@ $(RUN) --device "$$MCNOC_DEVICE"

plan: build
	@mcnoc plan --trial $(RUN) --device "$$MCNOC_DEVICE"

report:
	@mcnoc report $(RUN)

clean: build
	@mcnoc clean $(RUN) $(if $(filter 1,$(DRY_RUN)),--dry-run)

export MCNOC_SWEEP := $(SWEEP)
export MCNOC_SLURM := $(SLURM)
export MCNOC_SLURM_CPU := $(SLURM_CPU)
export MCNOC_SLURM_GPU := $(SLURM_GPU)
export MCNOC_SPICE_JAR := $(SPICE_JAR)
export MCNOC_JAVA := $(or $(JAVA),java)
# The number after make's own -j, or 0 if it has none.
JOBS = $(foreach flag,$(filter -j%,$(MAKEFLAGS)),$(or $(flag:-j%=%),$(if $(filter --jobserver%,$(MAKEFLAGS)),$(TYPED_JOBS),0)))
# make 3.81, which macOS has, keeps that number out of MAKEFLAGS, so it is read from make's command line.
TYPED_JOBS = $(or $(shell ps -o args= -p $$PPID | sed -nE 's/.* (-j|--jobs)[ =]?([0-9]+).*/\2/p'),1)

sweep paper: build
	@mcnoc $@ $(RUN) --device "$$MCNOC_DEVICE" --slurm "$$MCNOC_SLURM" $(JOBS:%=--jobs %) \
		--slurm-cpu "$$MCNOC_SLURM_CPU" --slurm-gpu "$$MCNOC_SLURM_GPU" \
		$(EXECUTOR:%=--executor %) $(SEEDS:%=--seeds %) $(SPLIT:%=--split %) $(FEATURE_JOBS:%=--feature-jobs %) \
		$(if $(SPICE_JAR),--spice-jar "$$MCNOC_SPICE_JAR" --java "$$MCNOC_JAVA") \
		$(if $(filter 1,$(DETACH)),--detach) $(if $(filter sweep,$@),-- "$$MCNOC_SWEEP")

help::
	@echo 'make [TARGET] [VARIABLE=VALUE ...]'
	@echo
	@echo 'Targets'
	@echo '  (none)        the whole pipeline, up to OUT/report.html'
	@echo '  STAGE         stop after one of: $(STAGES) train evaluate'
	@echo '  plan          say what would be downloaded and run, why, and how long it would take'
	@echo '  doctor        check the device, the disk, locks and each source'
	@echo '  sweep         run a grid of settings and seeds; -j N runs N jobs at once'
	@echo '  paper         run Tables 1 to 6 as sweeps, and write one page with the published figures beside ours'
	@echo '  parser        fit the dependency parsers again, into OUT/parser'
	@echo '  meteor        download the resources that METEOR and SPICE_native need (68 MB)'
	@echo '  clean         remove what was built in OUT, but not its record or your files; DRY_RUN=1 only lists it'
	@echo
	@echo 'Variables'
	@echo '  PROFILE       demo (default), mini, general, heldout-coco, nocaps, nocaps-submission, custom, field, or a .toml file'
	@echo '  SOURCES       a TOML file that names local files, by role, in place of downloads'
	@echo '  SET           overrides, such as "manual.fraction=0.5 train.seed=1"'
	@echo '  OUT           the output folder (default out/PROFILE); without PROFILE, its run goes on'
	@echo '  REPLACE=1     replace the run in OUT, even by one on another data set'
	@echo '  DEVICE        auto (default), cpu, cuda:N or wgpu'
	@echo '  BIN           the folder of the binaries'
	@echo '  QUIET=1       show only warnings and errors; VERBOSE=1 shows details too'
	@echo
	@echo 'Variables of a sweep, which paper takes too'
	@echo '  SWEEP         table1 to table6, controls, noise, names, recipe, variants, generators, text, or a .toml file'
	@echo '  SEEDS, SPLIT  in place of those in the file, such as SEEDS=0,1,2 SPLIT=val'
	@echo '  FEATURE_JOBS  how many jobs share the extraction of features'
	@echo '  SPICE_JAR     spice-1.0.jar, for columns of the official SPICE; JAVA names a Java from 8 to 14'
	@echo '  EXECUTOR      local (default) or slurm'
	@echo '  SLURM         more options for sbatch; with DETACH=1, make does not wait for the jobs'
	@echo '  SLURM_CPU, SLURM_GPU'
	@echo '                options for the jobs without a GPU alone, and for those with one'
