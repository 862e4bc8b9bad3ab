#!/usr/bin/env bash
# Every static check: formatting, linters, types, the layout, and a build with warnings as errors.
set -euo pipefail
source "$(dirname "$0")/common.sh"

tools/install-deps.sh --lint
make_venv .venv -r tools/requirements-dev.txt
fetch_cuda 12 13

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

step "clang-format, shellcheck, ruff, mypy and the layout"
files '*.c' '*.cc' '*.h' | xargs -0 clang-format --dry-run --Werror
files '*.sh' .ci/run | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR
.venv/bin/ruff check
.venv/bin/ruff format --check
.venv/bin/mypy
.venv/bin/python tools/check_layout.py

step "Biome and TypeScript, on the report's page"
fetch_web_tools
env --chdir=userspace/output/html "$PWD/.venv-web/bin/biome" ci --error-on-warnings
.venv-web/bin/node .venv-web/lib/node_modules/typescript/bin/tsc --project userspace/output/html

build -DBUILD_TESTING=ON -DTORCHTRACE_WERROR=ON

# Most of clang-tidy's time goes to the libraries' headers, so it reads each layer as one unit. That
# is why file-local names must differ within a layer.
step "clang-tidy"
cmake -S . -B build/tidy -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 >/dev/null
cmake --build build/tidy --target torchtrace_skeleton >/dev/null
# cupti12_tests has the same sources as cupti13_tests.
find build/tidy -name 'unity_*.cxx' -not -path '*/cupti12_tests.dir/*' -print0 |
  xargs -0 -n 1 -P "$(nproc)" clang-tidy --quiet -p build/tidy --extra-arg=-Wno-unknown-warning-option 2> >(grep -v 'warnings\? generated' >&2)
