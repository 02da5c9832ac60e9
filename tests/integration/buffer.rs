//! What a buffer loads: files, steps, variables, sizes and axes, within its budget.

use ncfeed::{Channel, Device, Error, GpuBuffer, Inflate, Output, Reader, Series, Span};

use crate::support::{
    Folder, Reads, Spec, assert_refused, assert_same, numbered, on_both_back_ends, open, values,
};

on_both_back_ends!(
    a_load_that_starts_late_overtakes_those_asked_for_after_it,
    files_of_different_lengths_share_a_ring,
    steps_load_across_files_with_a_stride,
    slot_holds_several_variables_each_with_its_own_selection,
    axes_are_readable_as_integers_and_floats,
    budget_sets_the_size_of_slots,
    metrics_count_the_work_and_memory_stays_as_built,
    wrong_calls_say_what_is_wrong,
    views_are_lent_only_to_streams_of_their_device,
);

fn files_of_different_lengths_share_a_ring(device: Device) {
    let folder = Folder::with_series(&[2, 5, 0, 1]);
    let series = Series::from_paths((0..4).map(|file| folder.join(&format!("{file}.nc")))).unwrap();
    let buffer = GpuBuffer::builder(&series).device(device).build().unwrap();
    assert_eq!((buffer.slots(), buffer.slot_steps()), (3, 5));
    for (file, steps) in [0..2, 2..7, 7..7, 7..8].into_iter().enumerate() {
        let size = buffer.size(file).unwrap();
        assert_eq!((size.steps(), size.bytes("v").unwrap()), (steps.len(), steps.len() * 128));
        buffer.load_file(file, file % 3).unwrap();
        let handle = buffer.handle(file % 3).unwrap();
        assert_eq!(handle.field("v").unwrap().shape(), [steps.len(), 4, 8]);
        assert_eq!(values(&handle), numbered(steps));
    }
}

fn steps_load_across_files_with_a_stride(device: Device) {
    let folder = Folder::with_series(&[4, 1, 1, 6]);
    let buffer =
        GpuBuffer::builder(&Series::open(folder.path()).unwrap()).device(device).build().unwrap();
    let handle = buffer.load_steps(Span::from(2..12).step_by(3), 0).unwrap().handle().unwrap();
    assert_eq!(handle.steps().collect::<Vec<_>>(), [2, 5, 8, 11]);
    assert_eq!(handle.times().last().unwrap().unwrap().to_string(), "2020-01-01T11:00:00");
    assert_eq!(values(&handle), numbered([2, 5, 8, 11]));
}

fn slot_holds_several_variables_each_with_its_own_selection(device: Device) {
    let series = Series::open("data/storm").unwrap();
    let channels =
        [Channel::new("U").select("lat", 3..4), "T".into(), Channel::new("V").select("lev", 5..)];
    let buffer = GpuBuffer::builder(&series).variables(channels).device(device).build().unwrap();
    let handle = buffer.load_file(3, 0).unwrap().handle().unwrap();
    assert_eq!(buffer.size(3).unwrap().total_bytes(), 4 * 5 * 48 * (6 + 6 * 37 + 37));

    let file = netcdf::open(series.paths().nth(3).unwrap()).unwrap();
    let boxes = [[0..5, 0..6, 3..4, 0..48], [0..5, 0..6, 0..37, 0..48], [0..5, 5..6, 0..37, 0..48]];
    assert_eq!(handle.fields().map(|field| field.name()).collect::<Vec<_>>(), ["U", "T", "V"]);
    for (field, ranges) in handle.fields().zip(boxes) {
        assert_eq!(field.shape(), ranges.clone().map(|range| range.len()));
        let stored: Vec<f32> = file.variable(field.name()).unwrap().get_values(ranges).unwrap();
        let masked: Vec<f32> =
            stored.into_iter().map(|value| if value == 1e15 { f32::NAN } else { value }).collect();
        assert_same(&field.to_vec().unwrap(), &masked);
    }
}

