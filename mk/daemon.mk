# trajd, and the tests of its server.

PACKAGES_daemon := libmicrohttpd-dev

# Everything in the daemon that is above the core library.
SERVER_SOURCES := $(filter-out $(CORE_SOURCES) daemon/offline/%,$(wildcard daemon/*/*.c daemon/*/*/*.c))
SERVER := $(BUILD)/lib/libserver.a
DAEMON_OBJECTS := $(call objects,daemon/main.c) $(SERVER)
DAEMON_LIBS := -luv -lprotobuf-c -lmicrohttpd $(CORE_LIBS)
$(call objects,daemon/net/http.c) tidy/daemon/net/http.c: | $(call packages,daemon)

$(SERVER): $(call objects,$(SERVER_SOURCES)) $(PROTO_OBJECT)
	@mkdir -p $(@D)
	@rm -f $@ && $(AR) rcs $@ $^

PROGRAMS += $(BUILD)/bin/trajd
$(BUILD)/bin/trajd: $(DAEMON_OBJECTS) $(CORE) $(RELINK) | $(BUILD)/share/trajd/starter.safetensors
	$(call link,$(DAEMON_LIBS))

# The daemon looks for its default model here, as it does when installed.
$(BUILD)/share/trajd/starter.safetensors:
	@mkdir -p $(@D)
	@ln -sfr config/starter.safetensors $@

# The daemon's handling of input as a library, through which trajkit sees data as the model does.
SCENE_SHARED := $(BUILD)/lib/libtrajd-scene.so.1
SCENE_SOURCES := $(wildcard daemon/offline/*.c daemon/scene/*.c daemon/scene/*/*.c) daemon/wire/request.c \
                 daemon/wire/pool.c kernels/grid.c $(addprefix base/,arena.c length_prefix.c sort.c text.c yield.c)
SCENE_SHARED_FLAGS := -shared -Wl,-soname,$(notdir $(SCENE_SHARED)) -Wl,--version-script=daemon/offline/exports.map
PROGRAMS += $(SCENE_SHARED)
$(SCENE_SHARED): $(call objects,$(SCENE_SOURCES)) $(PROTO_OBJECT) daemon/offline/exports.map $(RELINK)
	$(call link,$(SCENE_SHARED_FLAGS) -lprotobuf-c -lm)

$(TRAJKIT): | $(SCENE_SHARED)

# ---- Tests ----

PACKAGES_server-tests := procps systemd util-linux

$(BUILD)/tests/trajd-probed: $(call objects,tests/server/probe.c) $(DAEMON_OBJECTS) $(CORE) $(RELINK)
	$(call link,-Wl$(comma)--wrap=model_forecast$(comma)--wrap=k_open $(DAEMON_LIBS))

$(BUILD)/tests/server: $(call objects,$(filter-out %/probe.c,$(wildcard tests/server/*.c))) \
                       $(SUPPORT) $(SERVER) $(CORE) $(RELINK)
	$(call link,$(CHECK_LIBS) $(SUPPORT_LIBS) $(DAEMON_LIBS))

PROMTOOL := $(or $(shell command -v promtool),$(COMMON)/tools/usr/bin/promtool)
$(COMMON)/tools/usr/bin/promtool: | $(call packages,server-tests)
	@$(call may_download,promtool)
	@scripts/fetch-promtool $(COMMON)/tools

.PHONY: test-server
CHECK_SUITES += test-server
TSAN_SUITES += test-server
test-server: CASES := TRAJD_PROMTOOL=$(PROMTOOL)
test-server: | $(PROMTOOL)
test-server check-server: $(BUILD)/tests/server $(BUILD)/tests/trajd-probed $(BUILD)/bin/trajd $(TRAJCTL) $(MODEL_ODD) \
                          | $(call packages,server-tests)
	@$(SUPPORT_ENV) $(CASES) $(BUILD)/tests/server
