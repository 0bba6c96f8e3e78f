# Each target first installs what it needs and this machine lacks, and says so.

TARGET := $(or $(CARGO_TARGET_DIR),target)
STACKGLASS := $(TARGET)/release/stackglass
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
PACKAGE := stackglass-$(VERSION)-$(shell uname -m)-linux
export PATH := $(PATH):$(HOME)/.cargo/bin:$(CURDIR)/.tools/bin

.PHONY: build demo test test-full lint bench dist

build:
	scripts/setup build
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

dist: build
	rm -rf $(TARGET)/dist/$(PACKAGE)
	mkdir -p $(TARGET)/dist/$(PACKAGE)/man $(TARGET)/dist/$(PACKAGE)/completions
	cp -r $(STACKGLASS) README.md CHANGELOG.md LICENSE docs $(TARGET)/dist/$(PACKAGE)
	$(STACKGLASS) man $(TARGET)/dist/$(PACKAGE)/man
	for shell in bash zsh fish; do \
	  $(STACKGLASS) completions $$shell > $(TARGET)/dist/$(PACKAGE)/completions/stackglass.$$shell || exit; \
	done
	tar -C $(TARGET)/dist -czf $(TARGET)/dist/$(PACKAGE).tar.gz $(PACKAGE)
	@echo "Wrote $(TARGET)/dist/$(PACKAGE).tar.gz"
