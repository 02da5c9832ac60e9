"""`Loader`: a replacement for PyTorch's `DataLoader`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, Self, Unpack

import torch
from numpy.typing import NDArray

from . import _core, _launcher
from ._batch import StackLayout
from ._cache import device_name
from ._frames import Batches
from ._options import Shuffle, WindowOptions, snapshot
from ._series import Series, core_series
from ._stacks import StackChannels, Stacks, to_sample_contents

__all__ = ["Batch", "Loader", "Sampler", "StackBatch"]

# The engine's limit on its default number of threads.
MAX_DEFAULT_THREADS = 64
# The engine's default number of reads in flight, which the ranks on a node divide.
DEFAULT_READS = 32


class Batch(NamedTuple):
    """One batch. Its tensors are the caller's, to keep or modify."""

    data: torch.Tensor
    """`[batch, window, channel, ...grid]`, on the loader's device."""
    steps: torch.Tensor
    """`[batch, window]`, on the CPU."""
    times: NDArray[Any] | None
    """The time of each of `steps`, in the form of `Steps.times`."""


class StackBatch(NamedTuple):
    """A `Batch` with its origins: one stack's, or that of cropped or drawn channels."""

    data: torch.Tensor
    """`[batch, ...axes, window, channel, ...grid]`, on the loader's device."""
    steps: torch.Tensor
    times: NDArray[Any] | None
    origins: dict[str, torch.Tensor]
    """For each dimension that is cropped or drawn, each sample's first index. On the CPU."""


class Rank(NamedTuple):
    rank: int
    world_size: int


class Handover(NamedTuple):
    """Where one `Batches` stopped, for the next to go on from."""

    shard: tuple[int, ...]
    position: str
    epoch: int
    """The epoch that the next batch belongs to."""
    is_restored: bool
    """Whether the position came from `load_state_dict`, and lies within an epoch."""


def rank_in_process_group() -> Rank | None:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return None
    return Rank(torch.distributed.get_rank(), torch.distributed.get_world_size())


