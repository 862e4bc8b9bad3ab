# Functions for the scripts beside this file, which source it.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

step() { printf '\n== %s\n' "$*" >&2; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "This needs root, and sudo is not installed. Run it as root." >&2
    return 1
  fi
}

# make_venv FOLDER PIP_ARGUMENT...
make_venv() {
  local folder=$1
  shift
  step "Installing Python packages in $folder"
  [[ -x $folder/bin/pip ]] || python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet "$@"
}

# build CMAKE_ARGUMENT...
build() {
  step "Building"
  # A whole build is quicker with each layer as one unit, and a rebuild is slower.
  [[ -z ${CI-} ]] || set -- "$@" -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
  cmake -S . -B build "$@"
  cmake --build build --parallel "$(nproc)"
}

# run_e2e_tests PYTEST_ARGUMENT...
run_e2e_tests() {
  local settings
  # sudo would drop these, and a test downloads distilgpt2.
  mapfile -t settings < <(env | grep -E '^(CI|HF_[A-Z_]+|https?_proxy|[A-Z_]*CERT[A-Z_]*|REQUESTS_CA_BUNDLE)=')
  as_root env "${settings[@]}" PYTHONDONTWRITEBYTECODE=1 .venv/bin/pytest -p no:cacheprovider "$@"
}
