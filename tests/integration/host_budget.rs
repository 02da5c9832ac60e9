//! The default budget of the host back end, where processes share a machine.

use ncfeed::testing::FaultInjectingBackend;
use ncfeed::{Frames, FramesBuilder, Series, Shuffle};

use crate::support::{Folder, Spec, assert_refused};

const STEPS: usize = 128;
const FRAME_LEN: usize = 1 << 14;
const SERIES_BYTES: usize = STEPS * FRAME_LEN * size_of::<f32>();

/// 8 MiB, in which each value is the number of its step.
fn options(folder: &Folder) -> FramesBuilder {
    let values: Vec<f32> = (0..STEPS * FRAME_LEN).map(|at| (at / FRAME_LEN) as f32).collect();
    let path = Spec::new(&[STEPS, FRAME_LEN]).write(&folder.join("a.nc"), &values);
    Frames::builder(&Series::open(path).unwrap()).threads(1)
}

fn with_free_memory(options: &FramesBuilder, bytes: usize) -> FramesBuilder {
    options.clone().device(FaultInjectingBackend::default().with_memory_limit(bytes).open())
}

/// The steps that are left, each checked against its values.
fn play(frames: Frames) -> Vec<usize> {
    let checked_step = |window: ncfeed::Result<ncfeed::Window>| {
        let frame = &window.unwrap()[0];
        let values = frame.field("v").unwrap().to_vec::<f32>().unwrap();
        assert!(values == [frame.step() as f32; FRAME_LEN]);
        frame.step()
    };
    frames.map(checked_step).collect()
}

#[test]
fn ranks_divide_the_free_memory() {
    let folder = Folder::new();
    let options = options(&folder).shuffle(Shuffle::Exact, 1);
    let free = 4 * SERIES_BYTES;
    for ranks in [1, 8] {
        let frames = with_free_memory(&options, free).share_node(0, ranks).build().unwrap();
        let bytes = frames.metrics().device_bytes() as usize;
        assert!((free / 8 / ranks..=free / 4 / ranks).contains(&bytes), "{bytes} for {ranks}");
    }
}

#[test]
fn a_ring_that_needs_more_than_a_quarter_of_its_share_may_take_half() {
    let folder = Folder::new();
    let options = options(&folder).share_node(0, 8);
    let batch_bytes = SERIES_BYTES / 4;
    let batches = |share| with_free_memory(&options, 8 * share).batches(STEPS / 4);
    assert_eq!(batches(5 * batch_bytes).unwrap().map(Result::unwrap).count(), 4);
    assert_refused(batches(4 * batch_bytes), &["raise the memory budget"]);
}

#[test]
fn a_block_wise_shuffle_keeps_its_order_and_its_positions_in_a_small_share() {
    let folder = Folder::new();
    let options = options(&folder).shuffle(Shuffle::Blocks, 1);
    let mut roomy = with_free_memory(&options, 16 << 30).build().unwrap();
    assert!(roomy.metrics().device_bytes() as usize > SERIES_BYTES);
    roomy.nth(9).unwrap().unwrap();

    let mut tight = with_free_memory(&options, 4 * SERIES_BYTES).share_node(0, 8).build().unwrap();
    assert!(tight.metrics().device_bytes() as usize <= SERIES_BYTES / 8);
    tight.resume(&roomy.current_position()).unwrap();
    assert_eq!(play(tight), play(roomy));
}
