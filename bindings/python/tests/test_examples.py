"""The examples, with real processes on loopback."""

import json
import re
import socket
import sys

import pytest
import xarray
from support import DATA, EXAMPLES, run

import ncfeed

LINE = re.compile(r"rank (\d) epoch (\d) steps (\[.*\]) loss (.*)")


def train(*options):
    """For each rank, the epoch, the steps and the loss of each batch."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", str(port)]
    command = [*launcher, EXAMPLES / "train.py", DATA / "storm", *options]
    hidden = {} if ncfeed.has_cuda else {"CUDA_VISIBLE_DEVICES": ""}
    ranks = [[], []]
    for rank, epoch, steps, loss in LINE.findall(
        run(command, GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo", **hidden).stdout
    ):
        ranks[int(rank)].append((int(epoch), json.loads(steps), float(loss)))
    return ranks


def test_two_ranks_see_every_sample_once_and_resume_in_the_same_order(tmp_path):
    whole = train()
    orders = [
        [step for rank in whole for number, steps, _ in rank if number == epoch for step in steps]
        for epoch in range(3)
    ]
    assert [sorted(order) for order in orders] == [list(range(28))] * 3
    assert orders[0] != orders[1] != orders[2]

    checkpoint = ["--checkpoint", tmp_path / "model.pt"]
    before, after = train(*checkpoint, "--stop-after", "6"), train(*checkpoint)
    for unbroken, first, rest in zip(whole, before, after, strict=True):
        assert (len(first), len(rest)) == (6, 6)
        assert [row[:2] for row in first + rest] == [row[:2] for row in unbroken]
        losses = [row[2] for row in unbroken]
        assert [row[2] for row in first + rest] == pytest.approx(losses, rel=1e-2)
        assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize(
    "script, task", [("train.py", "downscale"), ("train_lightning.py", "forecast")]
)
def test_a_model_learns_in_one_process(script, task):
    hidden = {} if ncfeed.has_cuda else {"CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, EXAMPLES / script, DATA / "storm", "--task", task]
    losses = [float(loss) for loss in re.findall(r"loss (.*)", run(command, **hidden).stdout)]
    assert losses[-1] < losses[0] / 2


def test_a_climatology_on_a_dask_cluster_equals_xarrays(tmp_path):
    command = [sys.executable, EXAMPLES / "climatology.py", DATA / "storm", "--var", "T"]
    assert "on 2 workers" in run([*command, "--out", tmp_path / "cycle.nc"]).stdout
    with xarray.open_mfdataset(sorted((DATA / "storm").iterdir())) as theirs:
        wanted = theirs["T"].astype("f8").groupby("time.hour").mean().load()
    ours = xarray.load_dataarray(tmp_path / "cycle.nc")
    assert ours.sizes["hour"] == 8 and ours.isnull().any()
    xarray.testing.assert_allclose(ours, wanted, rtol=1e-12)
