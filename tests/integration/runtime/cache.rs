use ncfeed::testing::FaultInjectingBackend;
use ncfeed::{Array, Cache, Cached, Device, Error};

use super::{eventually, let_other_threads_run, queue_read};
use crate::support::{Gate, assert_refused, on_both_back_ends};

on_both_back_ends!(
    data_is_uploaded_once_evicted_by_last_use_and_comes_back,
    held_entries_stay_and_can_fill_the_cache,
    what_running_work_reads_stays_while_busy,
    threads_that_want_the_same_data_upload_it_once,
    a_full_device_evicts_before_it_reports_the_bytes_wanted_and_free,
);

/// Entries of 400 bytes, each full of its own number.
fn entries<const N: usize>(cache: &Cache) -> [Cached<u32>; N] {
    std::array::from_fn(|at| cache.keep(vec![at as u32; 100]))
}

fn read(entries: &[Cached<u32>], at: usize) {
    assert_eq!(entries[at].hold().unwrap().to_vec().unwrap(), [at as u32; 100]);
}

fn resident<T: ncfeed::Element>(entries: &[Cached<T>]) -> Vec<usize> {
    (0..entries.len()).filter(|&at| entries[at].is_resident()).collect()
}

fn data_is_uploaded_once_evicted_by_last_use_and_comes_back(device: Device) {
    let cache = Cache::new(&device, 1300);
    let all = entries::<4>(&cache);
    assert_eq!(cache.resident_bytes(), 0);
    [0, 1, 2, 0, 3].into_iter().for_each(|at| read(&all, at));
    assert_eq!((resident(&all), cache.misses(), cache.hits()), (vec![0, 2, 3], 4, 1));
    read(&all, 1);
    assert_eq!((resident(&all), cache.resident_bytes()), (vec![0, 1, 3], 1200));

    let large = cache.keep([9u8; 700]);
    assert_eq!(large.hold().unwrap().to_vec().unwrap(), [9; 700]);
    assert_eq!((resident(&all), cache.resident_bytes()), (vec![1], 1100));
    drop(large);
    assert_eq!(cache.resident_bytes(), 400);
    cache.clear();
    assert_eq!((resident(&all), cache.resident_bytes()), (vec![], 0));
}

fn held_entries_stay_and_can_fill_the_cache(device: Device) {
    let cache = Cache::new(&device, 800);
    let all = entries::<3>(&cache);
    let oldest = all[0].hold().unwrap();
    [1, 2].into_iter().for_each(|at| read(&all, at));
    assert_eq!(resident(&all), [0, 2]);

    // A refusal costs no entry.
    assert_refused(cache.keep([0u8; 401]).hold(), &["401 bytes", "needs 801", "limit is 800"]);
    assert_eq!(resident(&all), [0, 2]);
    cache.clear();
    assert_eq!(resident(&all), [0]);
    drop((all, cache));
    assert_eq!(oldest.to_vec().unwrap(), [0; 100]);
}

fn what_running_work_reads_stays_while_busy(device: Device) {
    let cache = Cache::new(&device, 800);
    let stream = device.stream().unwrap();
    let all = entries::<4>(&cache);
    let mut found = Array::from_slice(&device, &[9; 100]).unwrap();
    [0, 1].into_iter().for_each(|at| read(&all, at));
    let first = all[0].hold().unwrap();
    let second = all[1].hold().unwrap();

    let gate = Gate::close(&stream);
    let kernel = found
        .on_mut(&stream, |to| first.on(&stream, |from| queue_read(&stream, from, to.mut_ptr())));
    kernel.unwrap().unwrap();
    drop((first, second));
    let third = all[2].hold().unwrap();
    assert_eq!(resident(&all), [0, 2]);

    // Now only the busy entry can be evicted, so its work is waited for.
    std::thread::scope(|scope| {
        scope.spawn(|| read(&all, 3));
        eventually(|| !all[0].is_resident());
        let_other_threads_run();
        drop(gate);
    });
    assert_eq!((found.to_vec().unwrap(), third.to_vec().unwrap()), (vec![0; 100], vec![2; 100]));
}

fn threads_that_want_the_same_data_upload_it_once(device: Device) {
    let cache = Cache::new(&device, 1 << 20);
    let all = entries::<20>(&cache);
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| (0..20).for_each(|at| read(&all, at)))));
    });
    assert_eq!((cache.misses(), cache.hits(), cache.resident_bytes()), (20, 60, 8000));
}

fn a_full_device_evicts_before_it_reports_the_bytes_wanted_and_free(device: Device) {
    let unit = if device.is_host() { 1000 } else { 128 << 20 };
    let device = if device.is_host() {
        FaultInjectingBackend::default().with_memory_limit(50 * unit).open()
    } else {
        device
    };
    let caches = [(); 2].map(|()| Cache::new(&device, usize::MAX));
    let all = [0, 1, 2].map(|at| caches[at % 2].keep(vec![at as u8; unit]));
    let [held, ..] = [0, 1, 2].map(|at| all[at].hold().unwrap());
    let _ballast = Array::<u8>::zeros(&device, device.free_memory().unwrap() - unit / 2).unwrap();

    let first = Array::<u8>::zeros(&device, unit).unwrap();
    assert_eq!(resident(&all), [0, 2]);
    let error = assert_refused(Array::<u8>::zeros(&device, 3 * unit), &["bytes wanted", "free"]);
    let Error::OutOfMemory { wanted, free: Some(free), .. } = error else { panic!("{error}") };
    assert_eq!((wanted, free / unit, resident(&all)), (3 * unit, 1, vec![0]));

    drop((first, held));
    let stream = device.stream().unwrap();
    assert_eq!(all[1].hold().unwrap().get(unit - 1, &stream).unwrap().wait().unwrap(), 1);
}

#[test]
fn memory_that_running_work_uses_is_waited_for_by_the_cache_and_by_allocations() {
    let device = FaultInjectingBackend::default().with_memory_limit(1000).open();
    let cache = Cache::new(&device, 400);
    let stream = device.stream().unwrap();
    let [busy] = entries(&cache);
    let small = cache.keep([1u8; 300]);
    let wanting: [&(dyn Fn() + Sync); 2] =
        [&|| drop(small.hold().unwrap()), &|| drop(Array::<u8>::zeros(&device, 700).unwrap())];
    for want in wanting {
        let held = busy.hold().unwrap();
        let gate = Gate::close(&stream);
        held.on(&stream, |_| ()).unwrap();
        drop(held);
        std::thread::scope(|scope| {
            let thread = scope.spawn(want);
            eventually(|| !busy.is_resident());
            let_other_threads_run();
            assert!(!thread.is_finished() && device.free_memory().unwrap() == 600);
            drop(gate);
        });
    }
}
