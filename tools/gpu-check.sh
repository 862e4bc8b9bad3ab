#!/usr/bin/env bash
# Checks torchtrace against torch.profiler on this machine's GPU. It downloads and installs nothing.
# $PYTHON names the Python that has PyTorch. Arguments go to gpu_check.py: see --help.
set -euo pipefail
tools=$(realpath "$(dirname "$0")")
folder=$PWD
source "$tools/common.sh"

[[ -n ${PYTHON-} || ! -x .venv/bin/python ]] || PYTHON=$PWD/.venv/bin/python
cd "$folder"
if ! python=$(command -v "${PYTHON:-python3}"); then
  echo "There is no ${PYTHON:-python3}. Set PYTHON to the Python that has PyTorch." >&2
  exit 1
fi

# sudo would drop these, by which PyTorch finds its libraries, its compilers and the GPU.
mapfile -t settings < <(env | grep -E '^(PATH|CC|CXX|(LD|CUDA|NVIDIA|TRITON|PYTORCH)_\w+|PYTHONPATH)=')
# With no SUDO_UID, a command that torchtrace starts is root's, like the other jobs.
as_root env -u SUDO_UID -u SUDO_GID -u SUDO_USER "${settings[@]}" PYTHONDONTWRITEBYTECODE=1 \
  PYTHONUSERBASE="${PYTHONUSERBASE:-$HOME/.local}" "$python" "$tools/gpu_check.py" "$@"
