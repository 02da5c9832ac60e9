"""The exceptions that have no built-in equivalent."""


class BadFileError(OSError):
    """A file is not NetCDF, or is damaged, truncated, changed or still being written."""


class DeviceError(RuntimeError):
    """A device cannot be used, or a call to it failed."""


class LeasedError(RuntimeError):
    """No slot is free to load into, because frames, handles or their tensors are still alive."""


class CancelledError(RuntimeError):
    """A load was cancelled, or superseded by a newer load of its slot."""
