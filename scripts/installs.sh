#!/usr/bin/env bash
# Installs what is committed in each way that the README names, outside the checkout, and streams
# data/ with it.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$root" clone
export CARGO_TARGET_DIR=$work/target

# shellcheck source=scripts/expect.sh
. "$root/scripts/expect.sh"

# netCDF4-python gives this mean too.
streams_in() {
    "$1/bin/python" -m ncfeed
    "$1/bin/ncfeed" --version
    expect '29 277.9397' "$1/bin/python" -c '
import sys, ncfeed, numpy
steps = [frame["T"].to_numpy() for frame in ncfeed.open(sys.argv[1]).frames("T")]
print(len(steps), f"{numpy.nanmean(steps, dtype=float):.4f}")' "$root/data/storm"
}

echo "== pip, from a git URL, with no C++ compiler, make, m4, pkg-config or CMake, and so with CUDA from PyPI"
mkdir bare
find /usr/bin/ -mindepth 1 -maxdepth 1 -regextype egrep \
    -not -regex '.*(\+\+|make|m4|pkg-?conf|ninja|nc-config|h5|clang)[^/]*' -exec ln -s -t bare {} +
python3 -m venv from-git
PATH=$work/bare:$(dirname "$(command -v cargo)") NCFEED_CUDA=1 \
    from-git/bin/pip install --quiet "git+file://$work/clone"
streams_in from-git
expect 'with CUDA' from-git/bin/python -m ncfeed

echo "== pip, from a wheel that was built from the source distribution"
from-git/bin/pip install --quiet build
from-git/bin/python -m build --outdir dist clone >build.log 2>&1 || { cat build.log && false; }
python3 -m venv from-wheel
from-wheel/bin/pip install --quiet dist/*.whl
streams_in from-wheel

echo "== cargo install --git"
cargo install --quiet --locked --git "file://$work/clone" --root command ncfeed
expect '"step":28' command/bin/ncfeed stats "$root/data/storm" --var T --steps 28: --json

echo "== a crate that depends on the packaged one"
cargo package --quiet --locked --no-verify --manifest-path clone/Cargo.toml --package ncfeed
tar -xf target/package/ncfeed-*.crate
cargo new --quiet --vcs none user
cargo add --quiet --manifest-path user/Cargo.toml --path ncfeed-*/ --no-default-features
# shellcheck disable=SC2016 # The backticks are the README's.
sed -n '/^```rust/,/^```$/{/^```/d;p}' clone/README.md >user/src/main.rs
ln -s "$root/data" data
cargo build --quiet --manifest-path user/Cargo.toml
expect '[6, 37, 48] at 0x' target/debug/user
echo "all four work"
