"""`Loader`: a replacement for PyTorch's `DataLoader`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, Self, Unpack

import torch
from numpy.typing import NDArray
from torch.utils.dlpack import from_dlpack

from . import _core
from ._frames import Batches
from ._options import Channels, Shuffle, WindowOptions
from ._series import Series, core_series

__all__ = ["Batch", "Loader", "Sampler"]

LOCAL_RANK_VARIABLES = [
    ("LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
]


class Batch(NamedTuple):
    """One batch. Its tensors are copies, which the caller may keep or modify."""

    data: torch.Tensor
    """`[batch, window, channel, ...grid]`, on the loader's device."""
    steps: torch.Tensor
    """`[batch, window]`, on the CPU."""
    times: NDArray[Any] | None
    """The time of each of `steps`, in the form of `Steps.times`."""


def is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def default_shard() -> tuple[int, int] | None:
    if is_distributed():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise RuntimeError(
            "WORLD_SIZE is set, but torch.distributed has not been initialised, so every rank "
            "would get every sample: call init_process_group first, or pass a shard"
        )
    return None


def default_node_share() -> tuple[int, int] | None:
    """The local rank and the ranks on this node: from the launcher, or one for each visible GPU."""
    for rank_variable, size_variable in LOCAL_RANK_VARIABLES:
        if rank_variable in os.environ and size_variable in os.environ:
            return int(os.environ[rank_variable]), int(os.environ[size_variable])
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
        """The number of samples in one epoch of this rank, including any that are dropped."""
        progress = self._loader._progress()
        return progress["windows_done"] + progress["windows_left"]


class Loader:
    """Yields one epoch of `Batch`es each time it is iterated, already on the GPU.

    Takes the options of `Series.frames`. By default the `device` is PyTorch's current one, the
    `shard` comes from `torch.distributed`, and the ranks on a node divide its cores.

    After a complete epoch, iteration continues with the next. An interrupted epoch restarts.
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
        options["shard"] = options.get("shard") or default_shard()
        options["share_node"] = options.get("share_node") or default_node_share()
        if options.get("device") in (None, "auto"):
            options["device"] = "cuda" if torch.cuda.is_available() else "cpu"
        keywords = {**options, "window": window, "shuffle": shuffle, "drop_last": drop_last}
        # Looping prefetches into the next epoch. Without a shuffle, it would only take more memory.
        keywords["looping"] = bool(shuffle)

        self.batches = Batches(core_series(series), channels, batch_size, keywords)
        """The underlying `Batches`, which has the metrics, the dimensions and the skipped files."""
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.device = torch.device(self.batches.device.replace("host", "cpu"))
        self._positioned_by: Literal["set_epoch", "load_state_dict"] | None = "set_epoch"
        self._has_ended = False
        # Identifies the only valid iterator. A reference to the iterator would create a cycle.
        self._iterator_token: object = None

    def __len__(self) -> int:
        """The number of batches in one epoch of this rank."""
        return len(self.batches)

    @property
    def epoch(self) -> int:
        """The epoch that the next batch belongs to."""
        return self._progress()["epoch"] + self._is_at_end()

    @property
    def sampler(self) -> Sampler:
        """For code that calls `loader.sampler.set_epoch`, as with a `DataLoader`."""
        return Sampler(self)

    def set_epoch(self, epoch: int) -> None:
        """Selects the next epoch. An epoch just restored by `load_state_dict` is not reset."""
        if self._positioned_by is None or epoch != self._progress()["epoch"]:
            self.batches.set_epoch(epoch)
            self._has_ended = False
        self._positioned_by = "set_epoch"
        self._iterator_token = None

    def state_dict(self) -> dict[str, str]:
        """The position after the last batch. Equal shards share it, so one rank may save it."""
        return {"position": self.batches.position()}

    def load_state_dict(self, state: Mapping[str, str]) -> None:
        """Resumes from a saved state. Raises ValueError if it was saved with another order."""
        self.batches.resume(state["position"])
        self._positioned_by = "load_state_dict"
        self._has_ended = False
        self._iterator_token = None

    def __iter__(self) -> Iterator[Batch]:
        if self._positioned_by != "set_epoch":
            self.set_epoch(self.epoch)
        return EpochIterator(self)

    def close(self) -> None:
        """Stops loading and frees the memory, as dropping it does."""
        self.batches.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self.batches).replace("ncfeed.Batches", "ncfeed.torch.Loader")

    def _progress(self) -> _core._Progress:
        return self.batches._engine.progress()

    def _is_at_end(self) -> bool:
        progress = self._progress()
        smallest_batch = self.batch_size if self.drop_last else 1
        is_exhausted = progress["windows_done"] > 0 and progress["windows_left"] < smallest_batch
        return self._has_ended or is_exhausted

    def _next_batch(self, epoch: int) -> Batch:
        if self.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                "a batch cannot be taken while this stream is captured into a graph: take it "
                "outside, and copy it into the graph's input before each replay"
            )
        self._positioned_by = None
        batch = self.batches._next_in_epoch(epoch)
        # The clone is queued on the current stream, and the memory is reused only after it has run.
        return Batch(from_dlpack(batch).clone(), torch.from_numpy(batch.steps), batch.times)


class EpochIterator(Iterator[Batch]):
    """Iterates over one epoch. After an error, the next call retries the same batch."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._iterator_token = loader._iterator_token = object()
        self._epoch = loader._progress()["epoch"]
        self._has_ended = False

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Batch:
        if self._has_ended:
            raise StopIteration
        if self._loader._iterator_token is not self._iterator_token:
            raise RuntimeError(
                "the loader has been moved or iterated anew since this iterator began"
            )
        try:
            return self._loader._next_batch(self._epoch)
        except StopIteration:
            self._has_ended = self._loader._has_ended = True
            raise
