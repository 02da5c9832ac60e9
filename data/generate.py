"""Write the synthetic sample series beside this file: python data/generate.py.

Nothing here is an observation or model output. It is an idealised cyclone that drifts past an
island, in the layouts of two real archives. Needs numpy and netCDF4.
"""

import datetime
from pathlib import Path

import netCDF4
import numpy as np
from numpy.typing import NDArray

Field = NDArray[np.floating]

HERE = Path(__file__).parent
START = datetime.datetime(2020, 8, 1)
COMMENT = "Synthetic data, written by ncfeed's data/generate.py"
LEVELS = np.array([1000.0, 925, 850, 700, 500, 250])
MERRA_FILL = np.float32(1e15)


def cyclone(hours: Field, lat: Field, lon: Field) -> tuple[Field, Field, Field]:
    """The offsets east and north from the eye, in radii of the fastest wind, and the strength."""
    hours = hours[:, None, None]
    east = (lon[None, None, :] - (-56 - 0.2 * hours)) / 2.2
    north = (lat[None, :, None] - (16 + 0.0012 * hours**2)) / 2.0
    return east + 0 * north, north + 0 * east, 0.5 + 0.5 * np.sin(np.pi * hours / 110)


def storm_fields(hours: Field, lat: Field, lon: Field) -> dict[str, Field]:
    """T, U and V on pressure levels, shaped (time, lev, lat, lon)."""
    east, north, strength = (field[:, None] for field in cyclone(hours, lat, lon))
    pressure = LEVELS[None, :, None, None] / 1000
    spin = 2 * 55 * strength * (1.4 * pressure - 0.4) / (1 + east**2 + north**2)
    warm_core = 9 * strength * np.sin(np.pi * pressure * 0.9) * np.exp(-(east**2 + north**2) / 2)
    climate = (304 - 0.3 * (lat[:, None] - 12)) * pressure**0.19
    return {"T": climate + warm_core, "U": -north * spin - 5, "V": east * spin + 1}


def write_storm(day: int, steps: int) -> None:
    """One daily file as MERRA-2's tavg3_3d_asm_Np has them: its own epoch, fills below ground."""
    lat, lon = np.arange(37) * 0.5 + 12, np.arange(48) * 0.625 - 80
    date = START + datetime.timedelta(days=day)
    height = 1500 * np.exp(-((lat[:, None] - 19) ** 2 + (lon + 71) ** 2 / 3) / 1.5)
    below_ground = LEVELS[:, None, None] > 1013 * np.exp(-height / 8400)
    names = {"T": ("air_temperature", "K"), "U": ("eastward_wind", "m s-1")}
    names["V"] = ("northward_wind", "m s-1")

    with netCDF4.Dataset(HERE / f"storm/synthetic_storm.{date:%Y%m%d}.nc4", "w") as file:
        file.comment = COMMENT
        axes = [("lon", lon, "degrees_east"), ("lat", lat, "degrees_north"), ("lev", LEVELS, "hPa")]
        for name, values, units in axes:
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
            file[name].units = units
        file.createDimension("time", None)
        file.createVariable("time", "i4", "time")[:] = np.arange(steps) * 180
        file["time"].units = f"minutes since {date:%Y-%m-%d} 01:30:00"

        hours = 24 * day + 1.5 + 3.0 * np.arange(steps)
        for name, field in storm_fields(hours, lat, lon).items():
            variable = file.createVariable(
                name,
                "f4",
                ("time", "lev", "lat", "lon"),
                zlib=True,
                complevel=2,
                chunksizes=(1, 1, 19, 48),
                fill_value=MERRA_FILL,
            )
            variable.long_name, variable.units = names[name]
            variable.missing_value = MERRA_FILL
            variable.valid_range = np.array([-MERRA_FILL, MERRA_FILL])
            # MERRA-2 clears the low bits of each value so that it compresses.
            shaved = (field.astype("f4").view("u4") & np.uint32(0xFFFFF000)).view("f4")
            variable[:] = np.where(below_ground, MERRA_FILL, shaved)


def write_packed(day: int) -> None:
    """One daily file as the old ERA5 downloads were: classic, int16, packed file by file."""
    lat, lon = 30 - np.arange(37) * 0.5, np.arange(60) * 0.5 - 80
    hours = 24.0 * day + np.arange(24)
    east, north, strength = cyclone(hours, lat, lon)
    pressure = 101_300 - 7000 * strength / np.sqrt(1 + east**2 + north**2)
    path = HERE / f"packed/synthetic_msl.{START + datetime.timedelta(days=day):%Y%m%d}.nc"

    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.comment = COMMENT
        for name, values, units in [
            ("longitude", lon, "degrees_east"),
            ("latitude", lat, "degrees_north"),
        ]:
            file.createDimension(name, len(values))
            file.createVariable(name, "f4", name)[:] = values
            file[name].units = units
        file.createDimension("time", None)
        since_1900 = (START - datetime.datetime(1900, 1, 1)).days * 24
        file.createVariable("time", "i4", "time")[:] = since_1900 + hours
        file["time"].setncatts(
            {"units": "hours since 1900-01-01 00:00:00.0", "calendar": "gregorian"}
        )

        msl = file.createVariable("msl", "i2", ("time", "latitude", "longitude"), fill_value=-32767)
        msl.scale_factor = np.ptp(pressure) / 65532
        msl.add_offset = (pressure.max() + pressure.min()) / 2
        msl.setncatts({"long_name": "Mean sea level pressure", "units": "Pa"})
        msl[:] = pressure


def main() -> None:
    for folder in ("storm", "packed"):
        (HERE / folder).mkdir(exist_ok=True)
    for day, steps in enumerate([8, 8, 8, 5]):
        write_storm(day, steps)
    for day in range(3):
        write_packed(day)


if __name__ == "__main__":
    main()
