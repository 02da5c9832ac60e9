"""Samples equal NumPy's indexing, under random stacks, crops, shards, budgets and resumes."""

import os
import re
from typing import NamedTuple

import numpy as np
import pytest
from archives import cell_centres, random_field, write

import ncfeed
import ncfeed.torch

ROWS, COLUMNS, REFINEMENT = 12, 18, 3
# 6-hourly, with one day missing.
HOURS = np.array([hour for hour in range(0, 9 * 24, 6) if not 96 <= hour < 120])
DAYS = np.arange(0, 9 * 24, 24)


class Variable(NamedTuple):
    hours: np.ndarray | None
    """None if it is static."""
    values: np.ndarray
    """`[time, plane, row, column]`, with a length of 1 along what is repeated."""
    scale: int = 1


def write_archive(folder, random):
    grid = {"lat": cell_centres(90, -90, ROWS), "lon": cell_centres(0, 360, COLUMNS)}
    fine_grid = {
        "lat": cell_centres(90, -90, ROWS * REFINEMENT),
        "lon": cell_centres(0, 360, COLUMNS * REFINEMENT),
    }
    t = random_field(random, len(HOURS), 2, ROWS, COLUMNS)
    p = random_field(random, len(HOURS), 1, ROWS, COLUMNS)
    co2 = random_field(random, len(HOURS), 1, 1, 1)
    mask = random_field(random, 1, 1, ROWS, COLUMNS)
    fine = random_field(random, len(HOURS), 1, ROWS * REFINEMENT, COLUMNS * REFINEMENT)
    sst = random_field(random, len(DAYS), 1, ROWS, COLUMNS)

    def chunks():
        sizes = {name: int(random.integers(1, 20)) for name in ["lev", "lat", "lon"]}
        return None if random.random() < 0.2 else sizes | {"time": int(random.choice([1, 1, 3]))}

    for name in ["coarse", "fine", "daily"]:
        (folder / name).mkdir()
    storage = chunks()
    for number, steps in enumerate(np.array_split(np.arange(len(HOURS)), random.integers(1, 5))):
        variables = {
            "t": ("time lev lat lon", t[steps]),
            "p": ("time lat lon", p[steps, 0]),
            "co2": ("time", co2[steps, 0, 0, 0]),
            "mask": ("lat lon", mask[0, 0]),
        }
        coordinates = {"time": HOURS[steps], "lev": [850, 500], **grid}
        write(folder / f"coarse/{number}.nc", coordinates, variables, chunks=storage)
    fine_variables = {"tas": ("time lat lon", fine[:, 0])}
    write(folder / "fine/a.nc", {"time": HOURS, **fine_grid}, fine_variables, chunks=chunks())
    daily_variables = {"sst": ("time lat lon", sst[:, 0])}
    write(folder / "daily/a.nc", {"time": DAYS, **grid}, daily_variables, chunks=chunks())

    parts = {name: ncfeed.open(folder / name) for name in ["coarse", "fine", "daily"]}
    return ncfeed.join(parts, "separate"), {
        "t": Variable(HOURS, t),
        "p": Variable(HOURS, p),
        "co2": Variable(HOURS, co2),
        "mask": Variable(None, mask),
        "coarse/lon": Variable(None, grid["lon"].reshape(1, 1, 1, -1)),
        "tas": Variable(HOURS, fine, REFINEMENT),
        "sst": Variable(DAYS, sst),
    }


def random_stack(random, is_first):
    kind = "coarse" if is_first else random.choice(["coarse", "fine", "daily"])
    if kind == "coarse":
        others = random.permutation(["p", "co2", "mask", "coarse/lon"])[: random.integers(0, 4)]
        names = ["t", *map(str, others)]
    else:
        names = ["tas" if kind == "fine" else "sst"]
    offsets = [int(offset) for offset in random.integers(-2, 3, random.integers(1, 4))]
    return ncfeed.Stack(
        names,
        [f"{6 * offset}h" if random.random() < 0.6 else offset for offset in offsets],
        normalise=(8, 2) if random.random() < 0.3 else None,
        sentinel=-7 if random.random() < 0.5 else None,
        output=random.choice(["f32", "f64", "f16", "bf16"]),
        hold=kind == "daily",
    )


