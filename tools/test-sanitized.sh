#!/usr/bin/env bash
# Builds with ASan and UBSan, runs the unit tests, and then each fuzzer for a fixed number of inputs
# from a fixed seed. An argument multiplies that number, and a second is another seed.
set -euo pipefail
source "$(dirname "$0")/common.sh"

tools/install-deps.sh --test

step "Building with sanitizers"
cmake -S . -B build/sanitized -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ \
  -DTORCHTRACE_SANITIZE=ON -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 >/dev/null
cmake --build build/sanitized --parallel "$(nproc)" --target unit_tests fuzz

export UBSAN_OPTIONS="halt_on_error=1:print_stacktrace=1:suppressions=$PWD/tests/fuzz/ubsan.supp"
# Abseil's hashes go by addresses, so only with those fixed is a run the same each time.
at_fixed_addresses() { setarch --addr-no-randomize "$@"; }

step "Unit tests with sanitizers, and the fuzzers beside them"
at_fixed_addresses build/sanitized/tests/unit/unit_tests --gtest_brief=1 &
unit_tests=$!
for fuzzer in capture:1000 events:1000 memory:5000; do
  name=${fuzzer%:*}
  at_fixed_addresses build/sanitized/tests/fuzz/fuzz "--$name" -runs=$((${fuzzer#*:} * ${1-1})) \
    -seed="${2-1}" -max_len=1024 -len_control=0 -timeout=60 -verbosity=0 -print_funcs=0 \
    -print_final_stats=1 -artifact_prefix="build/sanitized/$name-"
done
wait "$unit_tests"
