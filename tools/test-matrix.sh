#!/usr/bin/env bash
# Runs the tests that depend on the target's PyTorch and Python against other builds of both.
# usage: tools/test-matrix.sh [--install] [BUILD...] [-- pytest arguments]
# Run tools/test.sh first. The builds come from conda-forge and PyPI, by way of micromamba.
set -euo pipefail
source "$(dirname "$0")/common.sh"

all_builds=(pypi2.4-py3.10 conda-py3.12 conda-py3.13 pypi-py3.14)

runs_tests=true
if [[ ${1-} == --install ]]; then
  runs_tests=false
  shift
fi

builds=()
while (($# > 0)) && [[ $1 != -- ]]; do
  builds+=("$1")
  shift
done
(($# == 0)) || shift
((${#builds[@]} > 0)) || builds=("${all_builds[@]}")

if ! command -v micromamba >/dev/null; then
  echo "This needs micromamba on PATH: see https://mamba.readthedocs.io" >&2
  exit 1
fi

# install BUILD FOLDER
install() {
  local create=(micromamba create --yes --quiet --prefix "$2" --channel conda-forge "python=${1#*-py}" pip)
  case $1 in
    pypi2.4-py3.*)
      "${create[@]}"
      "$2/bin/pip" install --quiet 'torch==2.4.*' 'numpy<2' 'transformers<4.50'
      ;;
    pypi-py3.*)
      "${create[@]}"
      "$2/bin/pip" install --quiet torch numpy transformers
      ;;
    conda-py3.*)
      "${create[@]}" pytorch-cpu numpy
      "$2/bin/pip" install --quiet transformers
      ;;
    *)
      echo "Unknown build '$1'. There are: ${all_builds[*]}" >&2
      exit 2
      ;;
  esac
  touch "$2/installed"
}

for name in "${builds[@]}"; do
  folder=$PWD/.venv-$name
  step "$name"
  [[ -e $folder/installed ]] || install "$name" "$folder"
  $runs_tests || continue
  run_e2e_tests -m matrix --python="$folder/bin/python" "$@"
done
