# make test-arm cross-compiles for 64-bit Arm, and runs the kernel tests and the junction on NEON under qemu-user.
# The standard model takes minutes there, so it is left to `make test-arm ARM_TESTS=standard`.

PACKAGES_arm := gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
ARM_ROOT := $(abspath $(COMMON))/arm-sysroot
ARM_BUILD := $(BUILD)/arm
ARM_TESTS := odd
# The Cortex-A76 has the dot-product instructions, as an Orin's Cortex-A78AE does. The Cortex-A53 lacks them.
arm_run = qemu-aarch64 -L $(ARM_ROOT) -cpu cortex-$(1)
arm_kernels = TRAJD_TEST_INSTRUCTION_SET=neon TRAJD_TEST_COARSE_BITS=$(2) $(arm_run) $(ARM_BUILD)/tests/kernels
arm_parity = TRAJD_E2E_DAEMON="$(arm_run) $(ARM_BUILD)/bin/trajd" TRAJD_E2E_SET=instruction_set=neon \
             $(pytest) -k "$(2)" tests/e2e/test_parity.py

$(ARM_ROOT)/unpacked: tests/arm/sysroot
	@$(call may_download,the folder of arm64 libraries $(@D))
	@tests/arm/sysroot $(@D) $(filter lib%-dev,$(PACKAGES_build) $(PACKAGES_daemon)) check
	@touch $@

.PHONY: test-arm
test-arm: $(ARM_ROOT)/unpacked $(call packages,arm) $(E2E)
	@$(MAKE) BUILD=$(ARM_BUILD) CC="aarch64-linux-gnu-gcc --sysroot=$(ARM_ROOT)" AR=aarch64-linux-gnu-ar \
	    $(ARM_BUILD)/tests/kernels $(ARM_BUILD)/bin/trajd
	@$(call arm_kernels,a76,8)
	@$(call arm_parity,a76,$(ARM_TESTS))
	@CK_RUN_CASE=narrow $(call arm_kernels,a53,32)
	@$(call arm_parity,a53,test_fast and odd)
