WITH_SERVERS := tests/servers/with-servers
CHAOS := $(WITH_SERVERS) none -- cargo test --locked --quiet --test chaos
SCRIPTS = $(shell grep -rlE '^.!.*\b(ba)?sh$$|^. shellcheck shell' .ci $(wildcard benches compose examples tests))

# Most tests wait more than they compute.
export RUST_TEST_THREADS ?= 4

.PHONY: build demo test test-slow test-manifests bench sim chaos lint compiler

build: compiler
	cargo build --locked --release

demo: compiler
	cargo build --locked --bins --examples
	$(WITH_SERVERS) rabbitmq -- cargo run --locked --quiet --example demo

test: lint demo
	cargo test --locked --no-run
	$(WITH_SERVERS) -- cargo test --locked
	cargo test --locked --quiet --test sim -- --seeds 1800 --without lost-lock
	$(CHAOS) -- --seed 1 --rounds 3 --faults 5 --messages 3000 --jobs 1

test-slow: compiler
	tests/servers/install pgbouncer chromium
	tests/servers/debezium install
	cargo test --locked --test slow --no-run
	$(WITH_SERVERS) -- cargo test --locked --test slow
	$(CHAOS) -- --seed 1 --rounds 1 --faults 4 --messages 6000 --cluster --replicas 2 --kinds leader-lost,kill

# For example: make bench ARGS='floor/ordered --repeats 1'
bench: compiler
	cargo bench --locked --bench speed --no-run
	$(WITH_SERVERS) -- cargo bench --locked --quiet --bench speed -- $(ARGS)

# For example: make sim ARGS='--seeds 50000'
sim: compiler
	cargo test --locked --quiet --profile sim --test sim -- $(ARGS)

# For example: make chaos ARGS='--seed 7 --rounds 3 --kinds kill,freeze'
chaos: compiler
	cargo test --locked --release --test chaos --no-run
	$(CHAOS) --release -- $(ARGS)

test-manifests:
	tests/manifests/check

lint: compiler
	tests/servers/install shellcheck
	cargo fmt --check
	shellcheck --external-sources $(SCRIPTS)
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --test slow --test chaos --test sim -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --locked --no-deps --document-private-items

# SQLite and the TLS library are partly C.
compiler:
	@tests/servers/install cc
