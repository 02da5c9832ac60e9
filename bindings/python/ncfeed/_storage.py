"""Storage options as Python gives them, in the form that the engine takes."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, TypeAlias

Storage: TypeAlias = Mapping[str, Any]
Pairs: TypeAlias = list[tuple[str, str]]
EngineCallback: TypeAlias = Callable[[], tuple[Pairs, float | None]]


def storage_arguments(storage: Storage) -> tuple[Pairs, EngineCallback | None]:
    """No message shows a value, which may be a secret."""
    if not isinstance(storage, Mapping):
        raise TypeError(f"storage takes a dict, not a {type(storage).__name__}")
    pairs: Pairs = []
    callback = None
    for key, value in storage.items():
        if key == "credentials" and callable(value):
            callback = partial(call_for_credentials, value)
        elif key == "header" and isinstance(value, Mapping):
            pairs += [(key, f"{name}: {text}") for name, text in value.items()]
        elif key == "header" and isinstance(value, list | tuple):
            pairs += [(key, option_text(key, header)) for header in value]
        elif key == "cache_dir" and value is not None:
            pairs.append((key, os.path.expanduser(option_text(key, value))))
        elif value is not None:
            pairs.append((key, option_text(key, value)))
    return pairs, callback


def option_text(key: str, value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if not isinstance(value, str | int | float):
        raise TypeError(f"the storage option {key} cannot be a {type(value).__name__}")
    return str(value)


def call_for_credentials(callback: Callable[[], Storage]) -> tuple[Pairs, float | None]:
    returned = callback()
    if not isinstance(returned, Mapping):
        raise TypeError(f"it must return a dict, not a {type(returned).__name__}")
    secrets = {key: value for key, value in returned.items() if value is not None}
    expiry = secrets.pop("expires", None)
    if isinstance(expiry, str):
        expiry = datetime.fromisoformat(expiry)
    if isinstance(expiry, datetime):
        expiry = expiry.timestamp()
    return [(key, option_text(key, value)) for key, value in secrets.items()], expiry
