#!/usr/bin/env bash
# Installs what the tests need, builds, and runs them all. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/common.sh"

tools/install-deps.sh --test
make_venv .venv -r tools/requirements-dev.txt
make_venv .venv-consumers -r tools/requirements-consumers.txt
fetch_cuda 12 13
fetch_older_kernel
fetch_prometheus
build -DBUILD_TESTING=ON

step "Unit tests"
ctest --test-dir build --output-on-failure --no-tests=error

step "End-to-end tests, which load BPF and so run as root"
run_e2e_tests "$@"
