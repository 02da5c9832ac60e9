"""A loader that is made before the process group. The launchers and the group are mocked."""

import os
import pickle

import numpy as np
import pytest
import torch

import ncfeed
import ncfeed.torch
from ncfeed.torch import Loader

ALL_STEPS = list(range(29))
ALLOCATION = {"SLURM_JOB_ID": 7, "SLURM_NTASKS": 2, "SLURM_TASKS_PER_NODE": 2}
SBATCH = ALLOCATION | {"SLURM_PROCID": 0, "SLURM_LOCALID": 0, "SLURM_NODEID": 0}
LAUNCHERS = {
    "torchrun": lambda rank: {"WORLD_SIZE": 2, "RANK": rank},
    "srun": lambda rank: SBATCH | {"SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": rank},
    "Open MPI": lambda rank: SBATCH | {"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_RANK": rank},
    "MPICH": lambda rank: {"PMI_SIZE": 2, "PMI_RANK": rank},
    "MVAPICH": lambda rank: {"MV2_COMM_WORLD_SIZE": 2, "MV2_COMM_WORLD_RANK": rank},
    "PALS": lambda rank: {"PALS_LOCAL_SIZE": 2, "PALS_RANKID": rank, "PALS_LOCAL_RANKID": rank},
}


def order(batches):
    return [step for batch in batches for step in batch.steps[:, 0].tolist()]


@pytest.fixture
def loader_of(storm):
    return lambda **options: Loader(storm, "T", 4, **{"device": "cpu"} | options)


@pytest.fixture
def set_variables(monkeypatch):
    def set_all(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return set_all


@pytest.fixture
def join_group(monkeypatch):
    def join(rank, world_size):
        monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.distributed, "get_rank", lambda: rank)
        monkeypatch.setattr(torch.distributed, "get_world_size", lambda: world_size)

    return join


@pytest.fixture
def engine_options(monkeypatch):
    """The options of each `Batches` that a loader starts. All of them run on the host."""
    started = []

    def start_on_host(series, channels, size, options):
        started.append(options)
        return ncfeed.Batches(series, channels, size, options | {"device": "host"})

    monkeypatch.setattr(ncfeed.torch, "Batches", start_on_host)
    return started


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_rank_is_refused_until_it_has_a_group(
    loader_of, set_variables, join_group, launcher, rank
):
    set_variables(LAUNCHERS[launcher](rank))
    loader = loader_of()
    for use in [len, iter, Loader.state_dict]:
        with pytest.raises(RuntimeError, match="every rank would get every sample"):
            use(loader)
    assert order(loader_of(shard=(0, 1))) == ALL_STEPS
    join_group(rank, 2)
    assert (len(loader), order(loader)) == (4, ALL_STEPS[14 * rank :][:14])


@pytest.mark.parametrize("variable", ["PALS_RANKID", "PMIX_RANK", "SLURM_PROCID"])
def test_a_rank_above_zero_needs_no_world_size_to_be_refused(loader_of, set_variables, variable):
    set_variables({variable: 1})
    with pytest.raises(RuntimeError, match=f"{variable}=1"):
        len(loader_of())


@pytest.mark.parametrize(
    ("variables", "warning_count"),
    [
        (SBATCH, 1),
        (ALLOCATION, 1),
        ({"PALS_RANKID": 0, "PALS_LOCAL_SIZE": 1}, 1),
        (SBATCH | {"SLURM_STEP_NUM_TASKS": 1}, 0),
        (SBATCH | {"SLURM_NTASKS": 1}, 0),
        ({"PMI_RANK": 0, "PMI_SIZE": 1}, 0),
        ({"WORLD_SIZE": ""}, 0),
    ],
)
def test_a_lone_process_gets_every_sample_and_is_told_if_it_may_not_be_alone(
    loader_of, set_variables, caplog, variables, warning_count
):
    set_variables(variables)
    loader = loader_of()
    assert order(loader) == order(loader) == ALL_STEPS
    assert sum("gets every sample" in message for message in caplog.messages) == warning_count


def test_a_loader_that_was_used_before_the_group_takes_its_shard(loader_of, join_group):
    loader = loader_of(shuffle=True)
    loader.set_epoch(3)
    old = iter(loader)
    next(old)
    assert len(loader) == 8
    join_group(1, 2)
    with pytest.raises(RuntimeError, match="moved"):
        next(old)
    made_later = loader_of(shuffle=True)
    made_later.set_epoch(3)
    assert (len(loader), order(loader)) == (4, order(made_later))


def test_a_given_shard_goes_on_where_it_was_when_the_group_appears(loader_of, join_group):
    batches = iter(loader_of(shard=(0, 1)))
    first = order([next(batches)])
    join_group(1, 2)
    assert first + order(batches) == ALL_STEPS


def test_a_group_divides_the_rest_of_a_state_of_one_process(loader_of, join_group):
    saver, loader = loader_of(), loader_of()
    next(iter(saver))
    loader.load_state_dict(saver.state_dict())
    join_group(1, 2)
    assert order(loader) == ALL_STEPS[16:28]
    assert order(loader) == ALL_STEPS[14:28]


@pytest.fixture
def restored_before_group(loader_of, join_group):
    """In reverse play, whose positions fit no other world size."""
    saver, loader = loader_of(reverse=True), loader_of(reverse=True)
    next(iter(saver))
    loader.load_state_dict(saver.state_dict())
    join_group(0, 2)
    return loader


