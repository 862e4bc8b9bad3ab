# Functions for the scripts that the tests run in the guest. They set TORCHTRACE and PROGRAMS.
# shellcheck shell=bash
set -eu
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
cd /run/shared
trap 'kill -9 $(jobs -p) 2>/dev/null || true' EXIT

declare -A pids questions answers

# start NAME PROGRAM: starts a target, and waits until it is ready.
start() {
  local fd pipes=/run/$1.$$
  mkfifo "$pipes.in" "$pipes.out"
  "$PROGRAMS/$2" <"$pipes.in" >"$pipes.out" &
  pids[$1]=$!
  exec {fd}>"$pipes.in" && questions[$1]=$fd
  exec {fd}<"$pipes.out" && answers[$1]=$fd
  read -r -u "$fd"
}

# ask NAME COMMAND [NUMBER]: prints the target's answer.
ask() {
  echo "[\"$2\", ${3-0}]" >&"${questions[$1]}"
  read -r -u "${answers[$1]}" || {
    wait "${pids[$1]}" || echo "$1 ended with status $?" >&2
    return 1
  }
  echo "$REPLY"
}

# trace NAME CAPTURE [OPTION...]: returns once the target is being traced.
trace() {
  local pipe=/run/$2.messages
  mkfifo "$pipe"
  "$TORCHTRACE" -p "${pids[$1]}" -o "$2" "${@:3}" >/dev/null 2>"$pipe" &
  tracer=$!
  exec {messages}<"$pipe"
  while read -r -u "$messages"; do
    echo "$REPLY" >&2
    [[ $REPLY != "torchtrace: tracing"* ]] || return 0
  done
  return 1
}

# stop SIGNAL: ends the tracer, and gives its status.
stop() {
  kill "-$1" "$tracer"
  cat <&"$messages" >&2
  wait "$tracer"
}

# Prints how many uprobes are defined. It leaves tracefs unmounted, as torchtrace found it.
count_definitions() {
  unshare --mount sh -c 'mount -t tracefs x /sys/kernel/tracing && wc -l </sys/kernel/tracing/uprobe_events'
}
