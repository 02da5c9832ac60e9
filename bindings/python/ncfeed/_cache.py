"""`Cache`: keeps frames in device memory for reuse."""

import sys

from . import _core


def device_name(device: object) -> str:
    """The engine's name for a device or a `torch.device`. `cuda` is PyTorch's current device."""
    name = str(device)
    torch = sys.modules.get("torch")
    if name == "cuda" and torch and torch.cuda.is_initialized():
        return f"cuda:{torch.cuda.current_device()}"
    return "host" if name.partition(":")[0] == "cpu" else name


class Cache:
    """Keeps up to `capacity` bytes of frames on the device. Pass it as the `cache` option.

    The least recently used block is evicted first. A block that is leased, or that a running kernel
    reads, is never evicted.
    """

    def __init__(self, capacity: int, device: object = "auto") -> None:
        self._cache = _core.Cache(device_name(device), capacity)

    @property
    def device(self) -> str:
        """`host` or `cuda:N`."""
        return self._cache.device()

    @property
    def capacity(self) -> int:
        """The capacity in bytes."""
        return self._cache.capacity()

    @property
    def resident_bytes(self) -> int:
        """The bytes that are cached now."""
        return self._cache.resident_bytes()

    @property
    def hits(self) -> int:
        """The number of block lookups that hit."""
        return self._cache.hits()

    @property
    def misses(self) -> int:
        """The number of block lookups that missed."""
        return self._cache.misses()

    def clear(self) -> None:
        """Evicts every block that is not in use, to free the memory for other allocators."""
        self._cache.clear()

    def __repr__(self) -> str:
        return f"<ncfeed.Cache: {self.resident_bytes} of {self.capacity} bytes on {self.device}>"
