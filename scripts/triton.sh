#!/usr/bin/env bash
# A real Triton 2.51 without Docker, from NVIDIA's PyTriton wheel. It uses Stapes's interpreter.
#
#   scripts/triton.sh install [DIR]     prints the directory that contains `tritonserver`
#   scripts/triton.sh serve GRPC_PORT HTTP_PORT METRICS_PORT [MODEL...]     on 127.0.0.1
set -euo pipefail

PYTRITON_VERSION=0.7.0
ROOT=$(cd "$(dirname "$0")/.." && pwd)
PYTHON=${PYTHON:-$ROOT/.venv/bin/python}
PYTHON_VERSION=$("$PYTHON" -c 'import sys; print(*sys.version_info[:2], sep=".")')
CACHE_DIRECTORY=${XDG_CACHE_HOME:-$HOME/.cache}/stapes

install_triton() (
  directory=${1:-$CACHE_DIRECTORY/triton-$PYTRITON_VERSION-python$PYTHON_VERSION}
  server_directory=$directory/pytriton/tritonserver
  stub=$server_directory/backends/python/triton_python_backend_stub
  mkdir -p "$directory"
  exec 9<"$directory"
  flock 9
  if [[ ! -e $stub ]]; then
    echo "Installing Triton into $directory" >&2
    "$PYTHON" -m pip install --quiet --no-deps --upgrade --target "$directory" \
      "nvidia-pytriton==$PYTRITON_VERSION" >&2 || exit
    ln "$server_directory/python_backend_stubs/$PYTHON_VERSION/triton_python_backend_stub" "$stub" || exit
  fi
  echo "$server_directory/bin"
)

if [[ ${1:-} == install ]]; then
  install_triton "${2:-}"
elif [[ ${1:-} == serve && $# -ge 4 ]]; then
  PATH=$(install_triton):$PATH
  exec "$(dirname "$PYTHON")/stapes" models serve --repository "$ROOT/triton_models" \
    --listen "127.0.0.1:$2" --http "127.0.0.1:$3" --metrics "127.0.0.1:$4" "${@:5}"
else
  echo "Usage: $0 install [DIR] | serve GRPC_PORT HTTP_PORT METRICS_PORT [MODEL...]" >&2
  exit 2
fi