fn axes_are_readable_as_integers_and_floats(device: Device) {
    let storm = GpuBuffer::builder(&Series::open("data/storm").unwrap()).variables(["T"]);
    let buffer = storm.device(device.clone()).build().unwrap();
    assert_eq!(buffer.axis::<f64>(0, "lat").unwrap().values()[..3], [12.0, 12.5, 13.0]);
    assert_eq!(buffer.axis::<f32>(3, "time").unwrap().values(), [0.0, 180.0, 360.0, 540.0, 720.0]);
    assert_refused(buffer.axis::<i32>(0, "lat"), &["20200801.nc4", "lat[1] is 12.5", "i32"]);
    assert_refused(buffer.axis::<u8>(0, "lev"), &["1000", "u8"]);
    assert_refused(buffer.axis::<f32>(0, "T"), &["4 dimensions"]);

    let levels = buffer.axis::<u16>(0, "lev").unwrap();
    assert_eq!(levels.values(), [1000, 925, 850, 700, 500, 250]);
    let on_device =
        levels.on(&device.stream().unwrap(), |view| crate::support::read_view(&device, view));
    assert_eq!(on_device.unwrap(), levels.values());

    let (folder, nanoseconds) = (Folder::new(), [1_600_000_000_000_000_001i64, -3]);
    let series = Series::open(Spec::new(&[2]).write(&folder.join("a.nc"), &nanoseconds)).unwrap();
    let buffer = GpuBuffer::builder(&series).device(device).build().unwrap();
    assert_eq!(buffer.axis::<i64>(0, "v").unwrap().values(), nanoseconds);
}

fn budget_sets_the_size_of_slots(device: Device) {
    let folder = Folder::new();
    let path = Spec::new(&[40, 100, 100])
        .deflate(&[4, 50, 50])
        .write(&folder.join("a.nc"), &vec![1f32; 400_000]);
    let builder = GpuBuffer::builder(&Series::open(path).unwrap()).device(device);
    let buffer = builder.clone().memory(1_600_000).build().unwrap();
    assert!(buffer.metrics().device_bytes() <= 1_600_000);
    assert_eq!(buffer.slot_steps(), 8, "the most whole chunks that fit");
    assert_refused(buffer.load_file(0, 0), &["a.nc", "1600000 bytes", "320000"]);
    assert_eq!(values(&buffer.load_steps(32.., 0).unwrap().handle().unwrap()), vec![1.0; 80_000]);

    let error = assert_refused(builder.clone().memory(200_000).build(), &["3 slots", "200000"]);
    assert!(matches!(error, Error::OverBudget { needed: 200_001.., .. }));
    assert!(matches!(builder.slot_steps(1 << 45).build(), Err(Error::OutOfMemory { .. })));
}

fn metrics_count_the_work_and_memory_stays_as_built(device: Device) {
    for (reader, chunks, opens) in [(Reader::Auto, 29 * 12, 0), (Reader::Library, 0, 4)] {
        let builder = GpuBuffer::builder(&open("data/storm", reader).unwrap()).variables(["T"]);
        let buffer = builder.device(device.clone()).inflate(Inflate::Cpu).build().unwrap();
        let before = buffer.metrics();
        (0..4).for_each(|file| drop(buffer.load_file(file, 0).unwrap().handle().unwrap()));

        let after = buffer.metrics();
        assert_eq!((after.loads(), after.bytes_delivered()), (4, 29 * 6 * 37 * 48 * 4));
        assert_eq!((after.chunks_decoded(), after.library_opens()), (chunks, opens));
        assert_eq!(
            (after.pinned_bytes(), after.device_bytes()),
            (before.pinned_bytes(), before.device_bytes())
        );
        assert!(after.bytes_uploaded() > after.bytes_delivered() && after.pinned_bytes() > 0);
        let stages = [after.planning(), after.reading(), after.decoding(), after.blocked()];
        assert!(before.blocked().is_zero() && stages.iter().all(|time| !time.is_zero()), "{after}");
    }
}