def default_node_options(rank: Rank | None, has_threads: bool) -> dict[str, Any]:
    """The share of this node: from the launcher, or else with one rank for each visible GPU."""
    if share := _launcher.node_share(None if rank is None else rank.world_size):
        options: dict[str, Any] = {"share_node": (share.local_rank, share.local_ranks)}
        if share.own_cpus and not has_threads:
            # The engine would divide this rank's own CPUs between the ranks once more.
            usable_cpus = len(os.sched_getaffinity(0))
            options["threads"] = min(share.own_cpus, usable_cpus, MAX_DEFAULT_THREADS)
            # Given `threads` alone, the engine would make no more reads than that.
            default_reads = len(range(share.local_rank, DEFAULT_READS, share.local_ranks))
            options["reads"] = max(default_reads, 1)
        return options
    if rank is None:
        return {}
    local_ranks = min(rank.world_size, torch.cuda.device_count() or rank.world_size)
    return {"share_node": (rank.rank % local_ranks, local_ranks)}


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

    Given a dict of `Stack`s in place of channels, it yields dicts with a `StackBatch` for each.

    Takes the options of `Series.batches`. By default the `device` is PyTorch's current one, the
    `shard` comes from `torch.distributed`, and the ranks on a node divide its cores.

    A loader may be made before the process group, as under Lightning. It then starts loading at its
    first use, and takes all three defaults from the group once there is one. If a launcher has
    started several ranks, a use without a group or a `shard` raises RuntimeError.

    After a complete epoch, iteration continues with the next. An interrupted epoch restarts.
    """

    def __init__(
        self,
        series: Series,
        channels: StackChannels | Stacks | None = None,
        batch_size: int = 1,
        *,
        window: int | None = None,
        shuffle: Shuffle = False,
        drop_last: bool = False,
        **options: Unpack[WindowOptions],
    ) -> None:
        if "looping" in options:
            raise TypeError("a loader gives one epoch at a time, so it takes no 'looping'")
        contents = to_sample_contents(core_series(series), channels)
        keywords = {**options, "window": window, "shuffle": shuffle, "drop_last": drop_last}
        # Looping prefetches into the next epoch. Without a shuffle, it would only take more memory.
        keywords["looping"] = bool(shuffle)

        self.batch_size = batch_size
        self.drop_last = drop_last
        self.batch_sampler: None = None
        """Always None. Lightning reads it from any validation loader that has a `sampler`."""
        self._series = series
        self._channels = contents
        self._keywords: dict[str, Any] = {
            key: snapshot(value) for key, value in keywords.items() if value is not None
        }
        # PyTorch's current GPU, or plain `cuda` if it has none yet.
        self._gpu_when_made = device_name("cuda")

        self._batches: Batches[Any] | None = None
        # The process group's rank and the shard that `_batches` was started with.
        self._rank: Rank | None = None
        self._shard: tuple[int, ...] = (0, 1)
        # It is kept until `_batches` has taken it over, or the caller has chosen another position.
        self._handover: Handover | None = None
        self._was_handover_refused = False
        self._is_closed = False

        self._positioned_by: Literal["set_epoch", "load_state_dict"] | None = "set_epoch"
        self._has_ended = False
        # Identifies the only valid iterator. A reference to the iterator would create a cycle.
        self._iterator_token: object = None
        # Counts the changes of position other than by iteration.
        self._moves = 0

        if rank := rank_in_process_group():
            self._start(rank)
        else:
            if "shard" not in self._keywords:
                _launcher.check_group_is_prepared()
            self._batches_without_steps().close()

    @property
    def batches(self) -> Batches[Any]:
        """The underlying `Batches`, which has the metrics, the dimensions and the skipped files."""
        batches = self._batches_for_group()
        if self._handover is not None and not self._is_closed:
            self._take_over(batches, self._handover)
        return batches

    @property
    def device(self) -> torch.device:
        """The device that holds the batches."""
        return torch.device(self.batches.device.replace("host", "cpu"))

    @property
    def layouts(self) -> dict[str, StackLayout]:
        """The shape, channels and grid of each stack, with `batch_size` samples.

        It needs no process group.
        """
        with self._batches_without_steps() as batches:
            layouts = batches.layouts
        for layout in layouts.values():
            layout.shape = (self.batch_size, *layout.shape[1:])
        return layouts

    def __len__(self) -> int:
        """The number of batches in one epoch of this rank."""
        return len(self.batches)

    @property
    def epoch(self) -> int:
        """The epoch that the next batch belongs to."""
        return self._epoch_of_next_batch(self._progress())

    @property
    def sampler(self) -> Sampler:
        """For code that calls `loader.sampler.set_epoch`, as with a `DataLoader`."""
        return Sampler(self)

    def set_epoch(self, epoch: int) -> None:
        """Selects the next epoch. An epoch just restored by `load_state_dict` is not reset."""
        if (
            self._was_handover_refused
            or epoch != self._progress()["epoch"]
            or self._positioned_by is None
        ):
            self._batches_for_group().set_epoch(epoch)
            self._drop_handover()
            self._has_ended = False
        self._positioned_by = "set_epoch"
        self._moves += 1

    def state_dict(self) -> dict[str, str]:
        """The position after the last batch. Equal shards share it, so one rank may save it."""
        return {"position": self.batches.position()}

    def load_state_dict(self, state: Mapping[str, str]) -> None:
        """Resumes from a saved state. Raises ValueError if it was saved with another order."""
        self._batches_for_group().resume(state["position"])
        self._drop_handover()
        self._positioned_by = "load_state_dict"
        self._has_ended = False
        self._moves += 1

    def __iter__(self) -> Iterator[Any]:
        epoch = self.epoch
        if self._positioned_by != "set_epoch":
            self.set_epoch(epoch)
        return EpochIterator(self)

    def close(self) -> None:
        """Stops loading and frees the memory, as dropping it does."""
        self._is_closed = True
        if self._batches is not None:
            self._batches.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """The options and the position. The copy starts loading at its first use."""
        return vars(self) | {"_batches": None, "_handover": self._present_handover()}

    def __repr__(self) -> str:
        if self._batches is None:
            return f"<ncfeed.torch.Loader: {'closed' if self._is_closed else 'not started'}>"
        return repr(self._batches).replace("ncfeed.Batches", "ncfeed.torch.Loader")

    def _batches_without_steps(self) -> Batches[Any]:
        """Raises for a wrong channel or keyword, with no GPU opened and no step loaded."""
        defaults = dict.fromkeys(["cache", "memory", "drop_last"])
        return self._new_batches({**self._keywords, **defaults, "device": "host", "steps": []})

    def _new_batches(self, keywords: Mapping[str, Any]) -> Batches[Any]:
        # Batches are written straight into tensors.
        keywords = {**keywords, "reserve_batches": False}
        return Batches(core_series(self._series), self._channels, self.batch_size, keywords)

    def _keywords_for(self, rank: Rank | None) -> dict[str, Any]:
        """The caller's options, with the defaults that depend on the process group."""
        keywords = dict(self._keywords)
        if "shard" not in keywords:
            if rank is None:
                _launcher.check_single_process()
            keywords["shard"] = rank
        if "share_node" not in keywords:
            keywords = default_node_options(rank, has_threads="threads" in keywords) | keywords
        if keywords.get("device", "auto") == "auto":
            keywords["device"] = "cuda" if torch.cuda.is_available() else "cpu"
        if str(keywords["device"]) == "cuda" and rank is None:
            keywords["device"] = self._gpu_when_made
        return keywords

    def _batches_for_group(self) -> Batches[Any]:
        """The `Batches` for the present process group. A handover may still be due."""
        rank = rank_in_process_group()
        if self._batches is not None and (self._is_closed or rank in (None, self._rank)):
            return self._batches
        if self._is_closed:
            raise ValueError("the loader has been closed")
        return self._start(rank)

    def _start(self, rank: Rank | None) -> Batches[Any]:
        """Starts loading for this rank, in place of any earlier `Batches`."""
        keywords = self._keywords_for(rank)
        self._handover = self._present_handover()
        if self._batches is not None:
            self._batches.close()
            self._batches = None
        batches = self._batches = self._new_batches(keywords)
        self._rank = rank
        self._shard = tuple(keywords["shard"] or (0, 1))
        return batches

    def _take_over(self, batches: Batches[Any], handover: Handover) -> None:
        """Goes on from the handover. If that raises, the next use of the loader raises again."""
        is_same_shard = handover.shard == self._shard
        try:
            if is_same_shard or handover.is_restored:
                batches.resume(handover.position)
            else:
                batches.set_epoch(handover.epoch)
        except ValueError:
            self._was_handover_refused = True
            raise
        self._drop_handover()
        if not is_same_shard:
            self._positioned_by = "load_state_dict" if handover.is_restored else "set_epoch"
            self._has_ended = False
            self._moves += 1

    def _drop_handover(self) -> None:
        self._handover = None
        self._was_handover_refused = False

    def _present_handover(self) -> Handover | None:
        if self._batches is None or self._is_closed or self._handover is not None:
            return self._handover
        progress = self._batches._engine.progress()
        epoch = self._epoch_of_next_batch(progress)
        is_within_epoch = progress["windows_done"] > 0 and epoch == progress["epoch"]
        is_restored = is_within_epoch and self._positioned_by is not None
        return Handover(self._shard, self._batches.position(), epoch, is_restored)

    def _progress(self) -> _core._Progress:
        return self.batches._engine.progress()

    def _epoch_of_next_batch(self, progress: _core._Progress) -> int:
        smallest_batch = self.batch_size if self.drop_last else 1
        is_exhausted = progress["windows_done"] > 0 and progress["windows_left"] < smallest_batch
        return progress["epoch"] + (self._has_ended or is_exhausted)

    def _next_batch(self, epoch: int) -> Batch | StackBatch | dict[str, StackBatch]:
        device = self.device
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                "a batch cannot be taken while this stream is captured into a graph: take it "
                "outside, and copy it into the graph's input before each replay"
            )
        self._positioned_by = None
        batches = self.batches
        tensors = [
            torch.empty(layout.shape, dtype=getattr(torch, str(layout.dtype)), device=device)
            for layout in batches.layouts.values()
        ]
        # PyTorch reuses a tensor's memory in the order of this stream, so nothing has to wait.
        stream = torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else None
        written = batches._engine.next_into(
            [tensor.data_ptr() for tensor in tensors], stream, epoch
        )
        if written is None:
            raise StopIteration
        stacks = {
            name: to_stack_batch(tensor, layout, samples)
            for (name, layout), tensor, samples in zip(
                batches.layouts.items(), tensors, written, strict=True
            )
        }
        if batches._has_stacks:
            return stacks
        return stacks[""] if stacks[""].origins else Batch(*stacks[""][:3])


