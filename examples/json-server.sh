#!/usr/bin/env bash
# Puts the relay in front of json-server, a stock REST server from npm that knows nothing of
# RabbitMQ, and publishes a shuffled catalogue with repeats. Needs npx, curl and a broker:
#
#   examples/json-server.sh amqp://guest:guest@127.0.0.1:5672
#   tests/servers/with-servers rabbitmq -- examples/json-server.sh
#
# It leaves the queue `json-server` and the exchange `shop` on the broker.
set -euo pipefail
cd "$(dirname "$0")/.."
amqp=${1:-${TEST_AMQP:?give the URL of a broker}}
service=http://127.0.0.1:${PORT:-3000}

cargo build --locked --quiet --bin kinrelay --example publish
built=${CARGO_TARGET_DIR:-target}/debug
scratch=$(mktemp -d)
started=()
trap 'kill "${started[@]}" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

npm install --silent --prefix "$scratch" json-server@0.17.4
echo '{"categories": [], "products": [], "skus": []}' >"$scratch/db.json"
"$scratch/node_modules/.bin/json-server" --quiet --host 127.0.0.1 --port "${service##*:}" "$scratch/db.json" &
started+=($!)

# An update that arrives ahead of its create gets a 404, and is then sent as a create.
routes=()
for pair in category:categories product:products sku:skus; do
    kind=${pair%:*} collection=${pair#*:}
    routes+=(
        --route "$kind.create=POST /$collection"
        --route "$kind.update=PUT /$collection/{id}"
        --route "$kind.delete=DELETE /$collection/{id}"
    )
done

"$built/examples/publish" "$amqp" json-server
"$built/kinrelay" run --amqp "$amqp" --queue json-server --store "sqlite://$scratch/kinrelay.db" \
    --to "$service" "${routes[@]}" \
    --kind category --kind product --kind sku --version-from /version \
    --parent product=category:/category_id --parent sku=product:/product_id &
started+=($!)

rows() {
    curl --silent --fail --noproxy '*' "$service/db" | tr -d '\n' | tr -s ' ' | grep -o '{[^{}]*}'
}

# The stream has no end mark, so wait until the rows have stopped changing.
before=
for _ in {1..30}; do
    sleep 2
    now=$(rows) || continue
    if [[ $now == "$before" ]]; then
        printf 'json-server holds:\n%s\n' "$now"
        exit
    fi
    before=$now
done
echo "json-server's rows did not settle" >&2
exit 1
