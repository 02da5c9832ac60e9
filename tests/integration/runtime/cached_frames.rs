use ncfeed::testing::{self, FaultInjectingBackend};
use ncfeed::{
    Array, Cache, Channel, Device, Frames, FramesBuilder, OnBadFile, Output, Series, Shuffle,
};

use super::let_other_threads_run;
use crate::frames::{sorted, steps, tight};
use crate::support::{Folder, Format, Gate, Spec, assert_refused, numbered, on_both_back_ends};

on_both_back_ends!(
    a_loop_or_a_second_epoch_that_fits_reads_nothing,
    later_frames_find_only_blocks_that_hold_the_same_values,
    a_cache_that_is_too_small_costs_only_reads,
    variables_and_batches_come_from_the_cache_whole,
);

/// 60 steps of 128 bytes, in a ring that holds few of them.
fn options(device: &Device) -> (Folder, FramesBuilder) {
    let folder = Folder::with_series(&[20, 20, 20]);
    let options = Frames::builder(&Series::open(folder.path()).unwrap()).threads(2);
    (folder, tight(options.device(device.clone()), 4))
}

/// The bytes of all frames, and the bytes read for them.
fn played(options: FramesBuilder) -> (Vec<u8>, u64) {
    let mut frames = options.build().unwrap();
    let windows = frames.by_ref().map(|window| {
        window.unwrap()[0].fields().flat_map(|field| field.to_bytes().unwrap()).collect::<Vec<_>>()
    });
    (windows.flatten().collect(), frames.metrics().bytes_read())
}

fn a_loop_or_a_second_epoch_that_fits_reads_nothing(device: Device) {
    let (_folder, options) = options(&device);
    let mut uncached = options.clone().looping(true).build().unwrap();
    assert_eq!(steps(uncached.by_ref().take(120)).len(), 120);
    assert!(uncached.metrics().chunks_decoded() >= 120);

    let cache = Cache::new(&device, 60 * 128);
    let mut looping = options.clone().cache(&cache).looping(true).build().unwrap();
    assert!(steps(looping.by_ref().take(180)).into_iter().eq((0..60).cycle().take(180)));
    assert_eq!((looping.metrics().chunks_decoded(), cache.resident_bytes()), (60, 60 * 128));

    let shuffled = options.shuffle(Shuffle::Exact, 3).cache(&Cache::new(&device, 1 << 20));
    let mut frames = shuffled.build().unwrap();
    let first = steps(frames.by_ref());
    let before = frames.metrics();
    frames.set_epoch(1).unwrap();
    let second = steps(frames.by_ref());
    let after = frames.metrics();
    assert!(first != second && sorted(second).into_iter().eq(0..60));
    assert!(after.bytes_read() == before.bytes_read() && after.bytes_cached() > 50 * 128);
}

fn later_frames_find_only_blocks_that_hold_the_same_values(device: Device) {
    let folder = Folder::with_series(&[4, 4]);
    let cache = Cache::new(&device, 1 << 20);
    let open = || Frames::builder(&Series::open(folder.path()).unwrap()).device(device.clone());
    let of = open();
    let v = Channel::new("v");
    for options in [
        of.clone(),
        of.clone().flip("d1"),
        of.clone().select("d1", 0..2),
        of.clone().select("d1", 2..4),
        of.clone().step_list([0, 1]),
        of.clone().step_list([0, 2]),
        of.clone().output(Output::F16),
        of.clone().output(Output::Bf16),
        of.clone().sentinel(-1.0),
        of.clone().variables([v.clone().normalise(1.0, 2.0)]),
        of.clone().variables([v.clone().normalise(1.0, 3.0)]),
        of.clone().variables([v.clone(), v.clone().named("w").flip("d2")]),
    ] {
        let expected = played(options.clone());
        let cached = options.cache(&cache);
        assert_eq!(played(cached.clone()), expected);
        assert_eq!(played(cached), (expected.0, 0));
    }

    // A series that is opened again is another snapshot.
    Spec::new(&[4, 4, 8]).write(&folder.join("0.nc"), &numbered(10..14));
    let (bytes, _) = played(open().steps(0..4).cache(&cache));
    assert_eq!(bytes, bytemuck::cast_slice::<f32, u8>(&numbered(10..14)));
}

fn a_cache_that_is_too_small_costs_only_reads(device: Device) {
    let (_folder, options) = options(&device);
    for capacity in [0, 100, 128, 1000, 59 * 128] {
        let cache = Cache::new(&device, capacity);
        let mut frames = options.clone().cache(&cache).looping(true).build().unwrap();
        let held = frames.next().unwrap().unwrap();
        for sought in [1, 50, 40, 7] {
            frames.seek(sought).unwrap();
            assert!(
                steps(frames.by_ref().take(70))
                    .into_iter()
                    .eq((sought..).map(|at| at % 60).take(70))
            );
            assert!(cache.resident_bytes() <= capacity);
        }
        assert_eq!(held[0].field("v").unwrap().to_vec::<f32>().unwrap(), numbered([0]));
    }
}

