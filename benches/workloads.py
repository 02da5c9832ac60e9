"""Write the benchmark's series: python benches/workloads.py OUT [SCALE [NAME...]].

The fields are synthetic, with a power-law spectrum so that they compress as real ones do, and lie
in the layouts of real archives. netCDF4-python writes them, independently of ncfeed. The variable
is always `v`. At scale 1 the series take 11 GB. Needs numpy and netCDF4.
"""

import multiprocessing
import sys
from pathlib import Path
from typing import NamedTuple

import netCDF4
import numpy as np
from numpy.typing import NDArray


class Layout(NamedTuple):
    files: int
    steps: int
    frame: tuple[int, ...]
    chunks: tuple[int, ...] | None = None


SERIES = {
    "merra2": Layout(64, 1, (72, 361, 576), (1, 1, 91, 144)),
    "cmip6": Layout(16, 730, (192, 288), (1, 192, 288)),
    "era5": Layout(32, 24, (721, 1440), (1, 721, 1440)),
    "cds": Layout(32, 24, (721, 1440), (12, 361, 720)),
    "cds_month": Layout(2, 124, (721, 1440), (124, 121, 240)),
    "raw": Layout(32, 24, (721, 1440)),
    "packed": Layout(32, 24, (721, 1440)),
}


def planes(seed: int, count: int, ny: int, nx: int) -> NDArray[np.float32]:
    """Temperatures: a zonal mean, and two fields of weather that drift across it."""
    rng = np.random.default_rng(seed)
    wavenumber = np.hypot(*np.meshgrid(np.fft.rfftfreq(nx), np.fft.fftfreq(ny))) + 2e-3

    def weather() -> NDArray[np.float32]:
        spectrum = np.fft.rfft2(rng.standard_normal((ny, nx))) * wavenumber**-1.8
        field = np.fft.irfft2(spectrum, (ny, nx))
        return np.asarray(6 * field / field.std(), "f4")

    a, b = weather(), weather()
    climate = (250 + 45 * np.sin(np.linspace(0, np.pi, ny)))[:, None].astype("f4")
    return np.stack([climate + np.roll(a, 3 * i, 1) + np.roll(b, -7 * i, 1) for i in range(count)])


def write(folder: Path, name: str, index: int) -> None:
    _, steps, frame, chunks = SERIES[name]
    count = steps * int(np.prod(frame[:-2]))
    data = planes(index, count, frame[-2], frame[-1]).reshape(steps, *frame)
    dims = ("time", "lev", "lat", "lon") if len(frame) == 3 else ("time", "lat", "lon")
    path = folder / f"{name}_{index:03}.nc"

    with netCDF4.Dataset(
        path, "w", format="NETCDF3_64BIT_OFFSET" if name == "packed" else "NETCDF4"
    ) as file:
        for dim, size in zip(dims, data.shape, strict=True):
            file.createDimension(dim, size)
            first = index * steps if dim == "time" else 0
            file.createVariable(dim, "f8", dim)[:] = first + np.arange(size)
        file["time"].units = "hours since 2020-01-01 00:00:00"

        if name == "packed":
            v = file.createVariable("v", "i2", dims, fill_value=-32767)
            v.scale_factor = float(np.ptp(data)) / 65000
            v.add_offset = float(data.max() + data.min()) / 2
        elif chunks is None:
            v = file.createVariable("v", "f4", dims, contiguous=True)
        else:
            v = file.createVariable(
                "v",
                "f4",
                dims,
                zlib=True,
                complevel=2 if name == "merra2" else 1,
                chunksizes=chunks,
                fill_value=1e15,
            )

        if name == "merra2":
            # MERRA-2 states a range, clears the low bits, and describes many variables.
            v.valid_range = np.array([-1e15, 1e15], "f4")
            data = (data.view("u4") & np.uint32(0xFFFFFC00)).view("f4")
            for number in range(14):
                other = file.createVariable(
                    f"other{number}", "f4", dims, zlib=True, chunksizes=chunks
                )
                other.setncatts({f"a{i}": "x" for i in range(12)})
        elif name in ("era5", "cds", "cds_month"):
            # ERA5 comes from GRIB, so its values lie on a grid.
            data = (np.round(data * 512) / 512).astype("f4")
        v[:] = data


def main(out: str, scale: str = "1", *names: str) -> None:
    for name in names or SERIES:
        # A series gets its name only when it is whole.
        partial = Path(out, f".{name}")
        partial.mkdir(parents=True, exist_ok=True)
        files = max(2, round(SERIES[name].files * float(scale)))
        with multiprocessing.Pool() as pool:
            pool.starmap(write, [(partial, name, index) for index in range(files)], 1)
        partial.rename(Path(out, name))


if __name__ == "__main__":
    main(*sys.argv[1:])
