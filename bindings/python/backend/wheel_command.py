"""Builds the `ncfeed` command, and adds it to a wheel with its shell completions.

The command is the same executable as cargo's, so it starts without Python.
"""

import argparse
import base64
import hashlib
import json
import stat
import subprocess
import tempfile
import zipfile
from pathlib import Path

# Where each shell looks, below the prefix of the installation.
COMPLETIONS = {
    "bash": "share/bash-completion/completions/ncfeed",
    "fish": "share/fish/vendor_completions.d/ncfeed.fish",
    "zsh": "share/zsh/site-functions/_ncfeed",
}


def output_of(*command: str | Path) -> bytes:
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def cargo_options(maturin_arguments: list[str]) -> list[str]:
    """Those of maturin's arguments that let cargo reuse what maturin has compiled."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--features", "-F", action="append")
    parser.add_argument("--profile", default="release")
    parser.add_argument("--target")
    parser.add_argument("--target-dir")
    parser.add_argument("--jobs", "-j")
    known = vars(parser.parse_known_args(maturin_arguments)[0])
    known["features"] = ",".join(known["features"])
    options = [f"--{name.replace('_', '-')}={value}" for name, value in known.items() if value]
    return options + [flag for flag in ("--offline", "--frozen") if flag in maturin_arguments]


def build_command(maturin_arguments: list[str]) -> Path:
    # With the extension's package selected too, each dependency has the features that it had there.
    packages = ["--package=ncfeed", "--package=ncfeed-python", "--no-default-features"]
    options = ["--locked", "--bin=ncfeed", "--message-format=json-render-diagnostics"]
    messages = output_of("cargo", "build", *packages, *options, *cargo_options(maturin_arguments))
    executables = [json.loads(line).get("executable") for line in messages.splitlines()]
    return Path(next(filter(None, executables)))


def add_command(wheel: Path, maturin_arguments: list[str]) -> None:
    command = build_command(maturin_arguments)
    with tempfile.TemporaryDirectory() as folder:
        stripped = Path(folder, "ncfeed")
        output_of("strip", "-o", stripped, command)
        files = {"scripts/ncfeed": stripped.read_bytes()}
    for shell, path in COMPLETIONS.items():
        files[f"data/{path}"] = output_of(command, "completions", shell)
    add_data(wheel, files)


def add_data(wheel: Path, files: dict[str, bytes]) -> None:
    """Adds files to the wheel's `.data` folder, and lists them in its RECORD."""
    with zipfile.ZipFile(wheel) as archive:
        entries = {entry: archive.read(entry) for entry in archive.infolist()}
    record = next(entry for entry in entries if entry.filename.endswith(".dist-info/RECORD"))
    listing = entries.pop(record).decode().splitlines()
    folder = record.filename.removesuffix(".dist-info/RECORD") + ".data"

    for path, contents in files.items():
        entry = zipfile.ZipInfo(f"{folder}/{path}", record.date_time)
        mode = 0o755 if path.startswith("scripts/") else 0o644
        entry.external_attr = (stat.S_IFREG | mode) << 16
        entries[entry] = contents
        digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=")
        listing.append(f"{entry.filename},sha256={digest.decode()},{len(contents)}")
    entries[record] = "".join(f"{line}\n" for line in listing).encode()

    # The fastest level: pip unpacks this wheel at once, and a release packs it again.
    with zipfile.ZipFile(wheel, "w") as archive:
        for entry, contents in entries.items():
            archive.writestr(entry, contents, zipfile.ZIP_DEFLATED, compresslevel=1)
