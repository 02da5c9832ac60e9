#!/usr/bin/env bash
# rustdoc with its JSON output, which is unstable. Setting this for cargo would rebuild dependencies.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@"
