"""Signals, forks, exit and neighbours, each in a process of its own."""

import importlib.metadata
import sys
from pathlib import Path

import pytest
from support import COMMAND, need_cuda_build_of, python, run, write

import ncfeed

WAITS = {
    "open": "ncfeed.open('data/storm')",
    "frames": "next(frames)",
    "poll": "frames.poll(1e6)",
    "batches": "next(batches)",
    "statistics": "series.statistics('T', device='host')",
    "handle": "ticket.handle()",
    "timeout": "buffer.handle(0, timeout=1e6)",
}


@pytest.fixture(scope="module")
def stalling(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stall")
    run(["cc", "-shared", "-fPIC", Path(__file__).with_name("stall.c"), "-o", folder / "stall.so"])
    return {"LD_PRELOAD": str(folder / "stall.so"), "STALL": str(folder / "flag")}


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_releases_the_gil_answers_ctrl_c_and_can_go_on(stalling, wait):
    script = f"""
        import os, pathlib, signal, sys, threading, time, ncfeed
        series, flag = ncfeed.open("data/storm"), pathlib.Path(os.environ["STALL"])
        flag.touch()
        frames, batches = series.frames("T", device="host"), series.batches("T", 2, device="host")
        buffer = ncfeed.GpuBuffer(series, "T", device="host")
        ticket = buffer.load_file(0, 0)

        def interrupt(number, stack):
            print(frames.position().split()[2])
            raise KeyboardInterrupt

        signal.signal(signal.SIGINT, interrupt)
        # This thread gets to run only if the wait lets go of the GIL.
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {WAITS[wait]}
        except KeyboardInterrupt:
            flag.unlink()
            print(next(frames).step, next(batches).steps.tolist(), buffer.handle(0).slot)
    """
    assert run(python(script), **stalling).stdout == "passed=0\n0 [[0], [1]] 0\n"


def test_a_read_that_hangs_holds_up_neither_a_drop_nor_the_exit(stalling, tmp_path):
    script = """
        import os, ncfeed
        series = ncfeed.open("data/storm")
        open(os.environ["STALL"], "w").close()
        frames = series.frames("T", device="host")
        print(frames.poll(0.1), series.frames("T", device="host").poll(0.1))
    """
    assert (
        run(python(script), **stalling | {"STALL": str(tmp_path / "flag")}).stdout == "None None\n"
    )


IN_A_CHILD = """
    import os, sys, warnings, ncfeed
    warnings.simplefilter("ignore", DeprecationWarning)

    def in_a_child(*calls):
        if os.fork():
            assert os.wait()[1] == 0
            return
        for call in calls:
            try:
                print(call())
            except RuntimeError as error:
                print("spawn" in str(error))
        sys.exit()

    series, device = ncfeed.open("data/storm"), sys.argv[1]
"""


def test_use_after_fork_is_an_error_that_says_what_to_do(device):
    script = """
    frames, buffer = series.frames("T", device=device), ncfeed.GpuBuffer(series, "T", device=device)
    frame, ticket = next(frames), buffer.load_file(0, 0)
    uses = [frames.__next__, frames.position, frame["T"].to_numpy, frame.__dlpack__, ticket.handle]
    in_a_child(*uses, lambda: buffer.handle(0), lambda: series.frames("T"), frames.close)
    print(sum(1 for _ in frames))
    """
    done = run(python(IN_A_CHILD + script, device))
    assert (done.stdout.split(), done.stderr) == (["True"] * 7 + ["None", "28"], "")


def test_a_child_that_is_forked_while_nothing_runs_may_use_the_host(device):
    script = """
    with series.frames("T", device=device) as frames:
        frame = next(frames)
    count = lambda device: lambda: sum(1 for _ in series.frames("T", device=device))
    in_a_child(count("host"), frame["T"].to_numpy, count(device))
    """
    lines = run(python(IN_A_CHILD + script, device)).stdout.split()
    assert lines == ["29", "True", "29" if device == "host" else "True"]


@pytest.mark.parametrize("reader", ["direct", "library"])
def test_exit_with_live_tensors_and_running_loads_is_clean(device, reader):
    if device != "host":
        need_cuda_build_of("cupy", "jax")
    script = """
        import sys, threading, ncfeed, numpy
        series, device = ncfeed.open("data/storm", reader=sys.argv[2]), sys.argv[1]
        options = dict(device=device, looping=True, reuse_between_epochs=False)
        frames = series.frames(["T", "U"], **options)
        frame = next(frames)
        if device == "host":
            kept = [numpy.from_dlpack(frame["T"]), frame["U"].__dlpack__()]
        else:
            import cupy, jax, torch
            takers = [cupy.asarray, cupy.from_dlpack, jax.dlpack.from_dlpack, torch.from_dlpack]
            kept = [take(frame["T"]) for take in takers]
        kept.append(kept)
        running = threading.Event()

        def play():
            for _ in series.frames("V", **options):
                running.set()

        threading.Thread(target=play, daemon=True).start()
        running.wait()
    """
    assert run(python(script, device, reader)).stderr == ""


@pytest.mark.parametrize("order", ["ncfeed, netCDF4, h5py", "h5py, netCDF4, ncfeed"])
def test_it_works_beside_netcdf4_and_h5py(order, tmp_path):
    script = f"""
        import {order}
        import sys, numpy
        path = "data/storm/synthetic_storm.20200801.nc4"
        with netCDF4.Dataset(path) as theirs, h5py.File(path) as raw:
            options = dict(output="raw", looping=True, reuse_between_epochs=False, device="host")
            frames = ncfeed.open(path, reader="library").frames("T", **options)
            theirs.set_auto_mask(False)
            for _, frame in zip(range(40), frames):
                assert (theirs["T"][frame.step] == numpy.asarray(frame)).all()
                assert (raw["T"][frame.step] == numpy.asarray(frame)).all()
        # netCDF4 points HDF5_PLUGIN_PATH at plugins that are linked to its own libraries.
        try:
            assert next(ncfeed.open(sys.argv[1]).frames())["v"].to_numpy()[3, 7] == 31
        except NotImplementedError as error:
            assert "bzip2" in str(error)
        print("done")
    """
    done = run(python(script, write(tmp_path / "a.nc", [0], compression="bzip2")))
    assert done.stdout == "done\n" and "HDF5-DIAG" not in done.stderr


def test_the_package_bundles_no_library_and_says_which_build_it_is():
    files = [file.name for file in importlib.metadata.files("ncfeed")]
    assert [name for name in files if ".so" in name] == ["_core.abi3.so"] and "py.typed" in files
    linked = run(["ldd", ncfeed._core.__file__]).stdout
    assert "hdf5" not in linked and "netcdf" not in linked
    assert "libcuda" not in linked
    said = run([sys.executable, "-m", "ncfeed"]).stdout.split()
    assert said[1:3] == [
        importlib.metadata.version("ncfeed") + ",",
        "with" + "out" * (not ncfeed.has_cuda),
    ]


def test_the_package_has_the_command_and_its_completions():
    prefix = COMMAND.parents[1]
    said = run([COMMAND, "--version"]).stdout.splitlines()
    assert said[0] == f"ncfeed {ncfeed.__version__}" and ("sm_" in said[1]) == ncfeed.has_cuda

    completions = prefix / "share/bash-completion/completions/ncfeed"
    complete = "COMP_WORDS=(ncfeed stats --wei); COMP_CWORD=2; _ncfeed ncfeed --wei stats"
    script = f'. "$0"; {complete}; echo "${{COMPREPLY[@]}}"'
    assert run(["bash", "-c", script, completions]).stdout == "--weights\n"
    for path in ["zsh/site-functions/_ncfeed", "fish/vendor_completions.d/ncfeed.fish"]:
        assert "weights" in (prefix / "share" / path).read_text()
