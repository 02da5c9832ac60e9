"""Kinds of synthetic values that are as hard to inflate as real fields.

The constants are fitted to deflate, not to the weather. In the era5 layout, each kind has about the
compression ratio, the tokens and the libdeflate rate of one real field, which its docstring names.
The benchmark's part `values` measures those.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Field = NDArray[np.float64]

GRID = (512, 768)


def noise(seed: int, slope: float, feature_size: float, shape: tuple[int, int] = GRID) -> Field:
    """Has mean 0 and variance 1. Its spectrum falls as `slope` below `feature_size` points."""
    white = np.random.default_rng(seed).standard_normal(shape)
    wavenumber = np.hypot(*np.meshgrid(np.fft.rfftfreq(shape[1]), np.fft.fftfreq(shape[0])))
    spectrum = np.fft.rfft2(white) * (wavenumber + 1 / feature_size) ** -slope
    field = np.fft.irfft2(spectrum, shape)
    return np.asarray((field - field.mean()) / field.std())


def latitudes(rows: int) -> Field:
    """A column, in radians."""
    return np.linspace(-np.pi / 2, np.pi / 2, rows)[:, None]


def with_missing(field: Field, pattern: Field, share: float) -> Field:
    """NaN in that share of the points where `pattern` is lowest."""
    return np.where(pattern < np.quantile(pattern, share), np.nan, field)


def full_mantissas() -> Field:
    """Like CESM's surface temperature on a coarse grid. Deflate stores most of the low bytes."""
    shape = (64, 128)
    latitude = latitudes(shape[0])
    steps = []
    for step in range(48):
        # Calm tropics make the second byte just compressible, and so turn it into literals.
        tropical_spread = 0.02 if step < 9 else 0.5
        spread = tropical_spread + 4 * np.sin(latitude) ** 2
        weather = noise(step, slope=2.5, feature_size=20, shape=shape)
        steps.append(245 + 55 * np.cos(latitude) + spread * weather)
    return np.stack(steps)


def noisy_wind() -> Field:
    """Like a wind of WRF. Its sign and exponent change often, so only the top byte compresses."""
    return -5.2 + 11 * noise(0, slope=5, feature_size=24)


def rounded_mantissas() -> Field:
    """Like MERRA-2's surface pressure, which lacks its low 10 bits. Most bytes are in matches."""
    relief = noise(1, slope=1.6, feature_size=100)
    height = np.maximum(relief - np.quantile(relief, 0.64), 0)
    pressure = 101_000 + 1000 * noise(0, slope=3.7, feature_size=180) - 9800 * height
    bits = pressure.astype("f4").view("u4") & np.uint32(0xFFFFFC00)
    return np.asarray(bits.view("f4"), "f8")


def missing_land() -> Field:
    """Like NEMO's sea surface temperature. Runs of NaN keep deflate from storing the low bytes."""
    zonal_mean = -2 + 30 * np.cos(latitudes(GRID[0])) ** 2
    temperature = zonal_mean + 1.4 * noise(0, slope=2.3, feature_size=100)
    return with_missing(temperature, noise(1, slope=3.1, feature_size=100), share=0.45)


def unpacked() -> Field:
    """Like a satellite's cloud top height, unpacked from 16 bits and missing under clear sky."""
    scale_factor = 0.3052
    height = np.clip(8000 + 2600 * noise(0, slope=1.9, feature_size=100), 0, 20_000)
    height = np.round(height / scale_factor) * scale_factor
    return with_missing(height, noise(1, slope=2, feature_size=54), share=0.41)


KINDS: dict[str, Callable[[], Field]] = {
    "full-mantissas": full_mantissas,
    "noisy-wind": noisy_wind,
    "rounded-mantissas": rounded_mantissas,
    "missing-land": missing_land,
    "unpacked": unpacked,
}