def to_stack_batch(
    tensor: torch.Tensor, layout: StackLayout, samples: _core._BatchSamples
) -> StackBatch:
    steps = layout._steps_of(samples)
    data = tensor if len(steps) == len(tensor) else tensor[: len(steps)]
    origins = {name: torch.tensor(indices) for name, indices in samples["origins"]}
    return StackBatch(data, torch.from_numpy(steps), layout.steps._times_of(steps), origins)


class EpochIterator(Iterator[Any]):
    """Iterates over one epoch. After an error, the next call retries the same batch.

    The epoch is fixed by the first batch, because Lightning calls `set_epoch` after `iter`.
    """

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._iterator_token = loader._iterator_token = object()
        self._epoch: int | None = None
        self._moves = loader._moves
        self._has_ended = False

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._has_ended:
            raise StopIteration
        loader = self._loader
        # This comes first, because it moves the loader if a process group has appeared.
        present_epoch = loader._progress()["epoch"]
        if self._epoch is None:
            self._epoch, self._moves = present_epoch, loader._moves
        if loader._iterator_token is not self._iterator_token or loader._moves != self._moves:
            raise RuntimeError(
                "the loader has been moved or iterated anew since this iterator began"
            )
        try:
            return loader._next_batch(self._epoch)
        except StopIteration:
            self._has_ended = loader._has_ended = True
            raise
