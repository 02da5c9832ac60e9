"""`trainer.fit(model, loader)`, with a loader that was made before the process group."""

import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lightning
import pytest
import torch
from fit_with_lightning import QUIET, Recorder
from lightning.pytorch.callbacks import ModelCheckpoint
from support import run, write_series

import ncfeed
from ncfeed.torch import Loader

SCRIPT = Path(__file__).with_name("fit_with_lightning.py")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_series(tmp_path_factory.mktemp("series"), 6, 6)


@pytest.fixture
def loopback():
    """The ranks' environment. Their store is served from here, since theirs would listen widely."""
    listener = socket.create_server(("127.0.0.1", 0))
    address, port = listener.getsockname()
    store = torch.distributed.TCPStore(
        address, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    yield {
        "MASTER_ADDR": address,
        "MASTER_PORT": str(store.port),
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "GLOO_SOCKET_IFNAME": "lo",
    }


def srun_task(rank):
    sizes = ["NTASKS", "NTASKS_PER_NODE", "STEP_NUM_TASKS", "STEP_TASKS_PER_NODE"]
    variables = dict.fromkeys(sizes, 2) | {"PROCID": rank, "LOCALID": rank, "NODEID": 0}
    return {f"SLURM_{name}": str(value) for name, value in variables.items()}


@pytest.mark.parametrize("launcher", ["ddp", "ddp_spawn", "ddp_fork", "srun"])
def test_two_ranks_divide_each_epoch(folder, loopback, launcher, tmp_path):
    command = [sys.executable, SCRIPT, folder, launcher.replace("srun", "ddp"), tmp_path]
    tasks = [srun_task(0), srun_task(1)] if launcher == "srun" else [{}]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda task: run(command, **loopback, **task), tasks))

    series = ncfeed.open(folder)
    reports = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for rank, report in enumerate(reports):
        options = {"shard": (rank, 2), "share_node": (rank, 2), "device": "host"}
        batches = series.batches(size=4, steps=range(24), shuffle=True, **options)
        for epoch, given in enumerate(report["train"]):
            batches.set_epoch(epoch)
            assert given == [step for batch in batches for step in batch.steps[:, 0].tolist()]
        assert report["validate"] == [list(range(24 + 6 * rank, 30 + 6 * rank))] * 3
        assert report["len"] == 3
        if not torch.cuda.is_available():
            assert report["threads"] == batches.threads
    epochs = [first + second for first, second in zip(*(r["train"] for r in reports), strict=True)]
    assert [sorted(steps) for steps in epochs] == [list(range(24))] * 3
    assert epochs[0] != epochs[1] != epochs[2]


@pytest.mark.parametrize(
    ("saved_every", "batches_done"),
    [({"every_n_epochs": 1}, 3)] + [({"every_n_train_steps": 1}, done) for done in [2, 3, 4]],
)
def test_a_checkpoint_resumes_with_the_next_batch(folder, tmp_path, saved_every, batches_done):
    def fit(**resume):
        saver = ModelCheckpoint(
            tmp_path, "{step}", save_top_k=-1, auto_insert_metric_name=False, **saved_every
        )
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=3, callbacks=saver, limit_val_batches=0, **QUIET
        )
        model = Recorder()
        loader = Loader(ncfeed.open(folder), batch_size=12, shuffle=True, device="cpu")
        trainer.fit(model, loader, **resume)
        return [step for steps in model.seen["train"].values() for step in steps]

    whole = fit()
    assert sorted(whole) == sorted(list(range(36)) * 3)
    assert fit(ckpt_path=tmp_path / f"{batches_done}.ckpt") == whole[12 * batches_done :]
