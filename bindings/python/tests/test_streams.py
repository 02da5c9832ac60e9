"""On a GPU: slow kernels whose tensors have been dropped, and graph capture."""

import gc

import pytest
import torch
from numpy.testing import assert_array_equal
from support import need_cuda_build_of, numbered, write_series

import ncfeed
from ncfeed.torch import Loader

SHAPE = (256, 256)
# About 0.3 s, in which a load that was not held back would end hundreds of times.
CYCLES = 500_000_000


@pytest.fixture
def buffer(gpu, tmp_path):
    series = ncfeed.open(write_series(tmp_path, 2, 1, shape=SHAPE))
    with ncfeed.GpuBuffer(series, slots=1, device=gpu) as buffer:
        buffer.load_file(0, 0).handle()
        yield buffer


def copy_slowly(tensor, stream):
    with torch.cuda.stream(stream):
        out = torch.zeros_like(tensor)
        torch.cuda._sleep(CYCLES)
        return out.copy_(tensor)


def on_its_stream(handle, side):
    with torch.cuda.stream(side):
        return copy_slowly(torch.from_dlpack(handle), side)


def on_the_default_stream(handle, side):
    return copy_slowly(torch.from_dlpack(handle), torch.cuda.default_stream())


def on_a_recorded_stream(handle, side):
    tensor = torch.from_dlpack(handle)
    handle.record_stream(side)
    return copy_slowly(tensor, side)


def on_the_per_thread_stream(handle, side):
    return copy_slowly(torch.from_dlpack(handle.__dlpack__(stream=2)), torch.cuda.ExternalStream(2))


def without_a_stream(handle, side):
    return copy_slowly(torch.from_dlpack(handle.__dlpack__(stream=-1)), side)


def through_the_array_interface(handle, side):
    return copy_slowly(torch.as_tensor(handle, device="cuda"), side)


def on_a_cupy_stream_that_is_dropped_first(handle, side):
    need_cuda_build_of("cupy")
    import cupy

    out = torch.zeros(handle["v"].shape, device="cuda")
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        array = cupy.from_dlpack(handle)
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(CYCLES)
        cupy.copyto(cupy.asarray(out), array)
    del stream
    gc.collect()
    return out


def overwritten(buffer, launch):
    """Whether what `launch` copied slowly was of the next load."""
    side = torch.cuda.Stream()
    launch(buffer.handle(0), side)  # Loading a kernel would wait for the device.
    torch.cuda.synchronize()
    out = launch(buffer.handle(0), side)
    assert_array_equal(buffer.load_file(1, 0).handle(30)["v"].to_numpy(), [numbered(1, SHAPE)])
    torch.cuda.synchronize()
    return (out.cpu().numpy() != numbered(0, SHAPE)).any()


@pytest.mark.parametrize(
    "launch",
    [
        on_its_stream,
        on_the_default_stream,
        on_a_recorded_stream,
        on_the_per_thread_stream,
        without_a_stream,
        through_the_array_interface,
        on_a_cupy_stream_that_is_dropped_first,
    ],
)
def test_a_slow_kernel_never_sees_its_dropped_tensor_overwritten(buffer, launch):
    assert not overwritten(buffer, launch)


def test_a_stream_that_nobody_names_is_not_covered(buffer):
    """Which shows that the test above can fail."""
    assert overwritten(buffer, lambda handle, side: copy_slowly(torch.from_dlpack(handle), side))


def test_dropping_a_tensor_does_not_wait_for_its_kernel(buffer):
    side = torch.cuda.Stream()
    on_its_stream(buffer.handle(0), side)
    buffer.load_file(1, 0)
    assert buffer.try_handle(0) is None and not side.query()


def test_a_slow_jax_computation_never_sees_its_dropped_array_overwritten(buffer):
    need_cuda_build_of("jax")
    import jax

    @jax.jit
    def slowly(array, weights):
        for _ in range(24):
            weights = jax.numpy.tanh(weights @ weights)
        return array + weights[0, 0]

    weights = jax.numpy.zeros((8192, 8192))
    slowly(jax.dlpack.from_dlpack(buffer.handle(0)), weights).block_until_ready()
    out = slowly(jax.dlpack.from_dlpack(buffer.handle(0)), weights)
    buffer.load_file(1, 0).handle(30)
    assert_array_equal(out, [numbered(0, SHAPE)])


def test_loading_goes_on_through_graph_capture(gpu, tmp_path):
    series = ncfeed.open(write_series(tmp_path, 8, 8, shape=SHAPE, zlib=True))
    loader = Loader(series, batch_size=4, shuffle=True, inflate="gpu")
    buffer = ncfeed.GpuBuffer(series, device=gpu, inflate="gpu")
    batches = iter(loader)
    first = next(batches)
    graph, given = torch.cuda.CUDAGraph(), first.data.clone()

    with torch.cuda.graph(graph):
        out = given * 2
        for file in range(8):
            handle = buffer.load_file(file, file % 3).handle()
            assert_array_equal(handle["v"].to_numpy()[7], numbered(8 * file + 7, SHAPE))
        with series.frames(device=gpu) as frames:
            assert sum(1 for _ in frames) == 64
        with pytest.raises(RuntimeError, match="take it outside"):
            next(batches)
        with pytest.raises(ValueError, match="being captured"):
            torch.from_dlpack(handle)

    seen = []
    for batch in [first, *batches]:
        given.copy_(batch.data)
        graph.replay()
        seen += batch.steps[:, 0].tolist()
        assert_array_equal(out[:, 0, 0].cpu(), [2 * numbered(step, SHAPE) for step in seen[-4:]])
    assert sorted(seen) == list(range(64))


def test_a_tensor_that_is_dropped_during_capture_is_released_after_it(buffer):
    side, graph, given = torch.cuda.Stream(), torch.cuda.CUDAGraph(), torch.ones(4, device="cuda")
    with torch.cuda.stream(side):
        tensor = torch.from_dlpack(buffer.handle(0))
    with torch.cuda.graph(graph, stream=side):
        out = given + 1
        del tensor
        buffer.load_file(1, 0)
        assert buffer.try_handle(0) is None
    graph.replay()
    assert out.tolist() == [2] * 4 and buffer.handle(0).steps == (1,)
