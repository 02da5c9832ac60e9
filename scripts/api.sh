#!/usr/bin/env bash
# Compares the public Rust API with api/rust.txt. With --update, it writes that file instead.
# A line may be added in any release; none that was released may change or go.
set -euo pipefail
cd "$(dirname "$0")/.."

# The format of rustdoc's JSON changes between releases, and scripts/api reads this one's.
toolchain=1.95.0
if [[ $(rustc --version) != "rustc $toolchain "* ]]; then
    rustup toolchain install --profile minimal $toolchain
    export RUSTUP_TOOLCHAIN=$toolchain
fi

RUSTDOC=$PWD/scripts/api/rustdoc.sh cargo rustdoc --locked --quiet --lib -- -Zunstable-options --output-format json
listing=$(cargo run --locked --quiet --package ncfeed-api -- "${CARGO_TARGET_DIR:-target}/doc/ncfeed.json")
if [ "${1:-}" = --update ]; then
    echo "$listing" >api/rust.txt
elif ! diff --unified=0 api/rust.txt - <<<"$listing"; then
    echo "error: the public API has changed; if that is meant, run $0 --update" >&2
    exit 1
fi
