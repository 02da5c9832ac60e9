# shellcheck shell=bash
# expect TEXT COMMAND...: runs the command, shows what it prints, and fails unless that has the text.
expect() {
    local output
    output=$("${@:2}")
    echo "$output"
    grep -qF -- "$1" <<<"$output" || { echo "expected: $1" >&2 && return 1; }
}
