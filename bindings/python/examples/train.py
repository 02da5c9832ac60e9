"""Trains a small forecaster or downscaler straight from NetCDF files, alone or under torchrun.

python train.py data/storm --task downscale
torchrun --nproc-per-node 2 train.py data/storm --checkpoint model.pt

If the checkpoint exists, training resumes with the batch after it, on any number of ranks.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from tasks import Network, add_arguments, loss_of, make_loader
from torch import nn

import ncfeed
from ncfeed.torch import Loader

RANK = int(os.environ.get("RANK", "0"))


def init_distributed() -> None:
    gpus = torch.cuda.device_count()
    if gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
    # NCCL needs a GPU for each rank.
    dist.init_process_group("nccl" if gpus >= int(os.environ["LOCAL_WORLD_SIZE"]) else "gloo")


def statistics_of(series: ncfeed.Series, variables: list[str]) -> ncfeed.Statistics:
    """Each rank reads its own shard."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if not dist.is_initialized():
        return series.statistics(variables, device=device)
    parts: list[Any] = [None] * dist.get_world_size()
    own = series.statistics(variables, device=device, shard=(RANK, len(parts)))
    dist.all_gather_object(parts, own)
    return ncfeed.Statistics.merge(*parts)


def train(loader: Loader, args: argparse.Namespace) -> None:
    torch.manual_seed(0)
    network = Network(loader, args.width).to(loader.device)
    model = nn.parallel.DistributedDataParallel(network) if dist.is_initialized() else network
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    parts: dict[str, Any] = {"network": network, "optimiser": optimiser, "loader": loader}
    if args.checkpoint and args.checkpoint.exists():
        for name, state in torch.load(args.checkpoint, map_location="cpu").items():
            parts[name].load_state_dict(state)

    done = 0
    for epoch in range(loader.epoch, args.epochs):
        loader.set_epoch(epoch)
        for sample in loader:
            loss = loss_of(model, sample)
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            steps = sample["x"].steps[:, 0].tolist()
            # One write, so that the ranks' lines do not interleave.
            line = f"rank {RANK} epoch {epoch} steps {steps} loss {loss.item():.5f}\n"
            print(line, end="", flush=True)

            if args.checkpoint and RANK == 0:
                partial = args.checkpoint.with_suffix(".partial")
                torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
                partial.replace(args.checkpoint)
            done += 1
            if done == args.stop_after:
                return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--stop-after", type=int, metavar="BATCHES")
    args = parser.parse_args()

    if dist.is_torchelastic_launched():
        init_distributed()
    # One rank scans the files, and broadcasts the series to the others.
    broadcast = [ncfeed.open(args.paths) if RANK == 0 else None]
    if dist.is_initialized():
        dist.broadcast_object_list(broadcast)
    [series] = broadcast
    assert series is not None
    with make_loader(series, args, statistics_of(series, args.variables)) as loader:
        train(loader, args)
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