fn wrong_calls_say_what_is_wrong(device: Device) {
    let storm = GpuBuffer::builder(&Series::open("data/storm").unwrap()).device(device);
    assert_refused(storm.clone().build(), &["3 data variables", "T, U, V"]);
    assert_refused(storm.clone().variables(["T", "T"]).build(), &["T is named twice"]);
    let lat = |is_static| Channel::new("lat").treat_as_static(is_static);
    assert_refused(
        storm.clone().variables(["T".into(), lat(false)]).build(),
        &["step 0", "lat", "T is at 2020"],
    );
    assert_refused(storm.clone().variables([lat(true)]).build(), &["must not be static"]);
    assert_refused(
        storm.clone().variables([Channel::new("T").select("z", ..)]).build(),
        &["lev, lat, lon"],
    );
    assert_refused(
        storm.clone().variables([Channel::new("T").select("lev", 0..7)]).build(),
        &["0:7", "6"],
    );
    let storm = storm.variables(["T"]).output(Output::F64);
    assert_refused(storm.clone().slots(0).build(), &["slots", "zero"]);
    assert_refused(storm.clone().threads(0).build(), &["threads", "zero"]);

    let buffer = storm.build().unwrap();
    assert_refused(buffer.load_file(4, 0), &["no file 4", "has 4"]);
    assert_refused(buffer.size(usize::MAX), &["no file"]);
    assert_refused(buffer.load_file(0, 3), &["no slot 3", "has 3"]);
    assert_refused(buffer.handle(3), &["no slot 3"]);
    assert_refused(buffer.load_steps(25..30, 0), &["25:30", "29"]);
    assert_refused(buffer.load_steps(Span::from(0..2).step_by(0), 0), &["stride of zero"]);
    let handle = buffer.load_file(0, 0).unwrap().handle().unwrap();
    assert_refused(handle.field("U"), &["\"U\"", "loads: T"]);
    assert_refused(handle.field("T").unwrap().to_vec::<f32>(), &["T holds f64, not f32"]);
}

fn views_are_lent_only_to_streams_of_their_device(device: Device) {
    let folder = Folder::with_series(&[2]);
    let buffer = GpuBuffer::builder(&Series::open(folder.path()).unwrap())
        .device(device.clone())
        .build()
        .unwrap();
    let handle = buffer.load_file(0, 0).unwrap().handle().unwrap();
    let field = handle.field("v").unwrap();
    let seen = field
        .on::<f32, _>(&device.stream().unwrap(), |view| crate::support::read_view(&device, view));
    assert_eq!(seen.unwrap(), numbered(0..2));
    assert_eq!(field.as_slice::<f32>().unwrap(), device.is_host().then_some(&numbered(0..2)[..]));

    // SAFETY: null is the legacy default stream.
    let cuda_stream = unsafe { ncfeed::RawStream::new(std::ptr::null_mut()) };
    assert_eq!(field.on::<f32, _>(&cuda_stream, |_| ()).is_ok(), !device.is_host());
    assert_eq!(
        field.on::<f32, _>(&Device::host().stream().unwrap(), |_| ()).is_ok(),
        device.is_host()
    );
}

#[test]
#[cfg(not(feature = "cuda"))]
fn cuda_is_never_silently_replaced_by_the_host() {
    assert_refused("cuda:0".parse::<Device>(), &["cuda:0", "`cuda` feature"]);
    assert!(Device::auto().unwrap().is_host());
}

fn a_load_that_starts_late_overtakes_those_asked_for_after_it(device: Device) {
    let (folder, reads) = (Folder::with_scattered_series(&[1, 2, 3, 2]), Reads::default());
    let builder = GpuBuffer::builder(&Series::open(folder.path()).unwrap()).device(device);
    let buffer = reads.attach(builder.slots(3).threads(1).inflate(Inflate::Cpu)).build().unwrap();
    let lease = buffer.load_file(0, 0).unwrap().handle().unwrap();
    reads.hold(2);
    let tickets = [0, 1, 2].map(|slot| buffer.load_file(slot + 1, slot).unwrap());
    reads.wait_until_begun(2);
    drop(lease);
    assert!(tickets[0].try_handle().unwrap().is_none());
    reads.release(2);
    for (ticket, steps) in tickets.iter().zip([1..3, 3..6, 6..8]) {
        assert_eq!(values(&ticket.handle().unwrap()), numbered(steps));
    }
    assert_eq!(reads.order(), [0, 2, 1, 1, 2, 2, 3, 3]);
}
