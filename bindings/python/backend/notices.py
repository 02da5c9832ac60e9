"""Adds to a wheel the licences of all that is linked into it: python notices.py WHEEL.

The licence files are collected from each crate's whole folder, because some crates hold the source
of a C library, such as libnetcdf or HDF5.
"""

import json
import platform
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from wheel_command import add_data, output_of

LICENCE_FILE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)", re.IGNORECASE)
RULE = "=" * 79


def dependencies() -> list[dict[str, Any]]:
    """The packages of a registry that the extension and the command are built from."""
    options = ["--locked", "--format-version=1", "--features=ncfeed/static,ncfeed/cuda"]
    options.append(f"--filter-platform={platform.machine()}-unknown-linux-gnu")
    metadata = json.loads(output_of("cargo", "metadata", *options))
    packages = {package["id"]: package for package in metadata["packages"]}
    needs = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}

    pending = [key for key, package in packages.items() if package["name"] == "ncfeed-python"]
    reached = set(pending)
    while pending:
        for need in needs[pending.pop()]:
            is_for_tests = all(kind["kind"] == "dev" for kind in need["dep_kinds"])
            if not is_for_tests and need["pkg"] not in reached:
                reached.add(need["pkg"])
                pending.append(need["pkg"])
    return [packages[key] for key in sorted(reached) if packages[key]["source"]]


def notices() -> str:
    """Each distinct licence text once, under the packages that have it."""
    summary = ["ncfeed is built from these packages. Their licence files follow.\n"]
    owners_of_text = defaultdict(list)
    for package in dependencies():
        name = f"{package['name']} {package['version']}"
        summary.append(f"{name}: {package['license'] or 'see its licence file'}")
        folder = Path(package["manifest_path"]).parent
        for path in sorted(folder.rglob("*")):
            if path.is_file() and LICENCE_FILE.match(path.name):
                text = path.read_text(encoding="utf-8", errors="replace")
                owners_of_text[text].append(f"{name}: {path.relative_to(folder)}")
    sections = ["\n".join([RULE, *owners, RULE, text]) for text, owners in owners_of_text.items()]
    return "\n\n".join(["\n".join(summary), *sections])


if __name__ == "__main__":
    path_in_wheel = "data/share/doc/ncfeed/THIRD-PARTY-NOTICES.txt"
    add_data(Path(sys.argv[1]), {path_in_wheel: notices().encode()})
