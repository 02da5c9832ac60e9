"""A small forecaster and a small downscaler, each with the stacks that it learns from."""

import argparse
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

import ncfeed
from ncfeed import Channel, Forcing, Stack
from ncfeed.torch import Loader, StackBatch

SCALE = 4
"""The downscaler's input has every fourth point of its target."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--task", choices=["forecast", "downscale"], default="forecast")
    parser.add_argument("--variables", nargs="+", default=["T", "U", "V"])
    parser.add_argument("--crop", type=int, default=8, help="the side of the downscaler's input")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--width", type=int, default=32, help="the network's hidden channels")
    parser.add_argument("--epochs", type=int, default=3)


def make_loader(
    series: ncfeed.Series, args: argparse.Namespace, stats: ncfeed.Statistics
) -> Loader:
    """Missing inputs become 0, which is the mean. The loss skips missing targets."""
    options: dict[str, Any] = {"normalise": stats, "shuffle": True, "seed": 7}
    if args.task == "forecast":
        stacks = {
            "x": Stack([*args.variables, Forcing("cos_zenith")], sentinel=0),
            "y": Stack(args.variables, window=[1]),
        }
    else:
        grid = [dimension.name for dimension in series.dimensions(args.variables[0])[-2:]]
        thinned = dict.fromkeys(grid, slice(None, None, SCALE))
        coarse = [Channel(name, select=thinned) for name in args.variables]
        stacks = {"x": Stack(coarse, sentinel=0), "y": Stack(args.variables)}
        options |= {"crop": dict.fromkeys(grid, args.crop), "crops_per_frame": 8}
    return Loader(series, stacks, args.batch_size, **options)


class Network(nn.Module):
    """Residual convolutions on the target's grid."""

    def __init__(self, loader: Loader, width: int) -> None:
        super().__init__()
        x, y = loader.layouts["x"], loader.layouts["y"]
        self.resize = nn.Upsample(y.shape[-2:]) if x.shape[-2:] != y.shape[-2:] else nn.Identity()
        self.encode = nn.Conv2d(x.plane_count, width, 3, padding=1)
        self.blocks = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(4))
        self.decode = nn.Conv2d(width, y.plane_count, 1)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        hidden = self.encode(self.resize(inputs))
        for block in self.blocks:
            hidden = hidden + block(nn.functional.gelu(hidden))
        outputs: torch.Tensor = self.decode(hidden)
        return outputs


def loss_of(network: nn.Module, sample: Mapping[str, StackBatch]) -> torch.Tensor:
    inputs, targets = sample["x"].data[:, 0], sample["y"].data[:, 0]
    is_known = ~targets.isnan()
    error: torch.Tensor = network(inputs) - targets.nan_to_num()
    return (error * is_known).square().sum() / is_known.sum()
