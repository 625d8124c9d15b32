# shellcheck shell=bash
# Sourced by the scripts that run cargo: moves to the top of the checkout and finds the toolchain.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/sbin:/sbin

step() {
  printf '\n==> %s\n' "$*"
}

if ! command -v cargo >/dev/null; then
  echo "cargo is missing: install Rust $(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml) or later from https://rustup.rs" >&2
  exit 1
fi
