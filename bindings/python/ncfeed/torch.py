"""A loader for PyTorch that stands where a `DataLoader` stood."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, Self, Unpack

import torch
from numpy.typing import NDArray
from torch.utils.dlpack import from_dlpack

from ._frames import Batches
from ._options import Channels, Shuffle, WindowOptions
from ._series import Series, engine_of

__all__ = ["Batch", "Loader", "Sampler"]

LOCAL_RANKS = [
    ("LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
]


class Batch(NamedTuple):
    """All of it is the caller's, to keep or to change."""

    data: torch.Tensor
    """`[batch, window, channel, ...grid]`, on the loader's device."""
    steps: torch.Tensor
    """`[batch, window]`, on the CPU."""
    times: NDArray[Any] | None
    """Those of `steps`, as `Steps.times` has them."""


def is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def own_shard() -> tuple[int, int] | None:
    if is_distributed():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise RuntimeError(
            "WORLD_SIZE is set, but torch.distributed has not been initialised, so every rank "
            "would get every sample: call init_process_group first, or pass a shard"
        )
    return None


def own_part_of_node() -> tuple[int, int] | None:
    """From the launcher. Without one, a node has a rank for each GPU that a rank can see."""
    for names in LOCAL_RANKS:
        if all(name in os.environ for name in names):
            return int(os.environ[names[0]]), int(os.environ[names[1]])
    if not is_distributed():
        return None
    world_size = torch.distributed.get_world_size()
    ranks = min(world_size, torch.cuda.device_count() or world_size)
    return torch.distributed.get_rank() % ranks, ranks


class Sampler:
    """For loops and trainers that call `loader.sampler.set_epoch`."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self.set_epoch = loader.set_epoch

    def __len__(self) -> int:
        """The samples in one epoch of this rank, with any that `drop_last` leaves out."""
        return sum(self._loader._progress()[1:])


class Loader:
    """Gives one epoch of `Batch`es each time it is iterated, already on the GPU.

    It takes the options of `Series.frames`. By default the `device` is PyTorch's current one, the
    `shard` is this rank's of `torch.distributed`, and ranks on one node divide its cores.

    After an epoch has run to its end, the next follows. One that was broken off starts again.
    """

    def __init__(
        self,
        series: Series,
        channels: Channels = None,
        batch_size: int = 1,
        *,
        window: int | None = None,
        shuffle: Shuffle = False,
        drop_last: bool = False,
        **options: Unpack[WindowOptions],
    ) -> None:
        if "looping" in options:
            raise TypeError("a loader gives one epoch at a time, so it takes no 'looping'")
        options["shard"] = options.get("shard") or own_shard()
        options["share_node"] = options.get("share_node") or own_part_of_node()
        if options.get("device") in (None, "auto"):
            options["device"] = "cuda" if torch.cuda.is_available() else "cpu"
        own = {**options, "window": window, "shuffle": shuffle, "drop_last": drop_last}
        # A loop reads into the next epoch. It would make an unshuffled pass take more memory.
        own["looping"] = bool(shuffle)

        self.batches = Batches(engine_of(series), channels, batch_size, own)
        """What is copied from: it has the metrics, the dimensions and what was skipped."""
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.device = torch.device(self.batches.device.replace("host", "cpu"))
        self._placed_by: Literal["set_epoch", "load_state_dict"] | None = "set_epoch"
        self._has_ended = False
        # Of the one iterator that may go on. Holding the iterator itself would make a cycle.
        self._token: object = None

    def __len__(self) -> int:
        """The batches in one epoch of this rank."""
        return len(self.batches)

    @property
    def epoch(self) -> int:
        """The epoch that the next batch belongs to."""
        return self._progress()[0] + self._is_at_end()

    @property
    def sampler(self) -> Sampler:
        """For code that calls `loader.sampler.set_epoch`, as with a `DataLoader`."""
        return Sampler(self)

    def set_epoch(self, epoch: int) -> None:
        """Makes an epoch next. Right after `load_state_dict`, its own epoch keeps its place."""
        if self._placed_by is None or epoch != self._progress()[0]:
            self.batches.set_epoch(epoch)
            self._has_ended = False
        self._placed_by, self._token = "set_epoch", None

    def state_dict(self) -> dict[str, str]:
        """The place after the last batch. Equal shards all have the same, so one may save it."""
        return {"position": self.batches.position()}

    def load_state_dict(self, state: Mapping[str, str]) -> None:
        """Makes the next iteration go on from there, or raises ValueError for another order."""
        self.batches.resume(state["position"])
        self._placed_by, self._has_ended, self._token = "load_state_dict", False, None

    def __iter__(self) -> Iterator[Batch]:
        if self._placed_by != "set_epoch":
            self.set_epoch(self.epoch)
        return Epoch(self)

    def close(self) -> None:
        """Stops loading and frees the memory, as dropping it does."""
        self.batches.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self.batches).replace("ncfeed.Batches", "ncfeed.torch.Loader")

    def _progress(self) -> tuple[int, int, int]:
        return self.batches._engine.progress()

    def _is_at_end(self) -> bool:
        _, passed, left = self._progress()
        return self._has_ended or (passed > 0 and left < (self.batch_size if self.drop_last else 1))

    def _take(self, epoch: int) -> Batch:
        if self.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                "a batch cannot be taken while this stream is captured into a graph: take it "
                "outside, and copy it into the graph's input before each replay"
            )
        self._placed_by = None
        batch = self.batches._next_in(epoch)
        # The copy is queued on the current stream, and the lease ends behind it.
        return Batch(from_dlpack(batch).clone(), torch.from_numpy(batch.steps), batch.times)


class Epoch(Iterator[Batch]):
    """An error does not end it: the next call tries the same batch again."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._token = loader._token = object()
        self._epoch = loader._progress()[0]
        self._has_ended = False

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Batch:
        if self._has_ended:
            raise StopIteration
        if self._loader._token is not self._token:
            raise RuntimeError(
                "the loader has been moved or iterated anew since this iterator began"
            )
        try:
            return self._loader._take(self._epoch)
        except StopIteration:
            self._has_ended = self._loader._has_ended = True
            raise
