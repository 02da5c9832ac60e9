use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ncfeed::testing::FaultInjectingBackend;
use ncfeed::{Array, Device, Error, Fold, HostArray, Phases, Result, Slices, Transfer, View};

use super::{eventually, queue_read};
use crate::support::{Gate, assert_refused, on_both_back_ends, read_view};

on_both_back_ends!(
    every_transfer_brings_slices_of_any_types_and_length_in_order,
    several_threads_fill_a_chunk,
    only_what_has_to_be_is_staged,
    slices_that_overlap_or_are_read_only_arrive_too,
    the_next_chunk_arrives_while_busy_with_the_last,
    work_that_reads_a_chunk_late_still_finds_it,
    an_error_or_a_panic_ends_the_fold_after_its_work,
    the_phases_are_told_apart,
);

fn fold(device: &Device, transfer: Transfer, chunk_bytes: usize) -> Fold {
    Fold::builder(device).transfer(transfer).chunk_bytes(chunk_bytes).threads(3).build().unwrap()
}

fn counting(len: usize) -> Vec<u32> {
    (1..=len as u32).collect()
}

/// What the work on the stream finds in each of two slices. `before` may queue more ahead of it.
fn arrived_after<S>(
    device: &Device,
    fold: &mut Fold,
    slices: S,
    len: usize,
    before: impl Fn(&ncfeed::Stream),
) -> (Vec<u32>, Phases)
where
    S: for<'a> Slices<Views<'a> = [View<'a, u32>; 2]>,
{
    let stream = device.stream().unwrap();
    let mut found = Array::<u32>::zeros(device, 2 * len).unwrap();
    let run = found.on_mut(&stream, |found| {
        fold.run(slices, &stream, (), |(), range, views| {
            before(&stream);
            for (at, view) in views.into_iter().enumerate() {
                queue_read(&stream, view, found.mut_ptr().wrapping_add(at * len + range.start));
            }
            Result::<()>::Ok(())
        })
    });
    let ((), phases) = run.unwrap().unwrap();
    (found.to_vec().unwrap(), phases)
}

fn arrived(device: &Device, fold: &mut Fold, slices: [&[u32]; 2]) -> Phases {
    let (found, phases) = arrived_after(device, fold, slices, slices[0].len(), |_| ());
    assert!(found == slices.concat(), "{fold:?}");
    phases
}

fn every_transfer_brings_slices_of_any_types_and_length_in_order(device: Device) {
    let stream = device.stream().unwrap();
    for &transfer in Transfer::ALL {
        let options = Fold::builder(&device).transfer(transfer).chunk_bytes(9000);
        let mut fold = options.multiple_of(7).build().unwrap();
        for len in [0, 1, 994, 995, 10_000] {
            let bytes: Vec<u8> = (0..=len).map(|at| (at % 251) as u8).collect();
            let doubles: Vec<f64> = (0..len).map(|at| at as f64).collect();
            let check = |next, range: Range<usize>, views: (View<u8>, View<f64>)| {
                assert_eq!(range, next..len.min(next + 994));
                stream.synchronize()?;
                assert_eq!(read_view(&device, views.0), bytes[1..][range.clone()]);
                assert_eq!(read_view(&device, views.1), doubles[range.clone()]);
                Result::<usize>::Ok(range.end)
            };
            let slices = (&bytes[1..], &doubles);
            let (end, phases) = fold.run(slices, &stream, 0, check).unwrap();
            assert_eq!((end, phases.chunks(), phases.bytes()), (len, len.div_ceil(994), 9 * len));
        }
    }
}

fn several_threads_fill_a_chunk(device: Device) {
    let values = counting(2_500_002);
    let (a, b) = values.split_at(values.len() / 2);
    for transfer in [Transfer::Pinned, Transfer::Unified] {
        assert_eq!(arrived(&device, &mut fold(&device, transfer, 1_700_001), [a, b]).chunks(), 6);
    }
}

fn only_what_has_to_be_is_staged(device: Device) {
    let values = counting(60_000);
    let (a, b) = values.split_at(30_000);
    let pinned = [a, b].map(|half| HostArray::from_slice(&device, half).unwrap());
    for &transfer in Transfer::ALL {
        let mut fold = fold(&device, transfer, 50_000);
        let ordinary = arrived(&device, &mut fold, [a, b]);
        let (found, direct) = arrived_after(&device, &mut fold, pinned.each_ref(), 30_000, |_| ());
        assert_eq!(found, values);
        let expected = match transfer {
            Transfer::Unified => (240_000, 240_000),
            Transfer::Pinned => (240_000, 0),
            _ => (0, 0),
        };
        assert_eq!((ordinary.staged_bytes(), direct.staged_bytes()), expected, "{transfer}");
    }
}

fn slices_that_overlap_or_are_read_only_arrive_too(device: Device) {
    static CONSTANT: [u32; 8192] = [7; 8192];
    let values = counting(30_000);
    for &transfer in Transfer::ALL {
        let mut fold = fold(&device, transfer, 20_000);
        arrived(&device, &mut fold, [&values, &values]);
        arrived(&device, &mut fold, [&values[1..], &values[..29_999]]);
        arrived(&device, &mut fold, [&CONSTANT, &values[..8192]]);
    }
}

/// The work on the first chunk does not end until the second has been seen on the device.
fn the_next_chunk_arrives_while_busy_with_the_last(device: Device) {
    let stream = device.stream().unwrap();
    let values = counting(40_000);
    for &transfer in Transfer::ALL {
        let mut fold = fold(&device, transfer, 20_000);
        let run = fold.run(&values, &stream, None, |gate, range, view| {
            if gate.is_some() {
                eventually(|| read_view(&device, view) == values[range.clone()]);
            }
            Result::<_>::Ok((range.start == 0).then(|| Gate::close(&stream)))
        });
        assert_eq!(run.unwrap().1.chunks(), 8);
    }
}

fn work_that_reads_a_chunk_late_still_finds_it(device: Device) {
    let values = counting(60_000);
    let (a, b) = values.split_at(30_000);
    let dawdle = |stream: &ncfeed::Stream| {
        stream.call(|| std::thread::sleep(Duration::from_millis(2))).unwrap()
    };
    for &transfer in Transfer::ALL {
        let mut fold = fold(&device, transfer, 20_000);
        assert!(
            arrived_after(&device, &mut fold, [a, b], 30_000, dawdle).0 == values,
            "{transfer}"
        );
    }
}

fn an_error_or_a_panic_ends_the_fold_after_its_work(device: Device) {
    let stream = device.stream().unwrap();
    let values = counting(60_000);
    for (&transfer, panics) in
        Transfer::ALL.iter().flat_map(|transfer| [(transfer, false), (transfer, true)])
    {
        let mut fold = fold(&device, transfer, 20_000);
        let ended = Arc::new(AtomicUsize::new(0));
        let launch = |launched: usize, _, _: View<u32>| {
            let ended = Arc::clone(&ended);
            stream.call(move || {
                std::thread::sleep(Duration::from_millis(5));
                ended.fetch_add(1, Ordering::Relaxed);
            })?;
            assert!(launched < 2 || !panics, "the test asked for it");
            if launched < 2 { Ok(launched + 1) } else { Err(Error::Cancelled) }
        };
        match catch_unwind(AssertUnwindSafe(|| fold.run(&values, &stream, 0, launch))) {
            Ok(outcome) => assert!(matches!(outcome, Err(Error::Cancelled)) && !panics),
            Err(_) => assert!(panics),
        }
        assert_eq!(ended.load(Ordering::Relaxed), 3);
        // A GPU would refuse to pin what is still pinned, and that would be staged.
        let again = arrived(&device, &mut fold, [&values[..30_000], &values[30_000..]]);
        assert!(again.staged_bytes() == 0 || transfer != Transfer::InPlace);
    }
}

fn the_phases_are_told_apart(device: Device) {
    let values = counting(40_000);
    let nap = Duration::from_millis(5);
    let slices = [&values[..20_000], &values[20_000..]];
    let work = |stream: &ncfeed::Stream| stream.call(move || std::thread::sleep(nap)).unwrap();
    for &transfer in Transfer::ALL {
        let mut fold = fold(&device, transfer, 40_000);
        let (_, phases) = arrived_after(&device, &mut fold, slices, 20_000, work);
        assert!(
            phases.compute() >= 4 * nap.mul_f32(0.9) && phases.elapsed() >= 4 * nap,
            "{phases}"
        );
        assert!(!phases.prepare().is_zero() && !phases.copy().is_zero(), "{phases}");
        let releases = !matches!(transfer, Transfer::Pageable | Transfer::Pinned);
        assert_eq!(!phases.release().is_zero(), releases, "{transfer}: {phases}");
    }
}

#[test]
fn slices_may_be_larger_than_the_device() {
    let device = FaultInjectingBackend::default().with_memory_limit(64 << 10).open();
    let values = counting(500_000);
    assert_refused(Array::from_slice(&device, &values), &["out of memory"]);
    let stream = device.stream().unwrap();
    for &transfer in Transfer::ALL {
        let run = fold(&device, transfer, 8192).run(&values, &stream, vec![], |all, _, view| {
            stream.synchronize().map(|()| [all, read_view(&device, view)].concat())
        });
        assert!(run.unwrap().0 == values);
    }
}

#[test]
fn what_cannot_be_pinned_is_staged() {
    let values = counting(60_000);
    for transfer in [Transfer::InPlace, Transfer::ZeroCopy] {
        // The fold's four buffers, and three chunks of the slices.
        let device = FaultInjectingBackend::default()
            .with_pinning_limit(4 * (8192 + 4096) + 3 * 8000)
            .open();
        let slices = [&values[..30_000], &values[30_000..]];
        let phases = arrived(&device, &mut fold(&device, transfer, 8000), slices);
        assert_eq!(phases.staged_bytes(), phases.bytes() - 3 * 8000);
    }
}

#[test]
fn slices_are_unpinned_on_the_way_and_after_an_error() {
    // Zeros that nothing reads, and that so take no memory.
    let device = FaultInjectingBackend::default().with_pinning_limit(1200 << 20).open();
    let zeros = vec![0u8; 3 << 30];
    let stream = device.stream().unwrap();
    let mut fold = fold(&device, Transfer::ZeroCopy, 16 << 20);
    let stop_at = |end: usize| {
        move |(), range: Range<usize>, _: View<u8>| {
            if range.start < end { Ok(()) } else { Err(Error::Cancelled) }
        }
    };
    fold.run(&zeros, &stream, (), stop_at(900 << 20)).unwrap_err();
    assert_eq!(fold.run(&zeros, &stream, (), stop_at(usize::MAX)).unwrap().1.staged_bytes(), 0);
}

#[test]
fn the_number_of_slices_may_be_known_only_at_run_time() {
    let device = Device::host();
    let values = counting(40 * 50);
    let stream = device.stream().unwrap();
    let slices = Vec::from_iter(values.chunks(50));
    let mut fold = fold(&device, Transfer::Pinned, 20_000);
    let run = fold.run(slices.clone(), &stream, 0, |seen, range, views| {
        stream.synchronize()?;
        let found = views.into_iter().map(|view| read_view(&device, view));
        assert!(found.eq(slices.iter().map(|slice| &slice[range.clone()])));
        Result::<_>::Ok(seen + range.len())
    });
    assert_eq!(run.unwrap().0, 50);
}

#[test]
fn work_that_fails_on_the_stream_fails_the_fold() {
    let device = Device::host();
    let stream = device.stream().unwrap();
    let mut fold = fold(&device, Transfer::Pinned, 400);
    let crash = |(), _, _: View<u32>| stream.call(|| panic!("the test asked for it"));
    assert_refused(fold.run(&counting(1000), &stream, (), crash), &["the test asked for it"]);
}

#[test]
fn wrong_slices_and_options_are_refused() {
    let device = Device::host();
    let stream = device.stream().unwrap();
    let options = Fold::builder(&device);
    let values = counting(9);
    let mut fold = options.clone().chunk_bytes(100).multiple_of(20).build().unwrap();
    let unequal = fold.run((&values, &values[1..]), &stream, (), |(), _, _| Ok(()));
    assert_refused(unequal, &["one length", "[9, 8]"]);
    let none = fold.run([&values; 0], &stream, (), |(), _, _| Ok(()));
    assert_refused(none, &["at least one slice"]);
    let wide = fold.run([&values; 2], &stream, (), |(), _, _| Ok(()));
    assert_refused(wide, &["needs 160 bytes", "limit is 100", "chunk_bytes"]);
    assert_refused(options.clone().chunk_bytes(0).build(), &["bytes in a chunk", "zero"]);
    assert_refused(options.clone().chunk_bytes(usize::MAX).build(), &["bytes in a chunk", "limit"]);
    assert_refused(options.clone().multiple_of(0).build(), &["multiple", "zero"]);
    assert_refused(options.threads(0).build(), &["threads", "zero"]);
}
