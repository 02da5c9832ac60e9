"""The loader, in one process."""

import itertools
import weakref

import pytest
import torch
from numpy.testing import assert_array_equal
from support import expected, write_series

import ncfeed
from ncfeed.torch import Loader


def order(batches):
    return [step for batch in batches for step in batch.steps[:, 0].tolist()]


@pytest.fixture
def loader_of(storm, device):
    options = {"batch_size": 4, "shuffle": True, "seed": 3, "device": device}
    return lambda **overrides: Loader(storm, "T", **options | overrides)


def test_batches_may_be_kept_and_changed(storm, loader_of):
    loader = loader_of(window=2, memory=4 << 20)
    for _ in range(2):
        batches = list(loader)
        assert len(batches) == len(loader) == 7 and sorted(order(batches)) == list(range(28))
        for data, steps, times in batches:
            assert data.device == loader.device
            assert_array_equal(data.cpu(), expected("storm", "T")[steps])
            assert_array_equal(times, storm.times[steps])
            data.zero_()


def test_batches_lie_in_torchs_own_memory_on_its_current_device(storm, gpu):
    batches = iter(Loader(storm, "T", 4))
    before = torch.cuda.memory_allocated()
    batch = next(batches)
    assert batch.data.device == torch.device("cuda", torch.cuda.current_device())
    assert torch.cuda.memory_allocated() - before >= batch.data.nbytes


@pytest.mark.parametrize("drop_last", [False, True])
def test_epochs_follow_each_other_in_the_engines_order(storm, loader_of, drop_last):
    loader = loader_of(drop_last=drop_last)
    engine = storm.batches("T", 4, shuffle=True, seed=3, drop_last=drop_last)
    orders = []
    for epoch in range(3):
        engine.set_epoch(epoch)
        orders.append(order(engine))
    assert orders[0] != orders[1] and len(orders[0]) == 29 - drop_last

    assert order(itertools.islice(loader, 2)) == orders[0][:8] and loader.epoch == 0
    assert order(loader) == orders[0] and loader.epoch == 1
    assert order(itertools.islice(loader, len(loader))) == orders[1]
    assert order(loader) == orders[2]
    assert len(loader.sampler) == 29
    for _ in range(2):
        loader.sampler.set_epoch(1)
        assert order(loader) == orders[1]


def test_without_a_shuffle_each_pass_is_in_order(loader_of):
    loader = loader_of(shuffle=False)
    assert order(loader) == order(loader) == list(range(29))
    assert order(loader_of(steps=range(3), drop_last=True)) == []


@pytest.mark.parametrize("taken", [0, 3, 8])
def test_a_state_resumes_to_the_same_order(loader_of, taken, tmp_path):
    loader = loader_of()
    loader.set_epoch(5)
    batches = iter(loader)
    order(itertools.islice(batches, taken))
    torch.save(loader.state_dict(), tmp_path / "state")
    rest, following = order(batches), order(loader)

    def resumed():
        other = loader_of()
        other.load_state_dict(torch.load(tmp_path / "state"))
        return other

    other = resumed()
    assert other.epoch == (5 if rest else 6)
    other.set_epoch(5)
    iter(other)
    assert (order(other), order(other)) == (rest, following)
    assert order(resumed()) == (rest or following)
    with pytest.raises(ValueError, match="another shuffle"):
        loader_of(seed=4).load_state_dict(loader.state_dict())


def test_an_iterator_that_was_left_behind_says_so(loader_of):
    loader = loader_of()
    old = iter(loader)
    next(old)
    next(iter(loader))
    with pytest.raises(RuntimeError, match="iterated anew"):
        next(old)

    gone = weakref.ref(loader.batches)
    del loader, old
    assert gone() is None


def test_an_error_loses_no_batch(tmp_path, device):
    series = ncfeed.open(write_series(tmp_path, 2, 3))
    (tmp_path / "01.nc").rename(tmp_path / "away")
    batches = iter(Loader(series, batch_size=2, device=device))
    assert order([next(batches)]) == [0, 1]
    with pytest.raises(FileNotFoundError):
        next(batches)
    (tmp_path / "away").rename(tmp_path / "01.nc")
    assert order(batches) == [2, 3, 4, 5]


def test_ranks_on_one_node_divide_its_cores_and_pinned_memory(loader_of, monkeypatch):
    alone, ranks = loader_of(placement="any").batches, []
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    for rank in range(2):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        ranks.append(loader_of(placement="any", shard=(rank, 2)).batches)
    assert sum(batches.threads for batches in ranks) == max(2, alone.threads)
    assert ranks[0].metrics().pinned_bytes <= 0.6 * alone.metrics().pinned_bytes


def test_a_loader_is_refused_at_once_where_no_group_is_prepared(loader_of, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="init_process_group"):
        loader_of()
    assert len(loader_of(shard=(0, 1))) == 8
