#!/usr/bin/env bash
# Starts a Prefect server, a worker and MinIO on loopback, without Docker. Ctrl-C stops them.
#
#   uv run infra/start.sh        and in another terminal:        source .infra/env
#
# CORPUSMILL_PREFECT_PORT   default 4200
# CORPUSMILL_MINIO_PORT     default 9000
# CORPUSMILL_STATE          holds the data, the logs and the password; default .infra in the checkout
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
prefect_port=${CORPUSMILL_PREFECT_PORT:-4200}
minio_port=${CORPUSMILL_MINIO_PORT:-9000}
state=${CORPUSMILL_STATE:-$root/.infra}
bucket=corpora
pool=corpusmill
patience=180 # seconds; Prefect migrates a fresh database first

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

stop_servers() {
    trap '' INT TERM HUP
    local pids
    # The worker signs off with the server, so it goes first.
    [[ -z ${worker_pid:-} ]] || { kill "$worker_pid" 2>/dev/null && wait "$worker_pid"; } || true
    pids=$(jobs -p)
    # shellcheck disable=SC2086 # one word for each pid
    [[ -z $pids ]] || kill $pids 2>/dev/null || true
    wait
}

require_free_port() { # PORT VARIABLE
    if ! [[ $1 =~ ^[1-9][0-9]{0,4}$ ]] || (($1 > 65535)); then
        fail "$2 is '$1', which is not a port."
    fi
    "$python" -c 'import socket, sys; socket.create_server(("127.0.0.1", int(sys.argv[1])))' \
        "$1" 2>/dev/null || fail "Port $1 is taken. Stop what uses it, or set $2 to another."
}

require_running() { # NAME PID
    kill -0 "$2" 2>/dev/null || fail "$1 stopped. The end of $state/$1.log:" "$(tail "$state/$1.log")"
}

wait_until_healthy() { # NAME PID URL
    local probe='import sys, urllib.request; urllib.request.urlopen(sys.argv[1], timeout=5)'
    until "$python" -c "$probe" "$3" 2>/dev/null; do
        require_running "$1" "$2"
        ((SECONDS < patience)) || fail "$1 did not answer in $patience s. See $state/$1.log."
        sleep 0.5
    done
}

minio=$(command -v minio) || fail "minio is not on PATH. One way to get it:" \
    "    micromamba create -y -p $root/.tools/minio -c conda-forge minio-server" \
    "    export PATH=$root/.tools/minio/bin:\$PATH"
python=$root/.venv/bin/python
[[ -x $python && -z ${VIRTUAL_ENV:-} ]] || python=python3
"$python" -c 'import boto3, prefect' 2>/dev/null ||
    fail "Prefect is not installed for $python. Run this as: uv run infra/start.sh"
require_free_port "$prefect_port" CORPUSMILL_PREFECT_PORT
require_free_port "$minio_port" CORPUSMILL_MINIO_PORT
((prefect_port != minio_port)) || fail "Prefect and MinIO cannot share port $minio_port."

umask 077
mkdir -p "$state"
state=$(cd "$state" && pwd)
[[ -s $state/password ]] || "$python" -c 'import secrets; print(secrets.token_hex(20))' >"$state/password"
cat >"$state/env" <<ENV
unset AWS_PROFILE AWS_SESSION_TOKEN AWS_ENDPOINT_URL_S3 PREFECT_API_KEY
export PREFECT_API_URL=http://127.0.0.1:$prefect_port/api
export AWS_ENDPOINT_URL=http://127.0.0.1:$minio_port
export AWS_ACCESS_KEY_ID=corpusmill
export AWS_SECRET_ACCESS_KEY=$(cat "$state/password")
export AWS_DEFAULT_REGION=us-east-1
export AWS_EC2_METADATA_DISABLED=true
export DO_NOT_TRACK=1
ENV
# shellcheck source=/dev/null
source "$state/env"
export no_proxy=127.0.0.1${no_proxy:+,$no_proxy}

trap stop_servers EXIT
trap 'exit 0' INT TERM HUP

MINIO_ROOT_USER=$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$AWS_SECRET_ACCESS_KEY \
    MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off MINIO_BROWSER=off \
    "$minio" server "$state/minio" --address "127.0.0.1:$minio_port" --certs-dir "$state/certs" \
    >"$state/minio.log" 2>&1 &
minio_pid=$!
mkdir -p "$state/prefect"
PREFECT_HOME=$state/prefect PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=$state/prefect/ui \
    "$python" -m prefect server start --host 127.0.0.1 --port "$prefect_port" \
    >"$state/prefect.log" 2>&1 &
prefect_pid=$!

wait_until_healthy minio "$minio_pid" "$AWS_ENDPOINT_URL/minio/health/cluster"
"$python" "$root/infra/create_bucket.py" "$bucket"
wait_until_healthy prefect "$prefect_pid" "$PREFECT_API_URL/health"

mkdir -p "$state/worker"
set -m # the worker stops itself with SIGINT, which a job would otherwise ignore
PREFECT_HOME=$state/worker CORPUSMILL_HOME=$root PREFECT_WORKER_QUERY_SECONDS=2 \
    "$python" -m prefect worker start --pool "$pool" --type process \
    </dev/null >"$state/worker.log" 2>&1 &
worker_pid=$!
set +m
wait_until_healthy worker "$worker_pid" "$PREFECT_API_URL/work_pools/$pool"

cat <<READY
Prefect  http://127.0.0.1:$prefect_port, with a worker for the pool $pool
MinIO    $AWS_ENDPOINT_URL, with the store s3://$bucket
Ready. Ctrl-C stops them. In another terminal: source $(printf %q "$state/env")
READY
# macOS's bash has no `wait -n`.
while require_running minio "$minio_pid" && require_running prefect "$prefect_pid" &&
    require_running worker "$worker_pid"; do
    sleep 1
done
