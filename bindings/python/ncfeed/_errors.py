"""The exceptions that Python has no name for."""


class BadFileError(OSError):
    """A file is not NetCDF, or is damaged, cut short, changed or still being written."""


class DeviceError(RuntimeError):
    """A device cannot be used, or a call to it failed."""


class LeasedError(RuntimeError):
    """There is no room to load, because frames, handles or tensors made of them are still held."""


class CancelledError(RuntimeError):
    """A load was cancelled, or superseded by a newer load of its slot."""
