"""The choice of CUDA when the package is built."""

import os
import subprocess

import pytest
from support import ROOT, run


@pytest.fixture
def machine(tmp_path):
    """The environment of a machine with a toolkit, whose driver answers as the test says."""

    def environment(has_driver, choice=""):
        (tmp_path / "lib64").mkdir(exist_ok=True)
        for name in ["nvidia-smi", "ldconfig"]:
            (tmp_path / name).write_text(f"#!/bin/sh\nexit {int(not has_driver)}\n")
            (tmp_path / name).chmod(0o755)
        path = f"{tmp_path}:{os.environ['PATH']}"
        return {"PATH": path, "CUDA_LIBRARY_PATH": str(tmp_path), "NCFEED_CUDA": choice}

    return environment


@pytest.mark.parametrize(
    ("has_driver", "choice", "uses_cuda"),
    [(True, "", True), (False, "", False), (True, "0", False), (False, "1", True)],
)
def test_cuda_is_chosen_with_a_toolkit_and_a_driver_unless_overridden(
    machine, tmp_path, has_driver, choice, uses_cuda
):
    toolkit = run(["scripts/cuda.sh"], **machine(has_driver, choice)).stdout.strip()
    assert toolkit == (str(tmp_path) if uses_cuda else "")


def test_another_choice_is_refused(machine):
    done = subprocess.run([ROOT / "scripts/cuda.sh"], env=machine(True, "yes"), capture_output=True)
    assert done.returncode and b"must be 0 or 1" in done.stderr
