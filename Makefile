# `make run` and `make test` set up whatever they need, given Rust 1.94 or later.

.PHONY: run build deb test check-docs simulate bench lint clean

# The tests mostly wait for other processes, so more can run at once than there are cores.
TEST_THREADS ?= 6
TARGET := $(or $(CARGO_TARGET_DIR),target)

run: ## Start the ERP example; Ctrl-C stops it
	@tests/install-tools cc tzdata
	cargo build --locked --release --bin lancio --example erp-sync
	@ln -sf "$(abspath $(TARGET))/release/examples/erp-sync" examples/erp/sync
	@exec "$(TARGET)/release/lancio" --config examples/erp/lancio.toml run

build: ## Build target/release/lancio
	@tests/install-tools cc
	cargo build --locked --release

test: ## Run every test, on SQLite and on a throwaway PostgreSQL
	@tests/install-tools cc tzdata postgresql sqlite3 libfaketime python3-aiosmtpd
	RUST_TEST_THREADS=$(TEST_THREADS) cargo test --locked

simulate: ## Run the cluster simulation for longer; SIMULATE=17 replays one seed
	@tests/install-tools cc
	SIMULATE=$(or $(SIMULATE),0..5000) cargo test --locked --test simulation -- --nocapture

deb: ## Build a Debian package in target/
	@tests/install-tools cc
	cargo build --locked --release --bin lancio --example manuals
	config/debian/build "$(TARGET)/release" "$(TARGET)"

bench: ## Measure the queue beside xargs, GNU parallel and graphile-worker
	@tests/install-tools cc postgresql parallel npm
	cargo build --locked --release --example superhash
	cargo bench --locked --bench queue -- $(ONLY)

lint: ## Check formatting, and run the linters with warnings denied
	@tests/install-tools cc shellcheck
	cargo fmt --check
	cargo clippy --locked --all-targets -- --deny warnings
	git grep -lE '^#!(/bin/sh|/usr/bin/env bash)' -- ':!*.rs' ':!*.md' | xargs shellcheck

clean: ## Remove the build, and the ERP example's data and state
	cargo clean
	git clean -fdX examples
