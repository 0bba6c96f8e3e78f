#!/bin/sh
# Records the shop on Puma while a few customers use it. Needs puma, the pg gem, PostgreSQL and curl.
#
#     examples/shop/record.sh shop.glass && stackglass view shop.glass
set -eu

here=$(cd "$(dirname "$0")" && pwd)
profile=$(realpath "${1:-shop.glass}")
[ "${2:-}" = inside ] || exec "$here/with-postgres.sh" "$0" "$profile" inside

socket=$PGHOST/shop.sock
(cd "$here" && exec "${STACKGLASS_BIN:-stackglass}" record --mode wall --requests --no-open \
    -o "$profile" -- puma --silent --environment production --threads 2:2 \
    --bind "unix://$socket" --pidfile "$PGHOST/puma.pid") &
recorder=$!
until [ -S "$socket" ] && [ -s "$PGHOST/puma.pid" ]; do
    kill -0 "$recorder"
    sleep 0.1
done
trap 'kill -INT "$(cat "$PGHOST/puma.pid")"; wait "$recorder" || true' EXIT

visit() { curl --silent --show-error --fail --output /dev/null --unix-socket "$socket" "http://shop$1"; }
for customer in 1 2 3 4 5 6 10 7 8 9; do
    visit "/search?q=teapot"
    visit "/cart?customer=$customer"
    visit "/cart?customer=$((customer % 9 + 1))"
    visit /checkout
done
