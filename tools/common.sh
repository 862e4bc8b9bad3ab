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

# fetch_cuda VERSION...: CUPTI and the headers that it needs, from PyPI into .cuda/VERSION. Needs .venv.
fetch_cuda() {
  local version packages
  for version; do
    # The last of each has the crt/ headers. CUPTI 13.2 and 13.5 walk no records without a driver.
    case $version in
      12) packages=(nvidia-cuda-{cupti,runtime,nvcc}-cu12"==12.1.105") ;;
      13) packages=(nvidia-cuda-{"cupti==13.0.85","runtime==13.0.96","crt==13.0.88"}) ;;
    esac
    grep -sqxF "${packages[*]}" ".cuda/$version/packages" && continue
    step "Fetching CUPTI for CUDA $version into .cuda/$version"
    rm -rf ".cuda/$version"
    .venv/bin/pip install --quiet --no-deps --no-compile --target ".cuda/$version" "${packages[@]}"
    echo "${packages[*]}" >".cuda/$version/packages"
  done
}

# The linter and the type checker of the report's page, from conda-forge into .venv-web.
fetch_web_tools() {
  local packages=(biome=2.4.10 typescript=5.9.3)
  grep -sqxF "${packages[*]}" .venv-web/packages && return
  if ! command -v micromamba >/dev/null; then
    echo "This needs micromamba on PATH: see https://mamba.readthedocs.io" >&2
    return 1
  fi
  rm -rf .venv-web
  micromamba create --yes --quiet --prefix "$PWD/.venv-web" --channel conda-forge "${packages[@]}"
  echo "${packages[*]}" >.venv-web/packages
}

# Unpacks what tests/vm boots of Debian 12's kernel into .vm. Installing it would change how this
# machine boots.
fetch_older_kernel() {
  [[ ! -d .vm ]] || return 0
  step "Fetching Linux 6.1 into .vm"
  local package folder
  as_root apt-get update --quiet
  package=$(apt-cache depends linux-image-amd64 2>/dev/null | grep -Eo 'linux-image-6\.1\.[^ ]+' || true)
  if [[ -z $package ]]; then
    echo "Only Debian 12 has that package, so tests/vm will be skipped." >&2
    return 0
  fi
  folder=$(mktemp -d)
  (cd "$folder" && apt-get download --quiet "$package")
  dpkg-deb --fsys-tarfile "$folder"/*.deb | tar -x -C "$folder" --wildcards \
    './boot/vmlinuz-*' '*/virtio/*.ko' '*/9p/*.ko' '*/netfs.ko' '*/fscache.ko'
  rm "$folder"/*.deb
  mv "$folder" .vm
}

# Unpacks the distribution's prometheus and promtool into .prometheus. Installing them would start
# a server.
fetch_prometheus() {
  [[ ! -d .prometheus ]] || return 0
  step "Fetching Prometheus into .prometheus"
  local folder package
  folder=$(mktemp -d)
  apt-cache show prometheus >/dev/null 2>&1 || as_root apt-get update --quiet
  # Later releases have promtool in a package of its own.
  (cd "$folder" && apt-get download --quiet prometheus && { apt-get download --quiet promtool 2>/dev/null || true; })
  for package in "$folder"/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x -C "$folder" --strip-components=3 ./usr/bin
    rm "$package"
  done
  mv "$folder" .prometheus
}

# Whether tools/cmake/Cupti.cmake will find a toolkit that it can use.
has_cuda_toolkit() {
  local root
  for root in ${CUDA_HOME:+"$CUDA_HOME"} /usr/local/cuda /usr; do
    [[ -f $root/include/cupti.h || -f $root/extras/CUPTI/include/cupti.h ]] &&
      [[ -f $root/include/crt/host_defines.h ]] &&
      grep -Esq '^#define CUDA_VERSION 1[23][0-9]{3}$' "$root/include/cuda.h" && return
  done
  return 1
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
  # A file stays with one worker, since its tests share fixtures that are slow to make.
  as_root env "${settings[@]}" PYTHONDONTWRITEBYTECODE=1 .venv/bin/pytest -p no:cacheprovider \
    --numprocesses=auto --maxprocesses=4 --dist=loadfile "$@"
}
