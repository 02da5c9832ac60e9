//! A thousand cycles of opening, streaming and dropping leave nothing behind.

use ncfeed::testing::FaultInjectingBackend;
use ncfeed::{Cache, Device, Frames, GpuBuffer, Reader, Result, Series, Shuffle};

use super::archive::{Archive, STEPS, VARIABLES, check_batch, check_frame, check_handle};
use super::buffers::any_options;
use super::{alone, assert_settles, setting};
use crate::support::{Random, entries, on_both_back_ends};

on_both_back_ends!(threads_descriptors_and_memory_return_to_where_they_began);

/// Libraries keep tables and free lists, which reach their size in these.
const WARMING_CYCLES: usize = 50;
/// In one cycle on the library path, each NetCDF-4 file is opened by the scan and by a few loads.
const MOST_OPENS: usize = 24;
/// Less than the least block of the heap, which one leak in each cycle would take.
const HEAP_SLACK_PER_CYCLE: usize = 16;

fn threads_descriptors_and_memory_return_to_where_they_began(device: Device) {
    alone(module_path!(), "threads_descriptors_and_memory_return_to_where_they_began", device, run);
}

fn run(device: Device) {
    let (archive, cycles) = (Archive::write(), setting("NCFEED_CYCLES", 1000));
    // libnetcdf 4.9.0 itself loses a property list whenever it opens a NetCDF-4 file.
    let open = || drop(netcdf::open(archive.first_path()).unwrap());
    let [_, lost_by_an_open] = [(); 2].map(|()| heap_growth(|| (0..10).for_each(|_| open())) / 10);
    // The driver counts for the whole GPU, on which other tests may be running.
    let owns_the_gpu = !device.is_host() && setting("NCFEED_OWNS_GPU", 0) == 1;
    let counts = || (entries("task"), entries("fd"));

    for (reader, cycles, opens) in
        [(Reader::Auto, cycles, 0), (Reader::Library, cycles / 10, MOST_OPENS)]
    {
        let cold = counts();
        soak(&archive, reader, &device, WARMING_CYCLES);
        // A GPU's driver takes threads and memory of its own, when it first needs them.
        let before = if device.is_host() { cold } else { settled(counts) };
        assert_settles(counts, before);
        let free = owns_the_gpu.then(|| device.free_memory().unwrap());
        let grown = heap_growth(|| {
            soak(&archive, reader, &device, cycles);
            assert_settles(counts, before);
        });
        if let Some(free) = free {
            assert_settles(|| free.saturating_sub(device.free_memory().unwrap()), 0);
            println!("free on the GPU: {free} bytes, then {}", device.free_memory().unwrap());
        }
        println!(
            "{cycles} cycles, reader {reader}: the heap grew by {grown} bytes; {before:?} stayed"
        );
        assert!(grown <= cycles * (HEAP_SLACK_PER_CYCLE + opens * lost_by_an_open));
    }
    println!("libnetcdf loses {lost_by_an_open} bytes with each open");
}

/// One device serves all cycles, and keeps nothing of them but idle streams.
fn soak(archive: &Archive, reader: Reader, device: &Device, cycles: usize) {
    let (backend, threads) = (FaultInjectingBackend::wrapping(device), entries("task"));
    let (gauge, device, mut random) = (backend.gauge(), backend.open(), Random(8));
    for number in 0..cycles {
        cycle(archive.open(reader).unwrap(), &device, number, &mut random).unwrap();
        assert_settles(&gauge, [0, 0]);
        assert!(entries("task") < threads + 32, "streams pile up");
    }
}

/// Most are dropped with loads in flight, and before what they gave.
fn cycle(series: Series, device: &Device, number: usize, random: &mut Random) -> Result<()> {
    let (threads, reads, inflate, transfer) = any_options(device, random);
    let taken = 1 + random.below(STEPS / 2);
    if number.is_multiple_of(3) {
        let builder = GpuBuffer::builder(&series).variables(VARIABLES).device(device.clone());
        let buffer =
            builder.threads(threads).reads(reads).inflate(inflate).transfer(transfer).build()?;
        (0..3).try_for_each(|slot| buffer.load_file(random.below(6), slot).map(drop))?;
        let (handle, _axis) = (buffer.handle(0)?, buffer.axis::<f64>(0, "time")?);
        drop(buffer);
        return check_handle(&handle);
    }
    let options = Frames::builder(&series).variables(VARIABLES).device(device.clone());
    let options = options.threads(threads).reads(reads).inflate(inflate).transfer(transfer);
    if number % 3 == 1 {
        let mut batches = options.shuffle(Shuffle::Blocks, number as u64).batches(2)?.take(taken);
        return batches.try_for_each(|batch| check_batch(&batch?));
    }
    let stream = device.stream()?;
    let window = options.cache(&Cache::new(device, 40_000)).build()?.nth(taken).unwrap()?;
    check_frame(&window[0])?;
    // The memory goes only after this.
    window[0].field("v")?.on::<f32, _>(&stream, |_| stream.call(std::thread::yield_now))?
}

/// For a count that has no value to wait for: the threads that have been told to end take a moment.
fn settled<T>(count: impl Fn() -> T) -> T {
    std::thread::sleep(std::time::Duration::from_millis(200));
    count()
}

fn heap_growth(work: impl FnOnce()) -> usize {
    let before = heap_bytes();
    work();
    heap_bytes().saturating_sub(before)
}

/// In use, by the C libraries too; but not what libhdf5 has freed and keeps for its next use.
fn heap_bytes() -> usize {
    let _lock = hdf5_metno_sys::LOCK.lock();
    // SAFETY: under libhdf5's lock, and neither takes an argument.
    let (_, heap) = unsafe { (hdf5_metno_sys::h5::H5garbage_collect(), libc::mallinfo2()) };
    heap.uordblks + heap.hblkhd
}
