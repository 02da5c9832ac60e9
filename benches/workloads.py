"""Write the benchmark's series: python benches/workloads.py OUT [SCALE [NAME...]] [--values V].

A series has the layout of a real archive. netCDF4-python, h5py or zarr-python writes it,
independently of ncfeed, and its variable is always `v`. A Zarr series is one store.

Without --values, the fields are smooth synthetic temperatures with a power-law spectrum. With no
NAME either, seven series are written, which take 11 GB at scale 1.

--values is a kind of benches/synthetic_values.py, or a .npy of benches/real_values.py. That field
is repeated to fill each file, and the series' folder is NAME.KIND or NAME.STEM.
"""

import argparse
import ctypes
import importlib
import math
import multiprocessing
import warnings
from pathlib import Path
from typing import Any, Final, Literal, NamedTuple

import netCDF4
import numpy as np
from numpy.typing import NDArray
from synthetic_values import KINDS


class Layout(NamedTuple):
    files: int
    steps: int
    frame: tuple[int, ...]
    chunks: tuple[int, ...] | None = None
    deflate_level: Literal[1, 2, 4] = 1
    shuffle: bool = True
    # "blosc" is Blosc's LZ4, and "blosc-zstd" is in shards of one file's steps.
    codec: Literal["zlib", "zstd", "blosc", "blosc-zstd"] = "zlib"


SERIES = {
    "merra2": Layout(64, 1, (72, 361, 576), (1, 1, 91, 144), deflate_level=2),
    "cmip6": Layout(16, 730, (192, 288), (1, 192, 288)),
    "era5": Layout(32, 24, (721, 1440), (1, 721, 1440)),
    "cds": Layout(32, 24, (721, 1440), (12, 361, 720)),
    "cds_month": Layout(2, 124, (721, 1440), (124, 121, 240)),
    "raw": Layout(32, 24, (721, 1440)),
    "packed": Layout(32, 24, (721, 1440)),
}
# These are written only when they are named.
EXTRA_SERIES = {
    "ncar-levels": Layout(16, 2, (37, 721, 1440), (1, 37, 721, 1440)),
    "ncar-surface": Layout(4, 248, (721, 1440), (27, 139, 277)),
    "cmip6-unshuffled": Layout(16, 730, (192, 288), (1, 192, 288), deflate_level=4, shuffle=False),
    "coarse": Layout(16, 8760, (32, 64), (1, 32, 64)),
    "plain-hdf5": Layout(4, 3, (73, 721, 1440)),
    "zstd": Layout(32, 24, (721, 1440), (1, 721, 1440), codec="zstd"),
    "zstd-small": Layout(16, 730, (128, 256), (1, 128, 256), codec="zstd"),
}
# A store of LZ4 or of no codec is Zarr 2, and one of zstd is Zarr 3. A "file" is a run of steps.
ZARR_SERIES = {
    "zarr-surface": Layout(32, 24, (721, 1440), (1, 721, 1440), codec="blosc"),
    "zarr-13-levels": Layout(32, 2, (13, 721, 1440), (1, 13, 721, 1440), codec="blosc"),
    "zarr-37-levels": Layout(32, 1, (37, 721, 1440), (1, 37, 721, 1440), codec="blosc"),
    "zarr-raw": Layout(32, 24, (721, 1440), (1, 721, 1440)),
    "zarr-zstd": Layout(32, 24, (721, 1440), (1, 721, 1440), shuffle=False, codec="zstd"),
    "zarr-zstd-small": Layout(8, 730, (128, 256), (1, 128, 256), shuffle=False, codec="zstd"),
    "zarr-zstd-levels": Layout(
        32, 2, (13, 721, 1440), (1, 13, 721, 1440), shuffle=False, codec="zstd"
    ),
    "zarr-sharded": Layout(32, 24, (721, 1440), (24, 103, 120), codec="blosc-zstd"),
}
LAYOUTS = SERIES | EXTRA_SERIES | ZARR_SERIES
ZSTD_LEVEL: Final = 3
# How far back a compressor finds a match.
WINDOW_BYTES = {"zlib": 32 << 10, "blosc": 64 << 10, "zstd": 2 << 20, "blosc-zstd": 2 << 20}
# Each file starts this many values further into a repeated field, so that the files differ.
FILE_SHIFT = 7919
TIME_UNITS = "hours since 2020-01-01 00:00:00"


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


