"""Synthetic files on geographic grids, for the tests of samples."""

import netCDF4
import numpy as np

UNITS = {"lat": "degrees_north", "lon": "degrees_east", "lev": "hPa"}
HOURS = "hours since 2000-01-01"


def write(path, coordinates, variables, attributes=None, **storage):
    """`variables` maps each name to its dimensions, as one string, and its values."""
    with netCDF4.Dataset(path, "w") as file:
        for name, values in coordinates.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
            if name in UNITS or name == "time":
                file[name].units = UNITS.get(name, HOURS)
        for name, (dimensions, values) in variables.items():
            chunks = storage.get("chunks")
            options = {}
            if chunks and len(dimensions.split()) > 1:
                sizes = [min(chunks.get(d, 1), len(coordinates[d])) for d in dimensions.split()]
                options = {"chunksizes": sizes, "zlib": True}
            file.createVariable(name, "f4", dimensions.split(), **options)[...] = values
        for name, own in (attributes or {}).items():
            file[name].setncatts(own)
    return path


def cell_centres(start, end, count):
    return start + (np.arange(count) + 0.5) * (end - start) / count


def random_field(random, *shape):
    """Small whole numbers, which every output type holds exactly, with some missing."""
    values = random.integers(0, 250, shape).astype("f4")
    values[random.random(shape) < 0.05] = np.nan
    return values


def hours_of(times):
    return (times - np.datetime64("2000-01-01")) // np.timedelta64(1, "h")
