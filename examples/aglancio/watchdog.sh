#!/bin/sh
# A watchdog for one process per instance. It knows nothing but AGLANCIO's control files.
#
#   watchdog.sh check        print each instance as alive, dead or stopped; exit 1 if any is dead
#   watchdog.sh revive       start each dead instance; made for a crontab
#   watchdog.sh start NN     start it, unless it is alive
#   watchdog.sh stop NN      ask it to stop, and wait until its running jobs have ended
#   watchdog.sh restart NN
#
#   AGLANCIO_DIR       the control folder (controllo)
#   AGLANCIO_MAX_AGE   seconds after which an alive file is stale (30); allow several heartbeats
#   AGLANCIO_LAUNCH    the command that is given istanza_NN (lancio run)
#   AGLANCIO_LOG       where that command's output goes (aglancio.log)
set -eu

dir=${AGLANCIO_DIR:-controllo}
max_age=${AGLANCIO_MAX_AGE:-30}
launch=${AGLANCIO_LAUNCH:-lancio run}
log=${AGLANCIO_LOG:-aglancio.log}

state() {
    if ! written=$(stat -c %Y "$dir/aglancio-alive-$1.txt" 2>/dev/null); then
        echo stopped
    elif [ $(($(date +%s) - written)) -gt "$max_age" ]; then
        echo dead
    else
        echo alive
    fi
}

check() {
    status=0
    while read -r instance; do
        found=$(state "$instance")
        echo "$instance $found"
        [ "$found" != dead ] || status=1
    done <"$dir/aglancio-istanze.txt"
    return "$status"
}

revive() {
    while read -r instance; do
        [ "$(state "$instance")" != dead ] || start "$instance"
    done <"$dir/aglancio-istanze.txt"
}

start() {
    [ "$(state "$1")" != alive ] || return 0
    # A request that the last process never saw would stop this one.
    rm -f "$dir/aglancio-spegni-$1.txt"
    # shellcheck disable=SC2086 # the command may have arguments
    setsid $launch "istanza_$1" </dev/null >>"$log" 2>&1 &
}

stop() {
    [ "$(state "$1")" != stopped ] || return 0
    : >"$dir/aglancio-spegni-$1.txt"
    while [ "$(state "$1")" = alive ]; do sleep 1; done
}

case $* in
check) check ;;
revive) revive ;;
start\ [0-9][0-9]) start "$2" ;;
stop\ [0-9][0-9]) stop "$2" ;;
restart\ [0-9][0-9])
    stop "$2"
    start "$2"
    ;;
*)
    echo "usage: $0 check | revive | start NN | stop NN | restart NN" >&2
    exit 2
    ;;
esac
