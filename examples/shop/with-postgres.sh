#!/bin/sh
# Runs a command with a throwaway PostgreSQL that holds the shop's tables and listens on no port.
set -eu

if ! command -v initdb >/dev/null; then
    for folder in /usr/lib/postgresql/*/bin; do PATH=$folder:$PATH; done
fi
PGHOST=$(mktemp -d)
export PGHOST PGPORT=5432 PGUSER=shop PGDATABASE=postgres

# PostgreSQL refuses to run as root.
server() {
    if [ "$(id -u)" = 0 ]; then
        chown nobody "$PGHOST"
        set -- setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$@"
    fi
    (cd "$PGHOST" && "$@" -D data >/dev/null)
}
trap 'server pg_ctl stop -m immediate || true; rm -rf "$PGHOST"' EXIT
trap 'exit 130' INT TERM

server initdb --username shop --auth trust --no-sync
server pg_ctl start --wait -l log -o "-k $PGHOST -c listen_addresses= -c fsync=off -c jit=off"
psql --quiet -v ON_ERROR_STOP=1 -f "$(dirname "$0")/schema.sql"
"$@"
