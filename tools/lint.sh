#!/usr/bin/env bash
# Every static check: formatting, linters, types, the layout, and a build with warnings as errors.
set -euo pipefail
source "$(dirname "$0")/common.sh"

tools/install-deps.sh --lint
make_venv .venv -r tools/requirements-dev.txt

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

step "clang-format, shellcheck, ruff, mypy and the layout"
files '*.c' '*.cc' '*.h' | xargs -0 clang-format --dry-run --Werror
files '*.sh' .ci/run | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR
.venv/bin/ruff check
.venv/bin/ruff format --check
.venv/bin/mypy
.venv/bin/python tools/check_layout.py

build -DBUILD_TESTING=ON -DTORCHTRACE_WERROR=ON

step "clang-tidy"
files 'userspace/*.cc' 'tests/unit/*.cc' | xargs -0 -n 1 -P "$(nproc)" clang-tidy --quiet -p build \
  2> >(grep -v 'warnings\? generated' >&2)
