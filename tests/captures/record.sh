#!/usr/bin/env bash
# Records train.py, as root, into the file that is named. The job runs from /mnt on a host called
# example, so that the capture says nothing of this machine.
set -euo pipefail
output=$(realpath "${1:?usage: $0 FILE}")
cd "$(dirname "$0")/../.."
[[ ${2-} == --inside ]] || exec unshare --mount --uts --cgroup tests/captures/record.sh "$output" --inside

ask_python() { .venv/bin/python -c "import site, sys; print($1)"; }

hostname example
mount -t tmpfs tmpfs /mnt
mkdir /mnt/{python,site-packages}
mount --bind "$(ask_python sys.base_prefix)" /mnt/python
mount --bind "$(ask_python 'site.getsitepackages()[0]')" /mnt/site-packages
cp tests/captures/train.py /mnt

coproc job {
  PYTHONHOME=/mnt/python PYTHONPATH=/mnt/site-packages LD_LIBRARY_PATH=/mnt/python/lib \
    exec /mnt/python/bin/python3 /mnt/train.py
}
pid=$!
trap 'kill "$pid"' EXIT
read -r -u "${job[0]}"
build/torchtrace -p "$pid" --budget 2 --duration 3s --output "$output"
