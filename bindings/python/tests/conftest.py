"""Tests that take `device` run on both back ends. With NCFEED_TEST_GPU=1, none may be skipped."""

import os

import pytest
from support import DATA, lacking

import ncfeed

# JAX would take most of the GPU, and a child would inherit the locks of files being written.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")


@pytest.fixture(scope="session")
def gpu():
    try:
        return ncfeed.Cache(0, "cuda:0").device
    except ncfeed.DeviceError as error:
        lacking(str(error).partition(";")[0])


@pytest.fixture(params=["host", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "host"


@pytest.fixture(scope="session")
def storm():
    return ncfeed.open(DATA / "storm")
