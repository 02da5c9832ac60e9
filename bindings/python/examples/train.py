"""Trains a small forecast model on every rank of torchrun, straight from NetCDF files.

torchrun --nproc-per-node 2 train.py data/storm --checkpoint model.pt

The model predicts the next step of T, U and V. If the checkpoint exists, training resumes with the
batch after it, in the same order as an uninterrupted run.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import ncfeed
from ncfeed.torch import Loader

CHANNELS = [
    ncfeed.Channel("T", normalise=(278.0, 20.0)),
    ncfeed.Channel("U", normalise=(0.0, 10.0)),
    ncfeed.Channel("V", normalise=(0.0, 10.0)),
]


def init_distributed() -> None:
    gpus = torch.cuda.device_count()
    if gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
    # NCCL needs a GPU for each rank.
    dist.init_process_group("nccl" if gpus >= int(os.environ["LOCAL_WORLD_SIZE"]) else "gloo")


def log(line: str) -> None:
    """Prints a line in one write, so that the ranks' output does not interleave."""
    print(f"rank {dist.get_rank()} {line}\n", end="", flush=True)


def train(loader: Loader, epochs: int, checkpoint: Path | None, stop_after: int | None) -> None:
    planes = sum(loader.batches.dimensions(channel.name)[0].size for channel in CHANNELS)
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(planes, 32, 3, padding=1), nn.GELU(), nn.Conv2d(32, planes, 3, padding=1)
    )
    model = nn.parallel.DistributedDataParallel(network.to(loader.device))
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    parts: dict[str, Any] = {"model": model, "optimiser": optimiser, "loader": loader}
    if checkpoint and checkpoint.exists():
        for name, state in torch.load(checkpoint, map_location="cpu").items():
            parts[name].load_state_dict(state)

    done = 0
    for epoch in range(loader.epoch, epochs):
        loader.set_epoch(epoch)
        for batch in loader:
            inputs, targets = batch.data.unbind(1)
            is_known = ~targets.isnan()  # Levels below the ground are missing.
            error = model(inputs.nan_to_num()) - targets.nan_to_num()
            loss = (error * is_known).square().sum() / is_known.sum()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            log(f"epoch {epoch} steps {batch.steps[:, 0].tolist()} loss {loss.item():.5f}")

            if checkpoint and dist.get_rank() == 0:
                partial = checkpoint.with_suffix(".partial")
                torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
                partial.replace(checkpoint)
            done += 1
            if done == stop_after:
                return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--stop-after", type=int, metavar="BATCHES")
    args = parser.parse_args()

    init_distributed()
    # One rank scans the files, and broadcasts the series to the others.
    broadcast = [ncfeed.open(args.paths) if dist.get_rank() == 0 else None]
    dist.broadcast_object_list(broadcast)
    assert broadcast[0] is not None
    with Loader(broadcast[0], CHANNELS, batch_size=4, window=2, shuffle=True, seed=7) as loader:
        train(loader, args.epochs, args.checkpoint, args.stop_after)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
