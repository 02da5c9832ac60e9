"""Statistics and transforms, against NumPy."""

import datetime
import pickle

import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from support import expected

import ncfeed
from ncfeed import Channel
from ncfeed.torch import Loader

# All axes of `[step, channel, lat, lon]` but the channel.
AXES = (0, 2, 3)


def stacked(*names):
    return np.concatenate([expected("storm", name) for name in names], axis=1).astype("f8")


def normalised(values, stats, entries=slice(None)):
    divisors = np.where(stats.std == 0, 1, stats.std)
    return (values - stats.mean[entries, None, None]) / divisors[entries, None, None]


@pytest.fixture(scope="module")
def stats(storm):
    return storm.statistics(["T", "U"], tendency="6h", device="host")


def test_statistics_are_numpys_and_have_the_hosts_bits(storm, stats, device):
    values = stacked("T", "U")
    found = storm.statistics(["T", "U"], tendency="6h", device=device)
    assert_allclose(found.mean, np.nanmean(values, AXES), rtol=1e-11)
    assert_allclose(found.std, np.nanstd(values, AXES), rtol=1e-11)
    assert_allclose(found.tendency_std, np.nanstd(values[2:] - values[:-2], AXES), rtol=1e-11)
    assert_array_equal(found.min, np.nanmin(values, AXES))
    assert_array_equal(found.max, np.nanmax(values, AXES))
    assert_array_equal(found.missing, np.isnan(values).sum(AXES))
    assert found == stats and (found.step_count, found.tendency) == (len(values), "6h")
    assert found.channels == next(storm.batches(["T", "U"], device=device)).channels


def test_weights_times_and_regions(storm, device):
    options = {"times": "2020-08-02", "select": {"lat": slice(3, 30)}, "device": device}
    found = storm.statistics("T", weights="area", **options)
    values = np.ma.masked_invalid(stacked("T")[8:16, :, 3:30])
    cosines = np.cos(np.radians(storm.coordinates["lat"][3:30]))
    weights = np.broadcast_to(cosines[:, None], values.shape)
    mean = np.ma.average(values, AXES, weights)
    variance = np.ma.average((values - mean[:, None, None]) ** 2, AXES, weights)
    assert_allclose([found.mean, found.std], [mean, np.sqrt(variance)], rtol=1e-11)
    assert (found.weights, found.tendency, found.tendency_std) == ("area", None, None)


def test_a_tendency_is_steps_or_any_kind_of_duration(storm, stats):
    def tendency_std(offset):
        return storm.statistics(["T", "U"], tendency=offset, device="host").tendency_std

    for offset in [2, np.int64(2), datetime.timedelta(hours=6), np.timedelta64(360, "m")]:
        assert_array_equal(tendency_std(offset), stats.tendency_std)
    for offset, error in [("1M", ValueError), (0, ValueError), (1.5, TypeError), (True, TypeError)]:
        with pytest.raises(error):
            tendency_std(offset)


def test_pickled_shards_merge_into_the_whole(storm, stats, device):
    options = {"tendency": "6h", "device": device}
    parts = [storm.statistics(["T", "U"], shard=(rank, 5), **options) for rank in range(5)]
    first, *others = pickle.loads(pickle.dumps(parts))
    merged = first.merge(*others)
    for name in ["mean", "std", "min", "max", "missing", "tendency_std", "step_count"]:
        assert_allclose(getattr(merged, name), getattr(stats, name), rtol=1e-12)
    with pytest.raises(ValueError, match=r"their channels, \(T, U\) and \(T\)"):
        stats.merge(storm.statistics("T", **options))


def test_xarray_opens_the_file_and_may_write_it_again(stats, tmp_path):
    stats.save(tmp_path / "a.nc")
    assert ncfeed.Statistics.load(tmp_path / "a.nc") == stats
    with xarray.open_dataset(tmp_path / "a.nc") as dataset:
        assert dataset.attrs["ncfeed_statistics_version"] == 1
        assert dataset["channel"].values.tolist() == stats.labels
        assert dataset["std"].sel(channel="U lev=500") == stats.std[stats.labels.index("U lev=500")]
        dataset.to_netcdf(tmp_path / "b.nc")
    assert ncfeed.Statistics.load(tmp_path / "b.nc") == stats
    with pytest.raises(FileNotFoundError):
        ncfeed.Statistics.load(tmp_path / "absent.nc")


def test_a_channel_takes_its_own_levels_from_statistics(storm, stats, device):
    channel = Channel("U", pick={"lev": [4, 1]}, normalise=stats)
    frame = next(storm.frames(channel, output="f64", device=device))
    assert_array_equal(frame["U"].to_numpy(), normalised(stacked("U")[0, [4, 1]], stats, [10, 7]))
    with pytest.raises(ValueError, match="V cannot be normalised.*they have: T, U"):
        storm.frames("V", normalise=stats, device=device)


def test_the_keyword_spares_channels_with_their_own_normalisation(storm, stats, device):
    channels = ["T", Channel("U", normalise=(1, 2))]
    options = {"normalise": stats, "output": "f64", "device": device}
    wanted = np.concatenate([normalised(stacked("T"), stats, slice(6)), (stacked("U") - 1) / 2], 1)
    assert_array_equal(next(storm.batches(channels, 2, **options)).to_numpy()[:, 0], wanted[:2])
    assert "units" not in next(storm.frames(channels, **options))["T"].to_xarray().attrs

    loader = pickle.loads(pickle.dumps(Loader(storm, channels, 2, **options)))
    assert_array_equal(next(iter(loader)).data[:, 0].cpu(), wanted[:2])
    loader = Loader(storm, Channel("T", normalise=stats), 2, output="f64", device=device)
    assert_array_equal(
        next(iter(pickle.loads(pickle.dumps(loader)))).data[:, 0].cpu(), wanted[:2, :6]
    )


def test_statistics_see_a_clamp_and_log1p(storm, device):
    channel = Channel("U", clamp=(0, None), log1p=True)
    values = np.log1p(np.clip(stacked("U"), 0, None))
    found = storm.statistics(channel, device=device)
    assert_allclose(found.std, np.nanstd(values, AXES), rtol=1e-11)
    frame = next(storm.frames(channel, normalise=found, device=device))
    assert_allclose(frame["U"].to_numpy(), normalised(values[0], found), rtol=1e-6)
    with pytest.raises(ValueError, match="raw"):
        storm.frames(channel, output="raw", device=device)
    with pytest.raises(ValueError, match="clamp: expected 2 values"):
        storm.frames(Channel("U", clamp=(0,)), device=device)
