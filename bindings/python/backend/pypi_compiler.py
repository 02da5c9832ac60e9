"""Compiles the kernels with NVIDIA's packages from PyPI, where there is no CUDA toolkit.

PyPI has nvcc only from CUDA 13 on, which cannot compile for sm_70, and whose code needs driver 580.
NVRTC 12.9 is the same compiler as a library. It covers sm_70 to Blackwell, its code runs on driver
525 or newer, and it needs no C++ compiler.
"""

import ctypes
import importlib.metadata
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REQUIREMENTS = ["nvidia-cuda-nvrtc-cu12==12.9.*", "nvidia-nvfatbin-cu12==12.9.*"]

# As in build.rs: machine code for each of these, and PTX for the oldest, which serves newer GPUs.
ARCHITECTURES = [70, 75, 80, 90, 100, 120]

# NVRTC has no math.h, so it is given that header's definitions.
OPTIONS = [
    "--std=c++17",
    "--device-as-default-execution-space",
    "-DINFINITY=__int_as_float(0x7f800000)",
    "-DNAN=__int_as_float(0x7fc00000)",
]


class CompilerError(Exception):
    """The compiler is missing, or has failed."""


class Library:
    """A shared library of an installed package, whose functions return 0 for success."""

    def __init__(self, package: str, path: str) -> None:
        try:
            location = importlib.metadata.distribution(package).locate_file(path)
            self.functions = ctypes.CDLL(str(location))
        except importlib.metadata.PackageNotFoundError:
            raise CompilerError(f"{package} is not installed") from None
        except OSError as cause:
            raise CompilerError(f"{package} cannot be loaded: {cause}") from None

    def call(self, function: str, *arguments: object) -> None:
        if status := self.functions[function](*arguments):
            raise CompilerError(f"{function} failed with status {status}")

    def fetch(self, handle: ctypes.c_void_p, size_function: str, function: str) -> bytes:
        """The bytes that `function` writes, whose number `size_function` gives."""
        size = ctypes.c_size_t()
        self.call(size_function, handle, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        self.call(function, handle, buffer)
        return buffer.raw


def c_strings(texts: list[str]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(texts))(*map(os.fsencode, texts))


def compile_for(nvrtc: Library, source: Path, architecture: int) -> tuple[bytes, bytes]:
    """The machine code and the PTX."""
    program = ctypes.c_void_p()
    text, name = source.read_bytes(), os.fsencode(source)
    nvrtc.call("nvrtcCreateProgram", ctypes.byref(program), text, name, 0, None, None)
    options = [*OPTIONS, f"--gpu-architecture=sm_{architecture}", f"-I{source.parent}"]
    try:
        nvrtc.call("nvrtcCompileProgram", program, len(options), c_strings(options))
        cubin = nvrtc.fetch(program, "nvrtcGetCUBINSize", "nvrtcGetCUBIN")
        return cubin, nvrtc.fetch(program, "nvrtcGetPTXSize", "nvrtcGetPTX")
    except CompilerError as error:
        log = nvrtc.fetch(program, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog").rstrip(b"\0")
        raise CompilerError(f"{error}:\n{log.decode(errors='replace')}") from None
    finally:
        nvrtc.call("nvrtcDestroyProgram", ctypes.byref(program))


def compile_fatbin(source: Path) -> bytes:
    """A fatbin of `source` for all of `ARCHITECTURES`."""
    # NVRTC loads its built-in headers by name, which works only if they are loaded already.
    Library("nvidia-cuda-nvrtc-cu12", "nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.12.9")
    nvrtc = Library("nvidia-cuda-nvrtc-cu12", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    packer = Library("nvidia-nvfatbin-cu12", "nvidia/nvfatbin/lib/libnvfatbin.so.12")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        compiled = list(pool.map(lambda sm: compile_for(nvrtc, source, sm), ARCHITECTURES))

    fatbin = ctypes.c_void_p()
    options = ["-64", "-host=linux", "-compress-all"]
    packer.call("nvFatbinCreate", ctypes.byref(fatbin), c_strings(options), c_size(options))
    name = os.fsencode(source.name)
    for architecture, (cubin, _) in zip(ARCHITECTURES, compiled, strict=True):
        packer.call("nvFatbinAddCubin", fatbin, cubin, c_size(cubin), b"%d" % architecture, name)
    ptx = compiled[0][1]
    packer.call("nvFatbinAddPTX", fatbin, ptx, c_size(ptx), b"%d" % ARCHITECTURES[0], name, b"")
    packed = packer.fetch(fatbin, "nvFatbinSize", "nvFatbinGet")
    packer.call("nvFatbinDestroy", ctypes.byref(fatbin))
    return packed


def c_size(items: bytes | list[str]) -> ctypes.c_size_t:
    return ctypes.c_size_t(len(items))
