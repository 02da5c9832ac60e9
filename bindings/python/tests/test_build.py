"""The choice of a CUDA compiler when the package is built."""

import importlib
import os
import subprocess
import sys
import types

import pytest
from support import ROOT, run

TOOLKIT_VARIABLES = ["CUDA_LIBRARY_PATH", "CUDA_PATH", "CUDA_HOME", "CUDA_ROOT"]


def write_program(path, status):
    path.write_text(f"#!/bin/sh\nexit {status}\n")
    path.chmod(0o755)


@pytest.fixture
def toolkit(tmp_path, monkeypatch):
    """A toolkit with an nvcc that works and one that fails. No variable names it yet."""
    for name in [*TOOLKIT_VARIABLES, "NVCC", "NCFEED_CUDA"]:
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "bin").mkdir()
    write_program(tmp_path / "bin/nvcc", 0)
    write_program(tmp_path / "bin/failing-nvcc", 1)
    return tmp_path


@pytest.fixture
def backend(monkeypatch):
    """The build's back end, over a maturin that asks for nothing."""
    maturin = types.ModuleType("maturin")
    maturin.__getattr__ = lambda name: lambda *arguments: []
    monkeypatch.setitem(sys.modules, "maturin", maturin)
    monkeypatch.syspath_prepend(ROOT / "bindings/python/backend")
    yield importlib.import_module("ncfeed_build")
    del sys.modules["ncfeed_build"]


@pytest.mark.parametrize("variable", TOOLKIT_VARIABLES)
@pytest.mark.parametrize(("choice", "uses_cuda"), [("", True), ("0", False), ("1", True)])
def test_cuda_is_chosen_with_a_toolkit_unless_refused(toolkit, variable, choice, uses_cuda):
    chosen = run(["scripts/cuda.sh", "--nvcc"], NCFEED_CUDA=choice, **{variable: str(toolkit)})
    assert chosen.stdout.strip() == (f"{toolkit}/bin/nvcc" if uses_cuda else "")


@pytest.mark.parametrize(
    ("has_gpu", "choice", "uses_cuda"), [(True, "", True), (False, "", False), (False, "1", True)]
)
def test_the_tests_use_cuda_only_with_a_gpu(toolkit, has_gpu, choice, uses_cuda):
    write_program(toolkit / "nvidia-smi", int(not has_gpu))
    path = f"{toolkit}:{os.environ['PATH']}"
    chosen = run(["scripts/cuda.sh"], NCFEED_CUDA=choice, CUDA_HOME=str(toolkit), PATH=path)
    assert chosen.stdout.strip() == (str(toolkit) if uses_cuda else "")


def test_a_mistyped_compiler_is_refused(toolkit, monkeypatch):
    monkeypatch.setenv("NVCC", "nvvc")
    done = subprocess.run([ROOT / "scripts/cuda.sh", "--nvcc"], capture_output=True)
    assert done.returncode and b"NVCC names nvvc" in done.stderr


def test_another_choice_is_refused(monkeypatch):
    monkeypatch.setenv("NCFEED_CUDA", "yes")
    done = subprocess.run([ROOT / "scripts/cuda.sh"], capture_output=True)
    assert done.returncode and b"must be 0 or 1" in done.stderr


@pytest.mark.parametrize(
    ("toolkit_works", "choice", "settings", "needs_compiler"),
    [
        (False, "", None, True),
        (False, "1", None, True),
        (False, "0", None, False),
        (True, "", None, False),
        (True, "", {"cuda-compiler": "pypi"}, True),
        (False, "", {"cuda-compiler": "toolkit"}, False),
    ],
)
def test_the_compiler_is_a_build_dependency_where_no_toolkit_works(
    backend, toolkit, monkeypatch, toolkit_works, choice, settings, needs_compiler
):
    monkeypatch.setenv("NVCC", str(toolkit / ("bin/nvcc" if toolkit_works else "bin/failing-nvcc")))
    monkeypatch.setenv("NCFEED_CUDA", choice)
    required = backend.get_requires_for_build_wheel(settings)
    assert any("nvrtc" in name for name in required) == needs_compiler


def test_a_build_that_finds_no_compiler_stops(backend, toolkit, monkeypatch):
    monkeypatch.setenv("NVCC", str(toolkit / "bin/failing-nvcc"))
    # This hides any installed package.
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(SystemExit, match="nvrtc-cu12 is not installed(.|\n)*NCFEED_CUDA=0"):
        backend.build_wheel(str(toolkit))


def test_both_compilers_cover_the_same_gpus(backend):
    listed = f"ARCHITECTURES: [u32; 6] = {backend.pypi_compiler.ARCHITECTURES};"
    assert listed in (ROOT / "build.rs").read_text()
