"""Device memory that keeps frames for their next use."""

import sys

from . import _core


def device_name(device: object) -> str:
    """Takes PyTorch's devices too, where plain `cuda` is the current one."""
    name, torch = str(device), sys.modules.get("torch")
    if name == "cuda" and torch and torch.cuda.is_initialized():
        return f"cuda:{torch.cuda.current_device()}"
    return "host" if name.partition(":")[0] == "cpu" else name


class Cache:
    """Keeps up to `capacity` bytes of the frames that are given it as their `cache`.

    What was used least recently is evicted, but never what is held or what running work reads.
    """

    def __init__(self, capacity: int, device: object = "auto") -> None:
        self._cache = _core.Cache(device_name(device), capacity)

    @property
    def device(self) -> str:
        """`host` or `cuda:N`."""
        return self._cache.device()

    @property
    def capacity(self) -> int:
        """The most bytes that it holds."""
        return self._cache.counts()[0]

    @property
    def resident_bytes(self) -> int:
        """The bytes that it holds now."""
        return self._cache.counts()[1]

    @property
    def hits(self) -> int:
        """How often a block was found."""
        return self._cache.counts()[2]

    @property
    def misses(self) -> int:
        """How often one was not."""
        return self._cache.counts()[3]

    def clear(self) -> None:
        """Evicts all that is not in use, so that another allocator may have the memory."""
        self._cache.clear()

    def __repr__(self) -> str:
        return f"<ncfeed.Cache: {self.resident_bytes} of {self.capacity} bytes on {self.device}>"
