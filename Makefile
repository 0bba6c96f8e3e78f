# Each target first installs what it needs and this machine lacks, and says so.

TARGET := $(or $(CARGO_TARGET_DIR),target)
STACKGLASS := $(TARGET)/release/stackglass
SYSROOT := $(CURDIR)/.tools/glibc2.28/x86_64-conda-linux-gnu/sysroot
# Once `make dist` has installed the old glibc, every build links against it, so none undoes another.
ifneq ($(wildcard $(SYSROOT)),)
export STACKGLASS_SYSROOT := $(SYSROOT)
endif
export PATH := $(PATH):$(HOME)/.cargo/bin:$(CURDIR)/.tools/bin

.PHONY: build demo test test-full lint bench dist test-dist

build:
	scripts/setup build
	@test -e $(STACKGLASS) || echo "The first build takes about ten minutes on two cores. Cargo names each crate as it compiles it."
	cargo build --release --locked

demo: build $(TARGET)/topk
	$(STACKGLASS) record --no-open -o $(TARGET)/topk.glass -- $(TARGET)/topk
	$(STACKGLASS) view $(TARGET)/topk.glass

$(TARGET)/topk: examples/topk.cpp | build
	$(CXX) -std=c++17 -O2 -g $< -o $@

test: build
	scripts/setup test
	scripts/test $(abspath $(STACKGLASS))

test-full: test
	scripts/setup full
	scripts/test-full $(abspath $(STACKGLASS))

lint:
	scripts/setup lint
	scripts/lint

bench: build
	scripts/setup bench
	python3 bench/all.py --bin $(STACKGLASS)

dist:
	scripts/setup dist
	STACKGLASS_SYSROOT=$(SYSROOT) cargo build --release --locked
	scripts/dist $(STACKGLASS) $(TARGET)/dist

test-dist: dist
	scripts/test-dist $(TARGET)/dist $(SYSROOT)
