# make bench [PARTS=speed,slow,memory,crowds,city,threads,host,deadline,priority,overload,lanelet2,baseline]
# [PEER=no] [BASELINE=another build's trajd] [PASSES=15]. docs/performance.md has the method.

# A folder of Argoverse 2 scenario folders.
TRAJD_AV2_DIR ?= ../shared/av2
BENCH_SCENES := $(patsubst %,$(COMMON)/scenes/%.rec,\
                  $(notdir $(patsubst %/,%,$(dir $(wildcard $(TRAJD_AV2_DIR)/*/scenario_*.parquet)))))
TYPICAL ?= $(filter $(COMMON)/scenes/0a1e6f0a%,$(BENCH_SCENES))
DENSE ?= $(filter $(COMMON)/scenes/0007df76%,$(BENCH_SCENES))
BENCH_PEER := $(if $(filter no,$(PEER)),,$(call python_extra,torch))

$(COMMON)/scenes/%.rec: | $(TRAJKIT)
	@mkdir -p $(@D)
	@$(TRAJKIT) import $(TRAJD_AV2_DIR)/$* -o $@

$(BUILD)/bench/bench: $(call objects,$(filter-out %/arithmetic.c,$(wildcard bench/*.c)) \
                                     $(addprefix client/ctl/,ctl.c recording.c samples.c)) $(SUPPORT) \
                      $(LANELET2_STATIC) $(RELINK)
	$(call link,$(SUPPORT_LIBS) $(LANELET2_LIBS))

$(BUILD)/bench/arithmetic: $(call objects,bench/arithmetic.c client/lib/codec/wire.c daemon/wire/request.c \
                                          daemon/wire/pool.c) $(PROTO_OBJECT) $(CORE) $(RELINK)
	$(call link,-lprotobuf-c $(CORE_LIBS))

$(call objects,bench/stub/backend.c): FILE_FLAGS = -Wno-unused-parameter
$(BUILD)/bench/libstub-cuda.so: $(call objects,bench/stub/backend.c) $(RELINK)
	$(call link,-shared -lm)

# `make test` builds the benchmarks without running them, so that a change cannot break them unnoticed.
.PHONY: bench bench-programs
OTHER_SUITES += bench-programs
bench-programs: $(BUILD)/bench/libstub-cuda.so $(BUILD)/bench/bench $(BUILD)/bench/arithmetic

bench: bench-programs $(BUILD)/bin/trajd $(MODEL_STANDARD) $(JUNCTION) $(BENCH_SCENES) $(BENCH_PEER)
	@$(if $(TYPICAL),,echo "The typical scene is not in $(TRAJD_AV2_DIR), so the made-up junction stands in for it.")
	@$(SUPPORT_ENV) $(BUILD)/bench/bench -t $(or $(TYPICAL),$(JUNCTION)) $(addprefix -d ,$(DENSE)) \
	    $(if $(BENCH_PEER),-p $(PYTHON)) $(addprefix -b ,$(BASELINE)) $(addprefix -n ,$(PASSES)) \
	    $(addprefix -o ,$(PARTS)) $(or $(BENCH_SCENES),$(JUNCTION))

# Trains the standard size on scenes that differ tenfold, under a limit of 4 GB (docs/training.md).
.PHONY: bench-train-memory
bench-train-memory: torch
	@TRAJD_BUILD=$(BUILD) $(PYTHON) tests/e2e/train_memory.py
