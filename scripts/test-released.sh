#!/usr/bin/env bash
# Runs the examples and the Python and C tests of an earlier release, unchanged, against this tree.
# `make test-released RELEASE=REVISION` builds the Python package, and then calls this script.
#
#   scripts/test-released.sh REVISION TARGET_FOLDER
set -euo pipefail
cd "$(dirname "$0")/.."
release=$1 target=$2
# Cargo tells changed sources by their times, so this tree and the copy cannot share their builds.
export CARGO_TARGET_DIR=$target/released
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git ls-files -z | tar --null --files-from - -cf - | tar -C "$work" -xf -
rm -r "$work"/bindings/{python,c}/{tests,examples}
git archive "$release" examples kernels/examples scripts/examples.sh bindings/{python,c}/{tests,examples} |
    tar -C "$work" -xmf -
cd "$work"

echo "== the Rust examples"
scripts/cargo.sh build --examples
scripts/examples.sh "$CARGO_TARGET_DIR/debug/examples" "$work"

echo "== the C tests and examples"
scripts/cargo.sh build --package ncfeed-c --features static
bindings/c/install.sh "$CARGO_TARGET_DIR/debug" "$work/prefix"
bindings/c/tests/run.sh "$work/prefix"

echo "== the Python tests and examples"
PYTHONPATH=$target/site "$target/python/bin/pytest" --quiet
