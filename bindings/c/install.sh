#!/usr/bin/env bash
# Installs the built library, its headers, and files for pkg-config and CMake. It can be moved.
#
#   bindings/c/install.sh FOLDER_OF_THE_BUILD PREFIX
set -euo pipefail
here=$(dirname "$0") prefix=${DESTDIR:-}$2
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$here/../../Cargo.toml")

install -D -m 644 "$here/include/ncfeed.h" "$prefix/include/ncfeed.h"
install -D -m 644 "$here/include/ncfeed.hpp" "$prefix/include/ncfeed.hpp"
install -D -m 755 "$1/libncfeed_c.so" "$prefix/lib/libncfeed.so.0"
ln -sf libncfeed.so.0 "$prefix/lib/libncfeed.so"
install -D -m 644 "$here/ncfeed-config.cmake" "$prefix/lib/cmake/ncfeed/ncfeed-config.cmake"
mkdir -p "$prefix/lib/pkgconfig"
sed "s/@VERSION@/$version/" "$here/ncfeed.pc.in" >"$prefix/lib/pkgconfig/ncfeed.pc"
echo "installed ncfeed $version in $prefix"