def temperatures(name: str, index: int) -> NDArray[np.float32]:
    """A file's values, with the precision of the archive that the layout is named for."""
    layout = LAYOUTS[name]
    count = layout.steps * int(np.prod(layout.frame[:-2]))
    data = planes(index, count, *layout.frame[-2:]).reshape(layout.steps, *layout.frame)
    if name == "merra2":
        # MERRA-2 clears the low bits.
        return np.asarray((data.view("u4") & np.uint32(0xFFFFFC00)).view("f4"), "f4")
    if name in ("era5", "cds", "cds_month"):
        # ERA5 comes from GRIB, so its values lie on a grid.
        return np.asarray(np.round(data * 512) / 512, "f4")
    return data


def min_values(layout: Layout) -> int:
    """The compressor would see a field of fewer values repeat."""
    if layout.chunks is None:
        return 1
    values_in_window = WINDOW_BYTES[layout.codec] // (1 if layout.shuffle else 4)
    return min(values_in_window + 1, math.prod(layout.frame))


def write_hdf5(path: Path, data: NDArray[np.float32]) -> None:
    """One contiguous dataset, with no dimensions and no times."""
    import h5py  # type: ignore[import-untyped]

    with h5py.File(path, "w") as file:
        file["v"] = data


def dimensions(layout: Layout) -> tuple[str, ...]:
    return ("time", "lev", "lat", "lon") if len(layout.frame) == 3 else ("time", "lat", "lon")


def create_store(folder: Path, name: str, files: int) -> None:
    """A store with its coordinates, and no chunks of `v` yet."""
    zarr = importlib.import_module("zarr")
    layout = LAYOUTS[name]
    shape = (files * layout.steps, *layout.frame)
    version = 3 if "zstd" in layout.codec else 2
    group = zarr.create_group(folder, zarr_format=version, overwrite=True)

    def naming(*dims: str) -> dict[str, object]:
        if version == 3:
            return {"dimension_names": dims}
        return {"attributes": {"_ARRAY_DIMENSIONS": list(dims)}}

    for dim, size in zip(dimensions(layout), shape, strict=True):
        group.create_array(dim, data=np.arange(size, dtype="f8"), fill_value=None, **naming(dim))
    group["time"].attrs["units"] = TIME_UNITS
    compressors = {
        "blosc": importlib.import_module("numcodecs").Blosc("lz4", clevel=5, shuffle=1),
        "zstd": "auto",
        "blosc-zstd": zarr.codecs.BloscCodec(cname="zstd", clevel=ZSTD_LEVEL, shuffle="shuffle"),
    }
    group.create_array(
        "v",
        shape=shape,
        chunks=layout.chunks,
        shards=(layout.steps, *layout.frame) if layout.codec == "blosc-zstd" else None,
        dtype="f4",
        fill_value=np.nan,
        compressors=compressors.get(layout.codec),
        **naming(*dimensions(layout)),
    )
    # It warns that Zarr 3 does not specify consolidated metadata yet.
    with warnings.catch_warnings(action="ignore"):
        zarr.consolidate_metadata(folder)


def add_shuffle(variable: Any) -> None:
    """netCDF4-python shuffles only before deflate, so this calls its libnetcdf."""
    library = ctypes.CDLL(importlib.import_module("netCDF4._netCDF4").__file__)
    shuffle, deflate, level = 1, 0, 0
    if library.nc_def_var_deflate(variable._grpid, variable._varid, shuffle, deflate, level):
        raise RuntimeError("libnetcdf refuses to shuffle before zstd")


