#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that build torchtrace. --lint adds the linters, and --test
# the programs that the tests open exports in and the allocators that they trace.
set -euo pipefail
source "$(dirname "$0")/common.sh"

if grep -Eq '^ID(_LIKE)?=.*ubuntu' /etc/os-release; then
  bpftool=linux-tools-generic chromium=chromium-browser
else
  bpftool=bpftool chromium=chromium-headless-shell
fi

packages=(
  "$bpftool" clang cmake g++ make pkg-config
  libabsl-dev libboost-dev libbpf-dev libbz2-dev libcapstone-dev libcli11-dev libdw-dev libelf-dev
  libfmt-dev liblzma-dev libprotozero-dev libutf8proc-dev libzstd-dev rapidjson-dev zlib1g-dev
  ca-certificates libgmock-dev libgtest-dev python3 python3-venv
)
case "${1-}" in
  "") ;;
  --lint) packages+=(clang-format clang-tidy git shellcheck) ;;
  --test)
    packages+=("$chromium" fonts-dejavu-core golang-go) # Go has pprof.
    packages+=(libjemalloc2 libmimalloc2.0 libtcmalloc-minimal4)
    packages+=(busybox-static qemu-system-x86) # For tests/vm.
    packages+=(libclang-rt-dev) # The sanitizers and libFuzzer.
    packages+=(libbenchmark-dev) # For tools/shim_benchmark.
    packages+=(fish man-db zsh zstd) # To try the completions and the man page, and open captures.
    packages+=(systemd)              # To verify the agent's unit.
    packages+=(libdebuginfod1)       # libdw must not load it even where it can.
    ;;
  *) echo "usage: $0 [--lint | --test]" >&2 && exit 2 ;;
esac

if ! command -v apt-get >/dev/null; then
  echo "This script needs apt. Install the equivalents of: ${packages[*]}" >&2
  exit 1
fi

missing=()
for package in "${packages[@]}"; do
  state=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
  [[ $state == installed* ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

step "Installing ${missing[*]}"
as_root apt-get update --quiet
as_root env DEBIAN_FRONTEND=noninteractive \
  apt-get install --yes --quiet --no-install-recommends "${missing[@]}"
