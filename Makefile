# `make run` and `make test` set up whatever they need, given Rust 1.94 or later.

.PHONY: run aglancio build deb test check-docs faults simulate fuzz vm-test bench layout lint clean

# The tests mostly wait for other processes, so more can run at once than there are cores.
TEST_THREADS ?= 12
TEST_TOOLS := cc tzdata postgresql sqlite3 libfaketime python3-aiosmtpd systemd \
	chromium chromedriver promtool pgbouncer openssl util-linux mount nginx curl
TARGET := $(or $(CARGO_TARGET_DIR),target)
PYTHON := $(TARGET)/python/bin/python
AXE := $(TARGET)/axe/node_modules/axe-core/axe.min.js
# The last release: `make faults` upgrades from it, and `make bench` measures beside it.
RELEASED_COMMIT := 7e1420e
RELEASED := $(TARGET)/released/$(RELEASED_COMMIT)

run: ## Start the ERP example, and print a link to its page; Ctrl-C stops it
	@tests/install-tools cc tzdata
	cargo build --locked --profile quick --bin lancio --example erp-sync
	@ln -sf "$(abspath $(TARGET))/quick/examples/erp-sync" examples/erp/sync
	@LANCIO="$(abspath $(TARGET))/quick/lancio" exec examples/erp/run

aglancio: build ## Show AGLANCIO's screens driving lancio, on a throwaway PostgreSQL
	@tests/install-tools tzdata postgresql util-linux
	@LANCIO="$(abspath $(TARGET))/release/lancio" examples/aglancio/demo

build: ## Build target/release/lancio
	@tests/install-tools cc
	cargo build --locked --release

test: $(AXE) ## Run every test, on SQLite and on a throwaway PostgreSQL
	@tests/install-tools $(TEST_TOOLS)
	RUST_TEST_THREADS=$(TEST_THREADS) cargo test --locked

faults: $(RELEASED)/debug/lancio ## Inject over 1,000 faults, hold each kind, upgrade the last release, and measure takeovers and 20 nodes
	@tests/install-tools $(TEST_TOOLS)
	RELEASED_LANCIO="$(abspath $<)" \
		cargo test --locked --test suite faults:: -- --ignored --nocapture --test-threads 1

simulate: ## Run the simulation through a million faults; SIMULATE=17 replays one seed
	@tests/install-tools cc
	SIMULATE=$(or $(SIMULATE),0..35000) cargo test --locked --lib simulation:: -- --nocapture

fuzz: ## Fuzz each parser for ten minutes; ONLY="env crontab" picks some
	@tests/install-tools cc tzdata libclang-rt-dev
	tests/fuzz/run "$(TARGET)/fuzz" $(or $(ONLY),configuration values at crontab env result journal backup)

vm-test: deb $(RELEASED)/lancio.deb ## Try the package under systemd in a virtual machine, and cut its power; takes root
	@tests/install-tools debootstrap qemu-system-x86 lintian e2fsprogs util-linux
	tests/vm/run "$(TARGET)/vm" "$$(ls -t "$(TARGET)"/lancio_*.deb | head -n1)" "$(RELEASED)/lancio.deb"

deb: ## Build a Debian package in target/
	@tests/install-tools cc
	cargo build --locked --release --bin lancio --example manuals
	config/debian/build "$(TARGET)/release" "$(TARGET)"

bench: $(RELEASED)/release/lancio $(PYTHON) ## Measure lancio beside its peers; ONLY="one burst" picks parts
	@tests/install-tools cc postgresql sqlite3 parallel npm cron time libfaketime
	$(PYTHON) -m pip install --quiet 'apscheduler<4' sqlalchemy
	cargo build --locked --release --example superhash
	cargo rustc --locked --release --example stamp -- -C target-feature=+crt-static
	RELEASED_LANCIO="$(abspath $<)" BENCH_PYTHON=$(abspath $(PYTHON)) \
		cargo bench --locked --bench scheduler --bench queue -- $(ONLY)

layout: ## Record which functions an idle daemon has run, for the linker to keep together
	@tests/install-tools cc postgresql python3-venv
	cargo rustc --locked --release --bin lancio -- -C strip=none
	pg_virtualenv -t sh -c 'python3 config/layout/record.py "$(TARGET)/release/lancio" \
		"postgres:///postgres?sslmode=disable" > "$(TARGET)/text.ld"'
	mv "$(TARGET)/text.ld" config/layout/text.ld

check-docs: ## Follow the README, the tutorial and the recipes, and check the manual's keys, commands, events and links
	cargo test --locked --test suite docs::

lint: $(PYTHON) ## Check formatting, and run the linters with warnings denied
	@tests/install-tools cc shellcheck npm
	cargo fmt --check
	cargo clippy --locked --all-targets -- --deny warnings
	git grep -lE '^#!(/bin/sh|/usr/bin/env bash)' -- ':!*.rs' ':!*.md' | xargs shellcheck
	npx --yes --package oxlint@1 oxlint --deny-warnings src/web/pages/live.js
	npx --yes --package typescript@5 tsc --noEmit --strict --checkJs --allowJs \
		--target es2022 --module es2022 --moduleDetection force src/web/pages/live.js
	$(PYTHON) -m ruff check --no-cache tests/bench config/layout
	$(PYTHON) -m mypy --strict --cache-dir $(TARGET)/mypy tests/bench/scheduler/peer.py config/layout/record.py

# Its debug or release build. In a shared target folder cargo would take one lancio for the other,
# so this has its own, which starts with a copy of the dependencies that are already built.
$(RELEASED)/%/lancio:
	@tests/install-tools cc
	rm -rf "$(@D)"
	mkdir -p "$(@D)/source/target"
	git archive --output "$(@D)/source.tar" $(RELEASED_COMMIT)
	tar -xf "$(@D)/source.tar" -C "$(@D)/source"
	tar -c -C "$(TARGET)" --format posix --ignore-failed-read \
		--exclude '*lancio*' --exclude 'suite-*' \
		$*/.fingerprint $*/build $*/deps | tar -x -C "$(@D)/source/target"
	cd "$(@D)/source" && CARGO_PROFILE_DEV_OPT_LEVEL=1 \
		cargo build --locked --profile $(*:debug=dev) --target-dir target --bin lancio
	mv "$(@D)/source/target/$*/lancio" "$@"
	rm -r "$(@D)/source" "$(@D)/source.tar"

# By that release's own script. Only the manuals are this build's.
$(RELEASED)/lancio.deb: $(RELEASED)/debug/lancio | deb
	mkdir -p "$(@D)/source" "$(<D)/examples"
	git archive $(RELEASED_COMMIT) | tar -x -C "$(@D)/source"
	cp "$(TARGET)/release/examples/manuals" "$(<D)/examples/"
	mv "$$("$(@D)/source/config/debian/build" "$(<D)" "$(@D)")" "$@"
	rm -r "$(@D)/source"

# The browser tests check each page with it.
$(AXE):
	@tests/install-tools npm
	npm install --silent --no-audit --prefix "$(TARGET)/axe" axe-core@4.14.1

# For one of the benchmark's peers, and for checking the two Python scripts.
$(PYTHON):
	@tests/install-tools python3-venv
	python3 -m venv $(TARGET)/python
	$(PYTHON) -m pip install --quiet ruff==0.17.8 mypy==2.5.0 || { rm -r $(TARGET)/python; false; }

clean: ## Remove the build, and the ERP example's data and state
	cargo clean
	git clean -fdX examples
