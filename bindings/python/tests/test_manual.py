"""The manual's examples run, and the tutorials print what they say they print."""

import os
import re

import pytest
from support import COMMAND, DATA, ROOT, python, run

import ncfeed


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/xarray.md"])
def test_the_python_of_a_page_runs(page):
    assert run(python("".join(blocks(page, "python")))).stdout


@pytest.mark.parametrize("page", ["docs/train.md", "docs/analyse.md", "docs/view.md"])
def test_a_tutorial_prints_what_it_shows(page, tmp_path):
    """Blocks of `sh` and `python` are run, and each block of `text` must be in their output."""
    (tmp_path / "data").symlink_to(DATA)
    environment = {"PATH": f"{COMMAND.parent}:{os.environ['PATH']}"}
    environment |= {} if ncfeed.has_cuda else {"CUDA_VISIBLE_DEVICES": ""}

    shell = ["bash", "-ec", "exec 2>&1\n" + "".join(blocks(page, "sh"))]
    printed = run(shell, tmp_path, **environment).stdout
    printed += run(python("".join(blocks(page, "python"))), tmp_path, **environment).stdout

    shown = blocks(page, "text")
    assert shown
    for text in shown:
        assert text in printed
