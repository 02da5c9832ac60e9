//! One thread of a stress run, and what it shares with the others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ncfeed::{Cache, Device, Field, GpuBuffer, HostArray, Pending, Reader, Result, Series, Stream};
use parking_lot::Mutex;

use super::archive::{Archive, FRAME_LEN, assert_values};
use super::buffers::{self, Slots};
use super::faults::{self, Fault};
use super::playing::Playing;
use crate::support::Random;

pub type Tally = BTreeMap<&'static str, usize>;

pub struct Shared<'a> {
    archive: &'a Archive,
    reader: Reader,
    pub device: Device,
    pub cache: Cache,
    pub series: Mutex<Series>,
    pub buffer: Mutex<Arc<GpuBuffer>>,
}

impl<'a> Shared<'a> {
    pub fn new(archive: &'a Archive, reader: Reader, device: Device, random: &mut Random) -> Self {
        archive.repair();
        let series = archive.open(reader).unwrap();
        Self {
            archive,
            reader,
            cache: Cache::new(&device, (2 + random.below(60)) * 4 * FRAME_LEN),
            buffer: Mutex::new(buffers::build(&series, &device, random).unwrap()),
            series: series.into(),
            device,
        }
    }
}

pub struct Caller<'a> {
    pub shared: &'a Shared<'a>,
    pub random: Random,
    pub slots: Slots,
    pub playing: Playing,
    pub tally: Tally,
    stream: Option<Stream>,
    spare: Option<HostArray<f32>>,
    /// A read that may still be running, with its variable and step.
    late_read: Option<(Pending<HostArray<f32>>, String, usize)>,
}

type Action = fn(&mut Caller<'_>) -> Result<()>;

/// Each with its share of a thousand calls.
const ACTIONS: [(usize, &str, Action); 17] = [
    (150, "load", |own| own.load()),
    (200, "handle", |own| own.handle()),
    (20, "cancel", |own| own.cancel()),
    (70, "drop a handle", |own| own.drop_handle()),
    (20, "size and axis", |own| own.size_and_axis()),
    (4, "replace the buffer", |own| own.replace_buffer()),
    (290, "next", |own| own.next()),
    (70, "seek", |own| own.seek()),
    (15, "turn", |own| own.turn()),
    (15, "set the epoch", |own| own.set_epoch()),
    (20, "resume", |own| own.resume()),
    (70, "drop a window or a batch", |own| own.drop_given()),
    (6, "drop the frames", |own| own.drop_frames()),
    (36, "finish a late read", |own| own.finish_late_read()),
    (4, "clear the cache", |own| {
        own.shared.cache.clear();
        Ok(())
    }),
    (5, "harm a file", |own| own.harm_a_file()),
    (5, "open the series", |own| own.open_series()),
];

impl<'a> Caller<'a> {
    pub fn new(shared: &'a Shared<'a>, random: Random) -> Self {
        let (slots, playing, tally) = Default::default();
        Self { shared, random, slots, playing, tally, stream: None, spare: None, late_read: None }
    }

    pub fn act(&mut self, note: impl Fn(&'static str)) {
        let lots = ACTIONS.iter().flat_map(|own| std::iter::repeat_n(own, own.0));
        let (_, name, action) = { lots }.nth(self.random.below(1000)).unwrap();
        note(name);
        self.count("calls");
        let outcome = action(self);
        self.judge(name, outcome);
    }

    /// For when the faults have stopped.
    pub fn finish(mut self) -> Tally {
        let outcome = self.finish_late_read();
        self.judge("the last read", outcome);
        if !faults::is_possible(&[Fault::BrokenStream]) {
            self.assert_plays_again();
        }
        self.tally
    }

    fn judge(&mut self, name: &str, outcome: Result<()>) {
        if let Err(error) = outcome {
            let kind = faults::explain(&error);
            self.count(kind.unwrap_or_else(|| panic!("{name}: nothing explains {error:?}")));
        }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn is_one_in(&mut self, count: usize) -> bool {
        self.random.below(count) == 0
    }

    pub fn short_time(&mut self) -> Duration {
        Duration::from_micros(self.random.below(2000) as u64)
    }

    /// Queues a read of a frame behind a slow kernel. The frame may be dropped before it has run.
    pub fn start_late_read(&mut self, frame: &Field<'_>, step: usize) -> Result<()> {
        if self.late_read.is_some() {
            return Ok(());
        }
        let (device, delay) = (&self.shared.device, self.short_time());
        let stream = self.stream.take().map_or_else(|| device.stream(), Ok)?;
        let into = self.spare.take().map_or_else(|| HostArray::zeros(device, FRAME_LEN), Ok)?;
        stream.call(move || std::thread::sleep(delay))?;
        self.late_read = Some((frame.download(into, &stream)?, frame.name().into(), step));
        self.stream = Some(stream);
        Ok(())
    }

    fn finish_late_read(&mut self) -> Result<()> {
        let Some((pending, name, step)) = self.late_read.take() else { return Ok(()) };
        if self.is_one_in(20) {
            return Ok(());
        }
        let values = pending.wait().inspect_err(|_| self.stream = None)?;
        assert_values(&values, &name, &[step]);
        self.spare = Some(values);
        self.count("right late reads");
        Ok(())
    }

    fn harm_a_file(&mut self) -> Result<()> {
        let (archive, file) = (self.shared.archive, self.random.below(100));
        if faults::strikes(Fault::ShortenedFile) {
            archive.cut_short(file, self.random.below(100));
        } else if faults::strikes(Fault::DeletedFile) {
            archive.delete(file);
        }
        Ok(())
    }

    fn open_series(&mut self) -> Result<()> {
        self.shared.archive.repair();
        let series = self.shared.archive.open(self.shared.reader)?;
        *self.shared.series.lock() = series;
        Ok(())
    }
}
