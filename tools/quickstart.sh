#!/usr/bin/env bash
# From a fresh machine to a first table and report: installs, builds, starts a training job and traces it.
set -euo pipefail
source "$(dirname "$0")/common.sh"

tools/install-deps.sh
make_venv .venv -r tools/requirements.txt
has_cuda_toolkit || fetch_cuda 13
build -DBUILD_TESTING=OFF

step "Starting tools/examples/train.py, which knows nothing of torchtrace"
coproc JOB { exec .venv/bin/python tools/examples/train.py; }
job=$JOB_PID
trap 'kill "$job" 2>/dev/null' EXIT
if ! read -r first_line <&"${JOB[0]}"; then
  echo "The example job did not start. Its error is above." >&2
  exit 1
fi
echo "$first_line" >&2

step "sudo build/torchtrace -p $job -d 5 --rows 8"
as_root build/torchtrace -p "$job" -d 5 --rows 8 -o build/quickstart.ttrace

step "build/torchtrace export build/quickstart.ttrace --format html -o build/quickstart.html"
build/torchtrace export build/quickstart.ttrace --format html -o build/quickstart.html
echo "Open file://$PWD/build/quickstart.html in a browser." >&2
