#!/usr/bin/env bash
# Creates a throw-away PostgreSQL cluster that has pgvector, then becomes its server.
set -euo pipefail

if (($# != 2)); then
    cat >&2 <<EOT
usage: $0 DIR PORT

Serves postgres://postgres@127.0.0.1:PORT/postgres, without a password, from DIR.
DIR is absent, empty, or a cluster from an earlier run.
SIGINT stops the server at once. After SIGKILL, a running query finishes first.
SIGTERM waits for the clients to leave.
EOT
    exit 2
fi

readonly dir=$1 port=$2
readonly bin=${ROOST_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/roost-peers}/postgres/bin

die() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

[[ -x $bin/postgres ]] || die "$bin/postgres is missing" \
    "run tests/peers/install.sh test, with the same ROOST_PEERS"

# The ready line is in English on every machine.
run=(env LC_ALL=C)

# PostgreSQL refuses to run as root, and another user may be unable to reach
# root's files. In a user namespace root has another id and still owns them.
if ((EUID == 0)); then
    run+=(unshare --user --map-user=nobody --ipc)
    "${run[@]}" true || die "cannot create the user namespace that PostgreSQL needs under root" \
        "allow user namespaces, or run the tests as an ordinary user"
fi

if [[ ! -e $dir/PG_VERSION ]]; then
    init=("${run[@]}")
    # Without this, initdb would outlive a script that is killed early.
    [[ $OSTYPE != linux* ]] || init+=(setpriv --pdeathsig KILL)
    # With mmap, dynamic shared memory is in DIR, so a killed server leaks none.
    "${init[@]}" "$bin/initdb" --pgdata "$dir" --username postgres --auth trust \
        --locale C.UTF-8 --no-sync --set dynamic_shared_memory_type=mmap >/dev/null
fi

exec "${run[@]}" "$bin/postgres" -D "$dir" -h 127.0.0.1 -p "$port" \
    -c unix_socket_directories= -c fsync=off
