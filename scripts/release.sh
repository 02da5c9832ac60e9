#!/usr/bin/env bash
# Makes the packages of a release: an sdist, a manylinux wheel, and an archive of the command.
#
#   scripts/release.sh [FOLDER]     by default dist/, which must be empty or absent
#
# It needs Rust, a C compiler and Python 3.11, but no CUDA toolkit. The packages need a glibc as new
# as this machine's, so a release runs it in a manylinux container. PROFILE=dev makes a quicker trial.
# RELEASE_TAG, such as v0.1.0, must agree with the version.
set -euo pipefail
out=$(realpath --canonicalize-missing "${1:-dist}")
cd "$(dirname "$0")/.."
if [ -n "$(ls -A "$out" 2>/dev/null)" ]; then
    echo "error: $out is not empty" >&2
    exit 1
fi
CARGO_TARGET_DIR=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# shellcheck source=scripts/expect.sh
. scripts/expect.sh

tools=$CARGO_TARGET_DIR/release-tools
scripts/setup.sh python "$tools" requirements-release.txt

echo "== the sdist, and a wheel that is built from it"
NCFEED_CUDA=1 "$tools/bin/python" -m build --outdir "$work/built" \
    --config-setting cuda-compiler=pypi --config-setting "build-args=--profile ${PROFILE:-release}"
sdist=$(echo "$work"/built/*.tar.gz)
release=$(basename "$sdist" .tar.gz)
if [[ ${RELEASE_TAG:-} && $release != "ncfeed-${RELEASE_TAG#v}" ]]; then
    echo "error: the tag is $RELEASE_TAG, but the packages are of $release" >&2
    exit 1
fi
"$tools/bin/python" -B bindings/python/backend/notices.py "$work"/built/*.whl
PATH=$tools/bin:$PATH auditwheel repair --wheel-dir "$work/packages" "$work"/built/*.whl
cp "$sdist" "$work/packages"

echo "== the wheel works in a fresh environment"
python3 -m venv "$work/user"
"$work/user/bin/pip" install --quiet "$work"/packages/*.whl
command=$work/user/bin/ncfeed
scripts/check-links.sh "$command" "$work"/user/lib/python*/site-packages/ncfeed/*.so
expect 'CUDA kernels: sm_70 sm_75 sm_80 sm_90 sm_100 sm_120' "$command" --version
expect 'True (1, 6, 37, 48)' "$work/user/bin/python" -I -c \
    'import ncfeed; print(ncfeed.has_cuda, ncfeed.open("data/storm").read("T", steps=[28]).shape)'

echo "== the command works by itself"
name=$release-linux-$(uname -m)
install -D "$command" "$work/$name/bin/ncfeed"
cp -r "$work"/user/share "$work/$name"
cp LICENSE-* "$work/$name/share/doc/ncfeed"
expect 'netcdf-src' grep '^netcdf-src .*COPYRIGHT$' "$work/$name/share/doc/ncfeed/THIRD-PARTY-NOTICES.txt"
if readelf --dynamic "$work/$name/bin/ncfeed" | grep NEEDED |
    grep -vE '\[(lib(c|m|dl|rt|pthread|gcc_s)\.so|ld-linux)'; then
    echo "error: the command needs more than the system's C library" >&2
    exit 1
fi
expect '"step":28' "$work/$name/bin/ncfeed" stats data/storm --var T --steps 28: --json
tar -C "$work" --owner=0 --group=0 -czf "$work/packages/$name.tar.gz" "$name"

mkdir -p "$out"
cp "$work"/packages/* "$out"
ls -lh "$out"
