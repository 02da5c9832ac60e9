"""The PEP 517 back end: maturin, with CUDA kernels from a toolkit or from a compiler on PyPI.
It adds the `ncfeed` command to maturin's wheel.

pip shows what a build prints only if the build fails. So a build that cannot have CUDA fails,
unless NCFEED_CUDA=0 asks for a build without it.
"""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

import maturin
import pypi_compiler
import wheel_command
from maturin import (
    build_sdist,
    get_requires_for_build_sdist,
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
ROOT = HERE.parents[2]

Settings: TypeAlias = Mapping[str, Any] | None


def compiles_for_every_gpu(nvcc: str) -> bool:
    """False for a toolkit that is too old or too new, or that refuses this machine's g++."""
    targets = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in pypi_compiler.ARCHITECTURES]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "empty.cu")
        source.touch()
        command = [nvcc, "--fatbin", *targets, str(source), "-o", f"{source}.fatbin"]
        return subprocess.run(command, capture_output=True).returncode == 0


def choose_compiler(settings: Settings) -> Literal["toolkit", "pypi"] | None:
    """What compiles the kernels, or None for a build without CUDA."""
    choice = os.environ.get("NCFEED_CUDA", "")
    compiler = (settings or {}).get("cuda-compiler", "auto")
    if compiler not in ("auto", "toolkit", "pypi"):
        raise SystemExit(f"error: cuda-compiler must be auto, toolkit or pypi, not {compiler}")
    # NVIDIA has no driver for another Unix.
    if choice == "0" or sys.platform != "linux":
        return None
    if compiler != "auto":
        return "toolkit" if compiler == "toolkit" else "pypi"
    # With NCFEED_CUDA=1, the script would insist on a toolkit.
    environment = os.environ | {"NCFEED_CUDA": "" if choice == "1" else choice}
    search = subprocess.run(
        ["bash", ROOT / "scripts/cuda.sh", "--nvcc"], stdout=subprocess.PIPE, env=environment
    )
    if search.returncode:
        raise SystemExit(search.returncode)
    nvcc = os.fsdecode(search.stdout.strip())
    return "toolkit" if nvcc and compiles_for_every_gpu(nvcc) else "pypi"


def compile_kernels(fatbin: Path) -> None:
    """Compiles the kernels with the packages from PyPI, and names the result for build.rs."""
    try:
        fatbin.write_bytes(pypi_compiler.compile_fatbin(ROOT / "kernels/ncfeed.cu"))
    except pypi_compiler.CompilerError as error:
        raise SystemExit(
            f"error: ncfeed cannot be built with CUDA: {error}\nDo one of these:\n"
            f"- pip install {shlex.join(pypi_compiler.REQUIREMENTS)}\n"
            "- set CUDA_HOME to a CUDA toolkit, and give pip `-C cuda-compiler=toolkit`\n"
            "- set NCFEED_CUDA=0, for a build that cannot use a GPU"
        ) from None
    names = [f"sm_{architecture}" for architecture in pypi_compiler.ARCHITECTURES]
    os.environ["NCFEED_FATBIN"] = str(fatbin)
    os.environ["NCFEED_FATBIN_ARCHITECTURES"] = " ".join(names)


def prepare_tools() -> None:
    """Sets up the environment for cargo and CMake."""
    # maturin asks for this package where there is no Rust, but would keep that Rust to itself.
    if not shutil.which("cargo") and importlib.util.find_spec("puccinialin"):
        os.environ.update(importlib.import_module("puccinialin").setup_rust())
    if shutil.which("ninja"):
        os.environ.setdefault("CMAKE_GENERATOR", "Ninja")
    if not shutil.which(os.environ.get("CXX", "c++")):
        os.environ["CXX"] = os.environ.get("CC", "cc")
        os.environ.setdefault("CMAKE_TOOLCHAIN_FILE", str(HERE / "c_only.cmake"))


def build(
    maturin_hook: Callable[[str, Settings, str | None], str],
    wheel_directory: str,
    settings: Settings,
    metadata_directory: str | None,
) -> str:
    """Builds a wheel with one of maturin's hooks, and returns its name."""
    compiler = choose_compiler(settings)
    print(f"ncfeed: the CUDA compiler is: {compiler or 'none'}", flush=True)
    # With `cli`, the extension and the command share one compilation of the library.
    features = "static,ncfeed/cli" + (",cuda" if compiler else "")
    arguments = [*maturin.get_maturin_pep517_args(settings), "--features", features]
    settings = {**(settings or {}), "maturin.build-args": shlex.join(arguments)}

    with tempfile.TemporaryDirectory() as folder:
        if compiler == "pypi":
            compile_kernels(Path(folder, "ncfeed.fatbin"))
        prepare_tools()
        name = maturin_hook(wheel_directory, settings, metadata_directory)
        wheel_command.add_command(Path(wheel_directory, name), arguments)
    return name


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    compiler = pypi_compiler.REQUIREMENTS if choose_compiler(config_settings) == "pypi" else []
    return [*maturin.get_requires_for_build_wheel(config_settings), *compiler]


get_requires_for_build_editable = get_requires_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    return build(maturin.build_wheel, wheel_directory, config_settings, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    return build(maturin.build_editable, wheel_directory, config_settings, metadata_directory)
