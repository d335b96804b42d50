# How C is compiled, and the core library: everything below the server.

comma := ,
ifeq ($(origin CC),default)
CC := gcc
endif
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2 $(if $(CI),-Werror)
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
INCLUDES = -I. -Idaemon -I$(BUILD)/gen -D_GNU_SOURCE -DTRAJD_VERSION='"$(VERSION)"'
COMPILE = $(CC) -std=c11 -fPIC -pthread $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(CFLAGS) $(SANITIZE_FLAGS) $(FILE_FLAGS)
LINK = $(CC) -pthread $(CFLAGS) $(SANITIZE_FLAGS) $(LDFLAGS)
CHECK_LIBS = $(shell pkg-config --libs check)

C_FOLDERS := $(wildcard base daemon kernels client ros2 tests bench examples)

# $(call objects,SOURCES)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

PACKAGES_build := gcc libc6-dev pkg-config protobuf-c-compiler protobuf-compiler libprotobuf-c-dev libuv1-dev \
                  libjansson-dev libsodium-dev libsystemd-dev
PACKAGES_check := check

PROTO_OBJECT := $(BUILD)/obj/trajd.pb-c.o

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: proto/%.proto | $(call packages,build)
	@mkdir -p $(@D)
	protoc-c -Iproto --c_out=$(@D) $<

define compile
@mkdir -p $(@D)
@echo "CC   $<"
@$(COMPILE) -MMD -MP -c $< -o $@
@$(call remember,$(COMPILE))
endef

$(PROTO_OBJECT): $(BUILD)/gen/trajd.pb-c.c $$(call if_changed,$$(COMPILE))
	$(compile)

$(BUILD)/obj/%.o: %.c $$(call if_changed,$$(COMPILE)) | $(BUILD)/gen/trajd.pb-c.h
	$(compile)

$(call objects,$(shell find tests -name '*.c')): | $(call packages,check)
.SECONDARY: $(BUILD)/gen/trajd.pb-c.c $(BUILD)/gen/trajd.pb-c.h
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

# A program's rule ends its prerequisites with $(RELINK), and has $(call link,LIBRARIES) as its recipe.
RELINK = $$(call if_changed,$$(LINK))
define link
@mkdir -p $(@D)
@echo "LINK $@"
@$(LINK) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(1)
@$(call remember,$(LINK))
endef

# The CPU's kernels are compiled once for each instruction set of the target.
TARGET_MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null || uname -m)
INSTRUCTION_SETS := portable $(if $(filter x86_64%,$(TARGET_MACHINE)),avx2 avx512) \
                    $(if $(filter aarch64%,$(TARGET_MACHINE)),neon)
SET_FLAGS_avx2 := -mavx2 -mfma -mf16c
SET_FLAGS_avx512 := -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma
SET_SOURCES := $(INSTRUCTION_SETS:%=kernels/cpu/sets/%.c)
$(call objects,$(SET_SOURCES)): FILE_FLAGS = -O3 -fno-math-errno $(SET_FLAGS_$(basename $(@F)))
# Watching the scope of locals keeps the kernels' sums out of registers, which makes a frame three times slower. Only
# the fuzzers do it.
ifneq ($(if $(FUZZING),,$(findstring address,$(SANITIZE))),)
$(call objects,$(SET_SOURCES)): FILE_FLAGS += -fno-sanitize-address-use-after-scope
endif
# With sanitizers this set takes minutes to optimise, which is wasted on a machine that cannot run it.
ifneq ($(if $(SANITIZE),$(shell grep -qsw avx512f /proc/cpuinfo || echo unused)),)
$(call objects,kernels/cpu/sets/avx512.c): FILE_FLAGS += -O1 -g1
endif
$(call objects,daemon/model/output/points.c): FILE_FLAGS = -O3 -fno-math-errno -fno-trapping-math
$(call objects,daemon/model/load/fourier_tables.c daemon/model/load/fold.c): FILE_FLAGS = -O3
$(call objects,kernels/cpu/pack.c): FILE_FLAGS = -O3 -fno-math-errno

KERNEL_SOURCES := $(wildcard kernels/*.c kernels/cpu/*.c) $(SET_SOURCES) kernels/cuda/cuda.c
CORE_SOURCES := $(wildcard base/*.c daemon/scene/*.c daemon/scene/*/*.c daemon/model/*.c daemon/model/*/*.c) $(KERNEL_SOURCES)
CORE := $(BUILD)/lib/libcore.a
CORE_LIBS := -ljansson -lsodium -lsystemd -ldl -lm

$(CORE): $(call objects,$(CORE_SOURCES))
	@mkdir -p $(@D)
	@rm -f $@ && $(AR) rcs $@ $^
