# shellcheck shell=bash
# Sourced by the scripts that run cargo: moves to the top of the checkout and finds the toolchain.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/sbin:/sbin

step() {
  printf '\n==> %s\n' "$*"
}

active_devices() {
  { grep -ls ': ACTIVE' /sys/class/infiniband/*/ports/*/state || true; } | cut -d/ -f5 | uniq
}

# Sets $rdmaperf to the program.
build_release() {
  scripts/install-packages build
  step "Building rdmaperf"
  # shellcheck disable=SC2034
  rdmaperf=$(cargo build --locked --release --message-format=json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
}

if ! command -v cargo >/dev/null; then
  echo "cargo is missing: install Rust $(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml) or later from https://rustup.rs" >&2
  exit 1
fi