def test_a_state_that_does_not_fit_the_group_is_refused_until_an_epoch_is_set(
    restored_before_group,
):
    loader = restored_before_group
    for use in [lambda loader: loader.set_epoch(0), iter, iter, len, Loader.state_dict]:
        with pytest.raises(ValueError, match="world size"):
            use(loader)
    with pytest.raises(ValueError, match="position"):
        loader.load_state_dict({"position": "nonsense"})
    for each in [loader, pickle.loads(pickle.dumps(loader))]:
        with pytest.raises(ValueError, match="world size"):
            iter(each)
        each.set_epoch(0)
        assert order(each) == ALL_STEPS[:14][::-1]


@pytest.mark.parametrize("was_refused", [False, True])
def test_a_state_of_the_group_replaces_one_of_one_process(
    loader_of, restored_before_group, was_refused
):
    saver, loader = loader_of(reverse=True), restored_before_group
    next(iter(saver))
    if was_refused:
        with pytest.raises(ValueError, match="world size"):
            iter(loader)
    loader.load_state_dict(saver.state_dict())
    assert order(loader) == ALL_STEPS[:10][::-1]


def test_the_shard_outlasts_the_group(loader_of, join_group, monkeypatch):
    join_group(1, 2)
    loader = loader_of()
    monkeypatch.undo()
    assert order(loader) == ALL_STEPS[14:28]


def test_an_iterator_follows_set_epoch_until_its_first_batch(loader_of):
    loader, other = loader_of(shuffle=True), loader_of(shuffle=True)
    batches = iter(loader)
    for each in [loader, other]:
        each.sampler.set_epoch(2)
    assert order(batches) == order(other)
    batches = iter(loader)
    next(batches)
    loader.set_epoch(2)
    with pytest.raises(RuntimeError, match="moved"):
        next(batches)


def test_options_are_checked_and_copied_when_the_loader_is_made(storm, loader_of):
    with pytest.raises(KeyError, match="nothing"):
        Loader(storm, "nothing")
    with pytest.raises(TypeError, match="num_workers"):
        loader_of(num_workers=2)
    listed, array = [3, 1], np.array([3, 1])
    loaders = [loader_of(steps=steps) for steps in [listed, array, iter(listed)]]
    listed[0] = array[0] = 9
    assert [order(loader) for loader in loaders] == [[3, 1]] * 3


def test_a_loader_pickles_with_its_epoch_and_closes_before_its_first_use(loader_of):
    loader = loader_of(shuffle=True)
    assert order(pickle.loads(pickle.dumps(loader))) == order(loader)
    assert order(pickle.loads(pickle.dumps(loader))) == order(loader)
    with loader_of() as unused:
        assert "not started" in repr(unused)
    with pytest.raises(ValueError, match="closed"):
        iter(unused)


def test_the_gpu_is_the_one_that_is_current_when_the_group_is_there(
    loader_of, join_group, engine_options, monkeypatch
):
    def device_of(loader):
        len(loader)
        return ncfeed._cache.device_name(engine_options[-1]["device"])

    for name, value in [("is_available", True), ("is_initialized", True), ("current_device", 2)]:
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    lone, rank = loader_of(device="auto"), loader_of(device="auto")
    assert {options["device"] for options in engine_options} == {"host"}
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    assert device_of(lone) == "cuda:2"
    join_group(1, 2)
    assert device_of(rank) == "cuda:1"


SRUN_TASK = {
    "SLURM_STEP_NUM_TASKS": 11,
    "SLURM_STEP_TASKS_PER_NODE": "4(x2),3",
    "SLURM_NODEID": 2,
    "SLURM_LOCALID": 1,
}


@pytest.mark.parametrize(
    ("variables", "share"),
    [
        (SRUN_TASK, (1, 3)),
        (SRUN_TASK | {"SLURM_NODEID": 1}, (1, 4)),
        (SRUN_TASK | {"LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 2}, (0, 2)),
        # These tasks are not the ranks, so there is one rank for each GPU.
        (SRUN_TASK | {"SLURM_STEP_NUM_TASKS": 2}, (1, 8)),
        (SBATCH, (1, 8)),
        ({"OMPI_COMM_WORLD_LOCAL_RANK": 1, "OMPI_COMM_WORLD_LOCAL_SIZE": 5}, (1, 5)),
        ({"MPI_LOCALRANKID": 2, "MPI_LOCALNRANKS": 3}, (2, 3)),
        ({"PALS_LOCAL_RANKID": 3, "PALS_LOCAL_SIZE": 6}, (3, 6)),
    ],
)
def test_the_share_of_the_node_is_chosen_with_the_shard(
    loader_of, set_variables, join_group, engine_options, monkeypatch, variables, share
):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    loader = loader_of()
    set_variables(variables)
    join_group(9, 11)
    len(loader)
    assert engine_options[-1]["share_node"] == share


def test_a_slurm_task_keeps_its_own_cpus(loader_of, set_variables, join_group):
    set_variables(SRUN_TASK | {"SLURM_CPUS_PER_TASK": 2})
    join_group(9, 11)
    assert loader_of().batches.threads == min(2, len(os.sched_getaffinity(0)))
    assert loader_of(threads=3).batches.threads == 3


@pytest.mark.parametrize(
    ("options", "reads"), [({}, 11), ({"reads": 5}, 5), ({"threads": 3}, None)]
)
def test_a_slurm_task_keeps_its_share_of_the_reads(
    loader_of, set_variables, join_group, engine_options, options, reads
):
    set_variables(SRUN_TASK | {"SLURM_CPUS_PER_TASK": 2})
    join_group(9, 11)
    loader_of(**options)
    assert engine_options[-1].get("reads") == reads
