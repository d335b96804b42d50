# `make install`, `make uninstall` and `make deb` (docs/install.md). None of them needs Python.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
SYSCONFDIR ?= $(if $(filter /usr /usr/,$(PREFIX)),,$(PREFIX))/etc
UNITDIR ?= $(PREFIX)/lib/systemd/system

INSTALL_BUILT := $(BUILD)/bin/trajd $(TRAJCTL) $(LIBTRAJD_SHARED) $(LIBTRAJD_STATIC) $(CUDA_LIBRARY)
INSTALL_BUILT += $(LANELET2_SHARED) $(LANELET2_STATIC) $(SCENE_SHARED)
UNITS := $(wildcard systemd/*.service systemd/*.socket)
ifeq ($(ROS2),yes)
INSTALL_BUILT += $(TRAJD_ROS2)
else
UNITS := $(filter-out systemd/trajd-ros2.service,$(UNITS))
endif
MAN_PAGES := $(wildcard man/*.[1-8])
CONFIGS := trajd.conf $(if $(filter yes,$(ROS2)),ros2.env)

# $(call put,MODE,FILES,FOLDER)
put = install -D -m $(1) -t '$(DESTDIR)$(strip $(3))' $(2)
man_folder = $(PREFIX)/share/man/man$(subst .,,$(suffix $(1)))

.PHONY: install uninstall deb test-install test-systemd

# The daemon finds its model and its CUDA back end relative to its own path, so LIBDIR does not move them.
install: $(INSTALL_BUILT)
	@$(call put,755,$(filter $(BUILD)/bin/%,$(INSTALL_BUILT)),$(PREFIX)/bin)
	@$(if $(CUDA_LIBRARY),$(call put,644,$(CUDA_LIBRARY),$(PREFIX)/lib/trajd))
	@$(call put,644,config/starter.safetensors $(wildcard config/*.cfg) proto/trajd.proto,$(PREFIX)/share/trajd)
	@$(call put,644,$(wildcard systemd/*.conf),$(PREFIX)/share/trajd)
	@$(call put,644,$(LIBTRAJD_HEADER),$(PREFIX)/include)
	@$(call put,644,$(LIBTRAJD_SHARED) $(LIBTRAJD_STATIC),$(LIBDIR))
	@ln -sf $(LIBTRAJD_SONAME) '$(DESTDIR)$(LIBDIR)/$(notdir $(LIBTRAJD_LINK))'
	@sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|; s|@LIBS@|$(LIBTRAJD_LIBS)|' \
	    packaging/trajd.pc.in | install -D -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)/pkgconfig/trajd.pc'
	@$(call put,644,$(LANELET2_HEADER),$(PREFIX)/include)
	@$(call put,644,$(LANELET2_SHARED) $(LANELET2_STATIC) $(SCENE_SHARED),$(LIBDIR))
	@ln -sf $(LANELET2_SONAME) '$(DESTDIR)$(LIBDIR)/$(notdir $(LANELET2_LINK))'
	@sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@VERSION@|$(VERSION)|; s|@LIBS@|$(LANELET2_STATIC_LIBS)|' \
	    packaging/trajd-lanelet2.pc.in | install -D -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)/pkgconfig/trajd-lanelet2.pc'
	@$(foreach unit,$(UNITS),sed -e 's|=/usr/bin/|=$(PREFIX)/bin/|; s|\([ =]\)/etc/trajd/|\1$(SYSCONFDIR)/trajd/|' $(unit) \
	    | install -D -m 644 /dev/stdin '$(DESTDIR)$(UNITDIR)/$(notdir $(unit))' &&) true
	@install -D -m 644 systemd/trajd.sysusers '$(DESTDIR)$(PREFIX)/lib/sysusers.d/trajd.conf'
	@$(foreach page,$(MAN_PAGES),$(call put,644,$(page),$(call man_folder,$(page))) &&) true
	@$(call put,644,LICENSE NOTICE $(wildcard README.md),$(PREFIX)/share/doc/trajd)
	@$(call put,644,$(wildcard docs/*),$(PREFIX)/share/doc/trajd/docs)
	@for name in $(CONFIGS); do file='$(DESTDIR)$(SYSCONFDIR)/trajd/'$$name; \
	    if [ -e "$$file" ]; then echo "Kept $$file"; else install -D -m 644 config/$$name "$$file" || exit; fi; done
	@echo 'Installed in $(DESTDIR)$(PREFIX). docs/install.md says how to start the service.'

# This leaves the configuration files in place.
uninstall:
	@rm -rf $(foreach folder,lib share share/doc,'$(DESTDIR)$(PREFIX)/$(folder)/trajd')
	@rm -f $(foreach file,$(addprefix $(PREFIX)/,bin/trajd bin/trajctl bin/trajd-ros2 include/trajd.h lib/sysusers.d/trajd.conf) \
	    $(addprefix $(LIBDIR)/,pkgconfig/trajd.pc $(notdir $(LIBTRAJD_SHARED) $(LIBTRAJD_STATIC) $(LIBTRAJD_LINK))) \
	    $(PREFIX)/include/$(notdir $(LANELET2_HEADER)) $(LIBDIR)/pkgconfig/trajd-lanelet2.pc \
	    $(addprefix $(LIBDIR)/,$(notdir $(LANELET2_SHARED) $(LANELET2_STATIC) $(LANELET2_LINK) $(SCENE_SHARED))) \
	    $(addprefix $(UNITDIR)/,$(notdir $(UNITS))) \
	    $(foreach page,$(MAN_PAGES),$(call man_folder,$(page))/$(notdir $(page))),'$(DESTDIR)$(file)')

# ---- The Debian package ----

PACKAGES_deb := debhelper
DEB_MAINTAINER ?= Local build <root@localhost>
DEB_WORK := $(BUILD)/deb/source
DEB = $(BUILD)/trajd_$(VERSION)_$$(dpkg --print-architecture).deb

deb: $(INSTALL_BUILT) | $(call packages,deb)
	@rm -rf $(BUILD)/deb && mkdir -p $(DEB_WORK) && cp -r packaging/debian $(DEB_WORK)
	@sed -i -e 's|@VERSION@|$(VERSION)|; s|@MAINTAINER@|$(DEB_MAINTAINER)|' -e "s|@DATE@|$$(date -R)|" \
	    $(DEB_WORK)/debian/control $(DEB_WORK)/debian/changelog
	@cat NOTICE LICENSE >$(DEB_WORK)/debian/copyright
	@$(MAKE) -s install DESTDIR=$(DEB_WORK)/staged PREFIX=/usr SYSCONFDIR=/etc UNITDIR=/lib/systemd/system \
	    LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH) >/dev/null
	@cd $(DEB_WORK) && { env -u MAKEFLAGS DEB_BUILD_OPTIONS=noautodbgsym DEB_RULES_REQUIRES_ROOT=no \
	    debian/rules binary >../log 2>&1 \
	    || { cat ../log; exit 1; }; }
	@mv $(BUILD)/deb/*.deb $(DEB) && echo "Built $(DEB)"

# ---- Tests ----

PACKAGES_install-tests := groff-base procps systemd
OTHER_SUITES += test-install

$(BUILD)/tests/install: $(call objects,tests/install/install.c) $(SUPPORT) $(RELINK)
	$(call link,$(CHECK_LIBS) $(SUPPORT_LIBS))

test-install: $(BUILD)/tests/install deb $(JUNCTION) | $(call packages,install-tests)
	@$(SUPPORT_ENV) TRAJD_DEB=$(DEB) TRAJD_TEST_CUDA_LIBRARY=$(CUDA_LIBRARY) $(BUILD)/tests/install

# Not part of `make test`: it needs root, downloads a Debian system and takes minutes.
PACKAGES_boot := debootstrap e2fsprogs qemu-system-x86
test-systemd: deb $(JUNCTION) | $(call packages,boot)
	@tests/install/boot $(DEB) $(JUNCTION) $(COMMON)/boot