def write_netcdf(path: Path, name: str, index: int, data: NDArray[np.float32]) -> None:
    layout = LAYOUTS[name]
    dims = dimensions(layout)

    with netCDF4.Dataset(
        path, "w", format="NETCDF3_64BIT_OFFSET" if name == "packed" else "NETCDF4"
    ) as file:
        for dim, size in zip(dims, data.shape, strict=True):
            file.createDimension(dim, size)
            first = index * layout.steps if dim == "time" else 0
            file.createVariable(dim, "f8", dim)[:] = first + np.arange(size)
        file["time"].units = TIME_UNITS

        if name == "packed":
            missing = ~np.isfinite(data)
            present = data[~missing]
            v = file.createVariable("v", "i2", dims, fill_value=-32767)
            v.scale_factor = float(np.ptp(present)) / 65000 or 1.0
            v.add_offset = float(present.max() + present.min()) / 2
            data = np.ma.array(np.where(missing, present[0], data), mask=missing)
        elif layout.chunks is None:
            v = file.createVariable("v", "f4", dims, contiguous=True)
        else:
            v = file.createVariable(
                "v",
                "f4",
                dims,
                compression="zstd" if layout.codec == "zstd" else "zlib",
                complevel=ZSTD_LEVEL if layout.codec == "zstd" else layout.deflate_level,
                shuffle=layout.shuffle,
                chunksizes=layout.chunks,
                fill_value=1e15,
            )
            if layout.codec == "zstd":
                add_shuffle(v)

        if name == "merra2":
            # MERRA-2 states a range, and describes many variables.
            v.valid_range = np.array([-1e15, 1e15], "f4")
            for number in range(14):
                other = file.createVariable(
                    f"other{number}", "f4", dims, zlib=True, chunksizes=layout.chunks
                )
                other.setncatts({f"a{i}": "x" for i in range(12)})
        v[:] = data


def write(folder: Path, name: str, index: int, field: NDArray[np.float32] | None) -> None:
    layout = LAYOUTS[name]
    if field is None:
        data = temperatures(name, index)
    else:
        data = np.resize(np.roll(field, FILE_SHIFT * index), (layout.steps, *layout.frame))
    if name in ZARR_SERIES:
        steps = slice(index * layout.steps, (index + 1) * layout.steps)
        importlib.import_module("zarr").open_array(folder / "v", mode="r+")[steps] = data
    elif name == "plain-hdf5":
        write_hdf5(folder / f"{name}_{index:03}.h5", data)
    else:
        write_netcdf(folder / f"{name}_{index:03}.nc", name, index, data)


def write_series(folder: Path, name: str, scale: float, field: NDArray[np.float32] | None) -> None:
    # A series gets its name only when it is whole.
    partial = folder.with_name(f".{folder.name}")
    partial.mkdir(parents=True, exist_ok=True)
    files = max(2, round(LAYOUTS[name].files * scale))
    with multiprocessing.Pool() as pool:
        # After the fork, because zarr-python starts threads.
        if name in ZARR_SERIES:
            create_store(partial, name, files)
        pool.starmap(write, [(partial, name, index, field) for index in range(files)], 1)
    partial.rename(folder)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("scale", type=float, nargs="?", default=1.0, metavar="SCALE")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(LAYOUTS))
    parser.add_argument("--values", metavar="V", help=f"FILE.npy, {', '.join(KINDS)}")
    args = parser.parse_args()
    for name in args.names:
        if name not in LAYOUTS:
            parser.error(f"{name} is none of {', '.join(LAYOUTS)}")

    if args.values is None:
        field = None
    elif args.values in KINDS:
        field = KINDS[args.values]().astype("f4").ravel()
    elif args.values.endswith(".npy"):
        field = np.load(args.values)
    else:
        parser.error(f"{args.values} is no .npy, and none of {', '.join(KINDS)}")
    for name in args.names:
        if field is not None and field.size < (needed := min_values(LAYOUTS[name])):
            parser.error(
                f"{args.values} has {field.size} values, and {name} needs {needed} "
                "so that its compressor cannot see them repeat"
            )
    suffix = f".{Path(args.values).stem}" if args.values else ""
    for name in args.names or SERIES:
        write_series(args.out / f"{name}{suffix}", name, args.scale, field)


if __name__ == "__main__":
    main()
