"""The PEP 517 back end: maturin, with the `cuda` feature if scripts/cuda.sh finds a toolkit."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import (
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

HERE = Path(__file__).resolve().parent


def prepare(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """Sets up the environment for cargo, and returns maturin's settings."""
    choice = subprocess.run(["bash", HERE.parents[2] / "scripts/cuda.sh"], stdout=subprocess.PIPE)
    if choice.returncode:
        raise SystemExit(choice.returncode)
    toolkit = os.fsdecode(choice.stdout).strip()
    print(f"ncfeed: building {f'with CUDA from {toolkit}' if toolkit else 'without CUDA'}")

    features = "static"
    if toolkit:
        os.environ["CUDA_LIBRARY_PATH"] = toolkit
        features += ",cuda"
    if shutil.which("ninja"):
        os.environ.setdefault("CMAKE_GENERATOR", "Ninja")
    if not shutil.which(os.environ.get("CXX", "c++")):
        os.environ["CXX"] = os.environ.get("CC", "cc")
        os.environ.setdefault("CMAKE_TOOLCHAIN_FILE", str(HERE / "c_only.cmake"))

    arguments = [*maturin.get_maturin_pep517_args(settings), "--features", features]
    return {**(settings or {}), "maturin.build-args": shlex.join(arguments)}


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    return str(maturin.build_wheel(wheel_directory, prepare(config_settings), metadata_directory))


def build_editable(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    settings = prepare(config_settings)
    return str(maturin.build_editable(wheel_directory, settings, metadata_directory))