fn variables_and_batches_come_from_the_cache_whole(device: Device) {
    let options = Frames::builder(&Series::open("data/storm").unwrap()).variables(["T", "U", "V"]);
    let options = options.window(2).device(device.clone());
    let cache = Cache::new(&device, 1 << 30);
    let bits = |options: FramesBuilder| {
        let mut batches = options.batches(3).unwrap();
        let values = batches.by_ref().flat_map(|batch| batch.unwrap().to_vec::<f32>().unwrap());
        (values.map(f32::to_bits).collect::<Vec<_>>(), batches.frames().metrics().bytes_read())
    };
    let expected = bits(options.clone());
    assert!(bits(options.clone().cache(&cache)) == expected);
    assert!(bits(options.clone().cache(&cache)) == (expected.0, 0));
    if !device.is_host() {
        let elsewhere = options.cache(&Cache::new(&Device::host(), 0));
        assert_refused(elsewhere.build(), &["on cuda:0", "the cache is on host"]);
    }
}

#[test]
fn blocks_give_way_to_an_allocation_and_are_read_again() {
    let device = FaultInjectingBackend::default().with_memory_limit(1 << 20).open();
    let (_folder, options) = options(&device);
    let cache = Cache::new(&device, 1 << 20);
    let expected = played(options.clone().cache(&cache));
    drop(Array::<u8>::zeros(&device, (1 << 20) - 10 * 128).unwrap());
    assert!((1..=10 * 128).contains(&cache.resident_bytes()));
    let again = played(options.cache(&cache));
    assert!(again.0 == expected.0 && (1..expected.1).contains(&again.1));
}

#[test]
fn a_block_with_a_fault_is_not_kept() {
    let folder = Folder::with_series(&[3, 3]);
    let device = Device::host();
    let options = Frames::builder(&Series::open(folder.path()).unwrap());
    let options = options.cache(&Cache::new(&device, 1 << 20)).on_bad_file(OnBadFile::Skip);
    std::fs::rename(folder.join("1.nc"), folder.join("away")).unwrap();
    assert_eq!(steps(options.clone().build().unwrap()), [0, 1, 2]);
    assert_eq!(steps(options.build().unwrap()), [0, 1, 2]);
}

#[test]
fn a_copy_into_the_cache_keeps_its_slot_and_is_complete_before_it_is_lent() {
    let device = Device::host();
    let (_folder, options) = options(&device);
    let cache = Cache::new(&device, 1 << 20);
    let mut filling = options.clone().cache(&cache).build().unwrap();
    let gate = Gate::close(&testing::cache_stream(&filling).unwrap());
    filling.next().unwrap().unwrap();
    let first = move || {
        let window = options.cache(&cache).build().unwrap().next().unwrap().unwrap();
        window[0].field("v").unwrap().as_slice::<f32>().unwrap().unwrap().to_vec()
    };
    let finding = std::thread::spawn(first);
    let playing = std::thread::spawn(move || steps(filling));
    (0..10).for_each(|_| let_other_threads_run());
    assert!(!finding.is_finished() && !playing.is_finished());
    drop(gate);
    assert_eq!((finding.join().unwrap(), playing.join().unwrap().len()), (numbered([0]), 59));
}

#[test]
fn frames_hold_only_the_blocks_that_they_have_yet_to_play() {
    let folder = Folder::with_series(&[2, 2, 2]);
    let cache = Cache::new(&Device::host(), 1 << 20);
    let options = Frames::builder(&Series::open(folder.path()).unwrap()).cache(&cache);
    played(options.clone());
    let mut frames = options.build().unwrap();
    assert_eq!(steps(frames.by_ref().take(3)), [0, 1, 2]);
    cache.clear();
    assert_eq!(cache.resident_bytes(), 4 * 128);
    assert_eq!(steps(frames.by_ref()), [3, 4, 5]);
    cache.clear();
    assert_eq!(cache.resident_bytes(), 0);
}

#[test]
fn a_full_cache_leaves_the_default_budget_as_it_was() {
    let folder = Folder::with_series(&[2]);
    let device = FaultInjectingBackend::default().with_memory_limit(4 << 20).open();
    let filler = Cache::new(&device, usize::MAX).keep(vec![0u8; (4 << 20) - 100]);
    filler.hold().unwrap();
    let options = Frames::builder(&Series::open(folder.path()).unwrap()).device(device);
    assert_eq!((steps(options.build().unwrap()), filler.is_resident()), (vec![0, 1], false));
}

#[test]
fn a_block_is_not_kept_at_the_cost_of_waiting_for_the_callers_work() {
    let device = FaultInjectingBackend::default().with_memory_limit(1 << 20).open();
    let (_folder, options) = options(&device);
    let cache = Cache::new(&device, 1 << 20);
    let frames = options.cache(&cache).build().unwrap();
    let stream = device.stream().unwrap();
    let weights = cache.keep(vec![0u8; device.free_memory().unwrap()]);
    let _gate = Gate::close(&stream);
    weights.hold().unwrap().on(&stream, |_| ()).unwrap();
    assert!(steps(frames).len() == 60 && weights.is_resident());
}

#[test]
fn the_ring_leaves_a_loop_to_the_cache_only_if_that_can_hold_it() {
    // 400 MiB that were never written.
    let folder = Folder::new();
    let device = Device::host();
    let mut file = Format::Netcdf4.create(&folder.join("a.nc"));
    file.add_dimension("time", 100).unwrap();
    file.add_dimension("x", 1 << 20).unwrap();
    file.add_variable::<f32>("v", &["time", "x"]).unwrap().set_chunking(&[1, 1 << 20]).unwrap();
    drop(file);
    let options = Frames::builder(&Series::open(folder.path()).unwrap()).looping(true).threads(1);
    let ring = |mib: usize| {
        let frames = options.clone().cache(&Cache::new(&device, mib << 20)).build().unwrap();
        frames.metrics().device_bytes() >> 20
    };
    assert!(ring(400) < 300 && ring(399) >= 400);
}
