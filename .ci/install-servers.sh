#!/usr/bin/env bash
# Installs the programs that the tests marked `servers` need: Chromium and Prometheus from
# Debian, and the rest from conda-forge. It starts nothing: the tests do, on 127.0.0.1.
set -euo pipefail

# Not under $HOME, which the account that runs PostgreSQL for root may be unable to access.
prefix=${STAPES_TEST_SERVERS:-/var/tmp/stapes-servers-$(id -u)}
mkdir -p "$prefix"
[[ -O $prefix ]] || { echo "$prefix belongs to another user" >&2; exit 1; }

is_installed() {
  command -v "$1" >/dev/null || [[ -x $prefix/env/bin/$1 ]] ||
    compgen -G "/usr/lib/postgresql/*/bin/$1" >/dev/null
}

# PROGRAM:PACKAGE
requirements=(
  initdb:postgresql
  weed:seaweedfs
  etcd:etcd
  kube-apiserver:kubernetes-server=1.34
  helm:kubernetes-helm=4
  bwrap:bubblewrap
  grpcurl:grpcurl
  node:nodejs
  docker-compose:docker-compose
)
packages=()
for requirement in "${requirements[@]}"; do
  is_installed "${requirement%:*}" || packages+=("${requirement#*:}")
done
if ((${#packages[@]})); then
  command -v micromamba >/dev/null || { echo "install micromamba first" >&2; exit 1; }
  [[ -d $prefix/env/conda-meta ]] && subcommand=install || subcommand=create
  micromamba "$subcommand" --yes --quiet --prefix "$prefix/env" \
    --override-channels --channel conda-forge "${packages[@]}"
fi

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
((EUID == 0)) || apt=(sudo "${apt[@]}")
{ is_installed chromium && is_installed promtool; } || "${apt[@]}" update
is_installed chromium || "${apt[@]}" install --no-install-recommends chromium >/dev/null
if ! is_installed promtool; then
  # Only extracted: installing the package would start a Prometheus on every interface.
  temp_directory=$(mktemp -d)
  trap 'rm -r "$temp_directory"' EXIT
  (cd "$temp_directory" && apt-get -qq download prometheus && dpkg --extract prometheus_*.deb .)
  install -D -t "$prefix/env/bin" "$temp_directory"/usr/bin/{prometheus,promtool}
fi
echo "The test servers are installed"