def step_of(variable, stack, anchor, offset):
    """None where the variable has no such step."""
    if isinstance(offset, int):
        if not 0 <= anchor + offset < len(HOURS):
            return None
        hour = HOURS[anchor + offset]
    else:
        hour = HOURS[anchor] + int(offset[:-1])
    hours = HOURS if variable.hours is None else variable.hours
    found = np.flatnonzero(hours == (hour // 24 * 24 if stack.hold else hour))
    return found[0] if len(found) else None


def expected_array(variables, stack, anchor, crop, origin):
    frames = []
    for offset in stack.window:
        planes = []
        for channel in stack.channels:
            variable = variables[channel.name]
            step = 0 if variable.hours is None else step_of(variable, stack, anchor, offset)
            values = variable.values[step]
            shape = (len(values), ROWS * variable.scale, COLUMNS * variable.scale)
            values = np.broadcast_to(values, shape)
            for axis, name in [(1, "lat"), (2, "lon")]:
                if name in crop:
                    points = origin[name] * variable.scale + np.arange(crop[name] * variable.scale)
                    values = values.take(points, axis, mode="wrap" if name == "lon" else "raise")
            planes.append(values)
        frames.append(np.concatenate(planes))
    array = np.stack(frames)
    array = (array - 8) / 2 if stack.normalise else array
    return array if stack.sentinel is None else np.where(np.isnan(array), stack.sentinel, array)


def least_budget(series, stacks, options):
    budget = 1
    while True:
        try:
            series.batches(stacks, 4, **options, memory=budget, shard=(0, 1)).close()
            return budget
        except ValueError as error:
            budget = max(budget + 1, int(re.search(r"needs (\d+)", str(error))[1]))


def to_numpy(batch):
    return (
        batch.to_numpy() if isinstance(batch, ncfeed.Batch) else batch.data.double().cpu().numpy()
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("NCFEED_CASES", "30"))))
def test_samples_equal_numpys_indexing(tmp_path, device, seed):
    random = np.random.default_rng(seed)
    series, variables = write_archive(tmp_path, random)
    stacks = {name: random_stack(random, name == "a") for name in "abcd"[: random.integers(1, 5)]}
    sizes = {"lat": int(random.integers(1, ROWS + 1)), "lon": int(random.integers(1, COLUMNS + 1))}
    crop = {name: size for name, size in sizes.items() if random.random() < 0.6}
    repeats = int(random.integers(1, 4)) if crop else 1
    options = {
        "device": device,
        "shuffle": [False, True, "exact", "blocks"][random.integers(4)],
        "seed": seed,
        "crop": crop,
        "crops_per_frame": repeats,
        "threads": 2,
    }
    if random.random() < 0.7:
        options["memory"] = int(least_budget(series, stacks, options) * random.uniform(1.05, 2))
    size = int(random.integers(1, 5))
    uses_loader = random.random() < 0.5

    def is_complete(anchor):
        return all(
            step_of(variables[channel.name], stack, anchor, offset) is not None
            for stack in stacks.values()
            for channel in stack.channels
            for offset in stack.window
        )

    anchors = list(filter(is_complete, range(len(HOURS))))
    first_offset = stacks["a"].window[0]
    anchor_of = {step_of(variables["t"], stacks["a"], a, first_offset): a for a in anchors}

    def check(sample):
        """The anchor and the origin of each sample of a batch."""
        arrays = {name: to_numpy(batch) for name, batch in sample.items()}
        for index, steps in enumerate(sample["a"].steps.tolist()):
            anchor = anchor_of[steps[0]]
            origin = {name: int(sample["a"].origins[name][index]) for name in crop}
            for name, stack in stacks.items():
                variable = variables[stack.channels[0].name]
                own_steps = [step_of(variable, stack, anchor, offset) for offset in stack.window]
                assert sample[name].steps[index].tolist() == own_steps
                own_origin = {key: int(sample[name].origins[key][index]) for key in crop}
                assert own_origin == {key: origin[key] * variable.scale for key in crop}
                expected = expected_array(variables, stack, anchor, crop, origin)
                np.testing.assert_array_equal(arrays[name][index], expected)
            yield anchor, *origin.values()

    def play(world_size, position, batch_count):
        given = []
        for rank in range(world_size):
            make = ncfeed.torch.Loader if uses_loader else ncfeed.Series.batches
            with make(series, stacks, size, **options, shard=(rank, world_size)) as source:
                if position is None:
                    source.set_epoch(2)
                elif uses_loader:
                    source.load_state_dict({"position": position})
                else:
                    source.resume(position)
                for _, sample in zip(range(batch_count), source, strict=False):
                    given += check(sample)
                saved = source.state_dict()["position"] if uses_loader else source.position()
        return given, saved

    whole, _ = play(1, None, 1000)
    assert sorted(sample[0] for sample in whole) == sorted(anchors * repeats)
    given, position = [], None
    for world_size in random.integers(1, 4, 2).tolist():
        # An epoch that equal shards have ended stays without the samples that they left out.
        if (len(whole) - len(given)) // world_size > size:
            more, position = play(world_size, position, 1)
            given += more
    assert sorted(given + play(1, position, 1000)[0]) == sorted(whole)
