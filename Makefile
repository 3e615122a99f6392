PREFIX ?= $(HOME)/.local
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
KEEP := -C linker="$(CURDIR)/release/keep.py"
export ROOST_PEERS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/roost-peers

.PHONY: run test test-peers soak fuzz lint release bench install

# Builds, mounts the example agent and, on a terminal, opens a chat with it.
run:
	cargo build --locked
	@examples/run.sh "$(TARGET)/debug/roost"

# Every test that needs only Rust.
test:
	cargo test --locked --workspace

# The tests that need outside programs, which this installs first.
test-peers:
	tests/peers/install.sh test
	cargo test --locked --workspace -- --ignored --test-threads 2

# A thousand kills, and an hour of load. ROOST_SEED picks other moments.
soak:
	ROOST_KILLS=1000 ROOST_LOAD_SECONDS=3600 cargo test --locked --release --test black_box suite::crashes -- --nocapture

# Ten minutes of libFuzzer. It needs `cargo install cargo-fuzz`.
fuzz:
	tests/fuzz/run.sh 600

lint:
	cargo fmt --all --check
	rustfmt --edition 2024 --check tests/fuzz/parsers.rs
	cargo clippy --locked --workspace --all-targets -- -D warnings
	tests/peers/install.sh lint
	"$(ROOST_PEERS)/deny/bin/cargo-deny" --locked --workspace check licenses bans sources
	shellcheck .ci/run install.sh release/*.sh examples/run.sh tests/fuzz/run.sh tests/peers/*.sh
	"$(ROOST_PEERS)/venv/bin/ruff" check tests/peers release
	"$(ROOST_PEERS)/venv/bin/ruff" format --check tests/peers release
	"$(ROOST_PEERS)/venv/bin/mypy" --strict tests/peers release
	cd .ci/web && npm ci && npm run lint

# The programs as they are released. A static `roost` starts without the loader.
# The tuning needs lld, which Rust uses only on this system, Python, valgrind and BOLT.
release:
ifeq ($(shell uname -sm),Linux x86_64)
	cargo rustc --locked --release --bin roost -- $(KEEP) -C target-feature=+crt-static -C relocation-model=static
	cargo rustc --locked --release --bin roostd -- $(KEEP)
	release/tune.py "$(or $(CARGO_TARGET_DIR),target)/release"
else
	cargo build --locked --release
endif

# Measures roost beside its peers. They run in a network namespace that has only loopback.
# ONLY="PART..." runs some of the parts in bench/src/main.rs.
bench:
	tests/peers/install.sh bench
	$(MAKE) release
	cargo build --locked --release -p roost-bench
	unshare --net --map-root-user sh -c 'ip link set lo up && exec "$$0" "$$@"' "$(TARGET)/release/roost-bench" $(ONLY)

install:
	cargo install --locked --path . --root "$(PREFIX)" --target-dir "$(TARGET)"
