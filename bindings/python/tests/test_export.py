"""DLPack and the CUDA array interface: the same address, and a lease while a tensor lives."""

import importlib
import threading

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from support import expected, need_cuda_build_of, numbered, write, write_series

import ncfeed


def cupy():
    return importlib.import_module("cupy")


def jax_array(array):
    return importlib.import_module("jax.dlpack").from_dlpack(array)


def address_of(array):
    if isinstance(array, torch.Tensor):
        return array.data_ptr()
    if isinstance(array, np.ndarray):
        return array.ctypes.data
    return array.data.ptr if hasattr(array, "data") else array.unsafe_buffer_pointer()


def on_host(array):
    if isinstance(array, torch.Tensor):
        return array.cpu().numpy().copy()
    return array.get() if hasattr(array, "get") else np.array(array)


CONSUMERS = {
    "host-numpy": np.from_dlpack,
    "host-asarray": np.asarray,
    "host-torch": torch.from_dlpack,
    "host-unversioned": lambda array: torch.from_dlpack(array.__dlpack__()),
    "cuda-torch": torch.from_dlpack,
    "cuda-torch-interface": lambda array: torch.as_tensor(array, device="cuda"),
    "cuda-cupy": lambda array: cupy().from_dlpack(array),
    "cuda-cupy-interface": lambda array: cupy().asarray(array),
    "cuda-jax": jax_array,
}


@pytest.fixture(params=CONSUMERS)
def consumer(request):
    """A device, and a way to make a tensor of what is on it."""
    device = request.getfixturevalue("gpu") if request.param.startswith("cuda") else "host"
    need_cuda_build_of(*request.param.split("-"))
    return device, CONSUMERS[request.param]


def test_a_tensor_has_the_right_values_at_the_same_address(storm, consumer):
    device, take = consumer
    for frame in storm.frames(["T", "U"], device=device):
        for name, field in frame.items():
            tensor = take(field)
            assert address_of(tensor) == field.pointer(0)
            assert_array_equal(on_host(tensor), expected("storm", name)[frame.step])


def test_a_tensor_keeps_its_slot_until_it_is_gone(tmp_path, consumer):
    device, take = consumer
    buffer = ncfeed.GpuBuffer(ncfeed.open(write_series(tmp_path, 2, 1)), device=device)
    with buffer.load_file(0, 0).handle() as handle:
        tensors = [take(handle)]
    del handle
    buffer.load_file(1, 0)
    with pytest.raises(ncfeed.LeasedError):
        buffer.handle(0)
    assert_array_equal(on_host(tensors[0]), [numbered(0)])

    elsewhere = threading.Thread(target=tensors.clear)
    elsewhere.start()
    elsewhere.join()
    assert_array_equal(buffer.handle(0, timeout=30)["v"].to_numpy(), [numbered(1)])


def test_tensors_that_are_kept_are_never_overwritten(tmp_path, consumer):
    device, take = consumer
    series, kept = ncfeed.open(write_series(tmp_path, 4, 8, shape=(256, 256))), []
    with series.frames(device=device, memory=4 << 20) as frames:
        with pytest.raises(ncfeed.LeasedError, match="still holds"):
            kept.extend(take(frame) for frame in frames)
    assert 1 < len(kept) < 32
    for step, tensor in enumerate(kept):
        assert_array_equal(on_host(tensor), numbered(step, (256, 256)))


def test_a_capsule_that_nobody_takes_gives_its_lease_back(tmp_path, device):
    buffer = ncfeed.GpuBuffer(ncfeed.open(write_series(tmp_path, 2, 1)), device=device)
    for max_version, name in [
        (None, "dltensor"),
        ((0, 8), "dltensor"),
        ((1, 3), "dltensor_versioned"),
    ]:
        capsule = buffer.load_file(0, 0).handle().__dlpack__(max_version=max_version)
        assert f'"{name}"' in repr(capsule)
        with pytest.raises(ncfeed.LeasedError):
            buffer.load_file(1, 0).handle()
        del capsule
        assert buffer.handle(0).steps == (1,)


def test_a_view_is_read_only_and_a_copy_is_the_callers(storm, device):
    frames = storm.frames("T", device=device)
    frame, values = next(frames), expected("storm", "T")[0]
    copies = [np.from_dlpack(frame, device="cpu", copy=True), frame["T"].to_numpy()]
    for copy in [*copies, torch.from_dlpack(frame, copy=True)]:
        assert_array_equal(on_host(copy), values)
        copy[:] = 0
    assert_array_equal(frame["T"].to_numpy(), values)
    if device == "host":
        assert not np.from_dlpack(frame).flags.writeable and np.array(frame).flags.writeable
        assert not hasattr(frame, "__cuda_array_interface__")
    else:
        with pytest.raises(TypeError, match="to_numpy"):
            np.asarray(frame)
        with pytest.raises(BufferError):
            np.from_dlpack(frame, device="cpu", copy=False)
    with pytest.raises(BufferError, match=r"take one of them: \['T'\]"):
        torch.from_dlpack(next(storm.frames(["T", "U"], device=device)))


@pytest.mark.parametrize("stored", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_every_stored_type_is_exported(tmp_path, device, stored):
    series = ncfeed.open(write(tmp_path / "a.nc", [0], dtype=stored))
    values = on_host(torch.from_dlpack(next(series.frames(output="raw", device=device))))
    assert_array_equal(values, numbered(0).astype(stored), strict=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_every_output_type_is_exported(storm, device, dtype):
    tensor = torch.from_dlpack(next(storm.frames("U", output=dtype, device=device))).cpu()
    wanted = torch.from_numpy(expected("storm", "U")[0]).to(dtype)
    torch.testing.assert_close(tensor, wanted, rtol=0, atol=0, equal_nan=True)


def test_jax_takes_frames_on_the_host(storm):
    for frame in storm.frames("T", device="host"):
        assert_array_equal(jax_array(frame), expected("storm", "T")[frame.step])


def test_frames_at_odd_addresses_are_copied_for_jax_alone(tmp_path, device):
    if device != "host":
        need_cuda_build_of("jax")
    series = ncfeed.open(write(tmp_path / "a.nc", range(4), shape=(3, 5)))
    for frame in series.frames(device=device):
        assert torch.from_dlpack(frame).data_ptr() == frame["v"].pointer(0)
        assert_array_equal(2 * jax_array(frame), 2 * numbered(frame.step, (3, 5)))
    assert frame["v"].pointer(0) % 16
