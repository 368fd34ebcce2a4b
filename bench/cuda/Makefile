# Builds kernel_bench with nvcc alone, for editing and measuring on a GPU host. See docs/gpu.md.
#
#   make -C bench/cuda [NVCC=/usr/local/cuda/bin/nvcc] [ARCH=90]

SHELL := bash
MAKEFLAGS += -j$(shell nproc)
TOP := ../..

# The first of: nvcc on PATH, the usual folder, and the pinned one, which is then installed.
ifndef NVCC
NVCC := $(shell command -v nvcc || command -v /usr/local/cuda/bin/nvcc || \
  { source $(TOP)/tools/toolchain/env.sh && prefix=$$(recperf_env build) && \
    echo "$$prefix/bin/nvcc -ccbin $$prefix/bin/x86_64-conda-linux-gnu-g++ \
      -Xlinker -rpath=$$prefix/lib"; })
endif
ifeq ($(NVCC),)
$(error there is no nvcc; name one with NVCC=)
endif

# That of the first GPU, or an H100's.
ifndef ARCH
ARCH := $(or $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | \
  sed -nE '1s/^([0-9]+)\.([0-9])$$/\1\2/p'),90)
endif

# The options that decide the code are those of tools/toolchain/defs.bzl.
FLAGS := -std=c++20 -O2 -DNDEBUG -fmad=false -arch=sm_$(ARCH) -lineinfo -I$(TOP)
BUILD := build/sm_$(ARCH)
SOURCES := $(wildcard $(addprefix $(TOP)/,kernels/cuda/*.cu bench/cuda/*.cu kernels/cuda/*.cc \
  bench/cuda/*.cc lib/copy/copy_planner.cc))
OBJECTS := $(SOURCES:$(TOP)/%=$(BUILD)/%.o)

.PHONY: kernel_bench clean

# Always copied, since ARCH may have changed.
kernel_bench: $(BUILD)/kernel_bench
	@cp -f $< $@

$(BUILD)/kernel_bench: $(OBJECTS)
	$(NVCC) -arch=sm_$(ARCH) -o $@ $^

$(BUILD)/%.o: $(TOP)/% Makefile
	@mkdir -p $(@D)
	$(NVCC) $(FLAGS) -MMD -MP -MF $(@:.o=.d) -c $< -o $@

clean:
	rm -rf build kernel_bench

-include $(OBJECTS:.o=.d)
