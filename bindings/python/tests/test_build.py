"""The choice of a CUDA compiler when the package is built."""

import importlib
import os
import subprocess
import sys
import types

import pytest
from support import ROOT, run

TOOLKIT_VARIABLES = ["CUDA_LIBRARY_PATH", "CUDA_PATH", "CUDA_HOME", "CUDA_ROOT"]


@pytest.fixture
def toolkit(tmp_path, monkeypatch):
    """A toolkit that has nvcc and no folder of libraries. No variable names it yet."""
    for name in [*TOOLKIT_VARIABLES, "NVCC", "NCFEED_CUDA"]:
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "bin").mkdir()
    for name in ["nvcc", "g++"]:
        (tmp_path / "bin" / name).touch(0o755)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tmp_path / 'bin'}")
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
    chosen = run(["scripts/cuda.sh"], NCFEED_CUDA=choice, **{variable: str(toolkit)}).stdout
    assert chosen.strip() == (str(toolkit) if uses_cuda else "")


def test_another_choice_is_refused(monkeypatch):
    monkeypatch.setenv("NCFEED_CUDA", "yes")
    done = subprocess.run([ROOT / "scripts/cuda.sh"], capture_output=True)
    assert done.returncode and b"must be 0 or 1" in done.stderr


@pytest.mark.parametrize(
    ("has_toolkit", "choice", "settings", "needs_compiler"),
    [
        (False, "", None, True),
        (False, "1", None, True),
        (False, "0", None, False),
        (True, "", None, False),
        (True, "", {"cuda-compiler": "pypi"}, True),
    ],
)
def test_the_compiler_is_a_build_dependency_where_there_is_no_toolkit(
    backend, toolkit, monkeypatch, has_toolkit, choice, settings, needs_compiler
):
    monkeypatch.setenv("NVCC", str(toolkit / ("bin/nvcc" if has_toolkit else "absent")))
    monkeypatch.setenv("NCFEED_CUDA", choice)
    required = backend.get_requires_for_build_wheel(settings)
    assert any("nvrtc" in name for name in required) == needs_compiler


def test_a_build_that_finds_no_compiler_stops(backend, toolkit, monkeypatch):
    monkeypatch.setenv("NVCC", str(toolkit / "absent"))
    # This hides any installed package.
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(SystemExit, match="nvrtc-cu12 is not installed(.|\n)*NCFEED_CUDA=0"):
        backend.build_wheel(str(toolkit))


def test_both_compilers_cover_the_same_gpus(backend):
    listed = f"ARCHITECTURES: [u32; 6] = {backend.pypi_compiler.ARCHITECTURES};"
    assert listed in (ROOT / "build.rs").read_text()
