#!/usr/bin/env bash
# Set up .venv if needed, then run the pipeline or the checks.
#   ./run.sh [PRESET] [arguments of `shelfrank run`]
#   ./run.sh test [arguments of pytest]
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=$root/.venv
python_version=$(<"$root/.python-version")
uv_version=0.14.1

exit_with_error() {
  echo "error: $*" >&2
  exit 1
}

has_python_version() {
  [[ $("$1" --version 2>/dev/null) == "Python $python_version."* ]]
}

# CUDA 13 needs driver 580 and compute capability 7.5; CUDA 12 needs driver 525 and 7.0.
select_requirements() {
  local capability driver
  IFS=', ' read -r capability driver < <(
    nvidia-smi --query-gpu=compute_cap,driver_version --format=csv,noheader 2>/dev/null
  ) || true
  if [[ ! $capability =~ ^[0-9]+\.[0-9]$ ]]; then
    echo requirements.txt
  elif ((${capability/./} >= 75 && ${driver%%.*} >= 580)); then
    echo requirements-gpu.txt
  elif ((${capability/./} >= 70 && ${driver%%.*} >= 525)); then
    echo requirements-v100.txt
  else
    echo "Not using the GPU: it needs compute capability 7.0 and driver 525," \
      "and has $capability and $driver" >&2
    echo requirements.txt
  fi
}

# Sets `uv`. Any Python can install it, and it downloads $python_version if that is missing.
install_uv() {
  uv=$root/.venv-uv/bin/uv
  [[ $("$uv" --version 2>/dev/null) == "uv $uv_version"* ]] && return
  if command -v uv >/dev/null; then
    uv=uv
    return
  fi
  # From /, since a version manager would read .python-version and refuse to start.
  (cd / && "${PYTHON:-python3}" -m venv --clear "$root/.venv-uv") &&
    "$root/.venv-uv/bin/python" -m pip --quiet --disable-pip-version-check install "uv==$uv_version" ||
    exit_with_error "cannot install uv with ${PYTHON:-python3}; install uv, or set PYTHON"
}

create_venv() {
  # A half-installed package looks complete. Only a directory that this script created is deleted.
  if [[ -f $venv/.ours ]]; then
    [[ -f $venv/.stamp ]] && has_python_version "$venv/bin/python" || rm -rf "$venv"
  elif [[ -e $venv/pyvenv.cfg ]] && ! has_python_version "$venv/bin/python"; then
    exit_with_error "$venv is not a Python $python_version environment; move it, and run again"
  fi
  [[ -e $venv ]] || { mkdir "$venv" && touch "$venv/.ours"; }
  rm -f "$venv/.stamp"
  has_python_version "$venv/bin/python" && return
  local python=$python_version
  has_python_version "${PYTHON:-}" && python=$PYTHON
  "$uv" venv --quiet --seed --allow-existing --no-project --python "$python" "$venv"
}

set_up() {
  local requirements=${SHELFRANK_REQUIREMENTS:-$(select_requirements)} expected_state uv
  expected_state="$root $requirements $python_version $(cat "$root"/requirements*.txt "$root/pyproject.toml" | cksum)"
  # The state file is written last, so an interrupted set-up starts again.
  [[ -f $venv/.stamp && $(<"$venv/.stamp") == "$expected_state" ]] && return
  echo "Setting up $venv from $requirements" >&2
  install_uv
  create_venv
  local options=(--quiet --python "$venv/bin/python")
  # The CPU and GPU builds of onnxruntime overwrite each other's files.
  "$uv" pip uninstall "${options[@]}" onnxruntime onnxruntime-gpu
  local install=("$uv" pip install "${options[@]}" --directory "$root")
  # Python caches the bytecode of what it imports, unless this variable prevents it.
  [[ -z ${PYTHONDONTWRITEBYTECODE:-} ]] || install+=(--compile-bytecode)
  if [[ $requirements != requirements.txt ]]; then
    # The CPU build of torch would satisfy the same version pin.
    "${install[@]}" --reinstall-package torch --requirements "$requirements"
  elif ! "${install[@]}" --torch-backend cpu --requirements requirements.txt 2>/dev/null; then
    echo "PyTorch's CPU index is unavailable; installing the larger default build" >&2
    "${install[@]}" --requirements requirements.txt
  fi
  "${install[@]}" --no-deps --editable .
  echo "$expected_state" >"$venv/.stamp"
}

set_up
if [[ ${1:-} == test ]]; then
  cd "$root"
  "$venv/bin/ruff" check .
  "$venv/bin/ruff" format --check .
  "$venv/bin/python" -m mypy --num-workers 2
  "$venv/bin/lint-imports" --no-cache
  export OMP_NUM_THREADS=1 # two workers and their subprocesses would oversubscribe the cores
  exec "$venv/bin/python" -m pytest --numprocesses 2 --dist worksteal "${@:2}"
fi
[[ $# -gt 0 && $1 != -* ]] || set -- demo "$@"
exec "$venv/bin/python" -m shelfrank run "$@"
