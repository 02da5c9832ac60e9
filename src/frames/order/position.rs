//! A place in the order of windows, and its saved form: one line of text.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;
use std::sync::Arc;

use super::epoch::EpochOrder;
use super::random::{fingerprint, prefix_fingerprints};
use super::windows::Windows;
use crate::dataset::ResolvedChannel;
use crate::{Error, Result, Steps, Time};

const FORMAT: &str = "ncfeed-position";
const VERSION: &str = "1";
const KEYS: [&str; 7] =
    ["epoch", "passed", "reversed", "world_size", "series", "windows", "shuffle"];

/// A place in an epoch, counted in the direction of play.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub epoch: u64,
    /// How many windows of the epoch have been given or skipped.
    pub passed: usize,
}

impl Cursor {
    pub fn start_of(epoch: u64) -> Self {
        Self { epoch, passed: 0 }
    }
}

/// How far [`Frames`](crate::Frames) have played. It prints as one line, and parses from that line.
///
/// A position is valid for the same file names and times, the same windows, the same shuffle and the
/// same world size. The files may move to another folder, and any rank may resume the position.
///
/// ```
/// use ncfeed::{Frames, Series, Shuffle};
///
/// let series = Series::open("data/packed")?;
/// let options = Frames::builder(&series).shuffle(Shuffle::Blocks, 7);
/// let mut frames = options.clone().build()?;
/// frames.nth(9).unwrap()?;
/// let saved = frames.current_position().to_string();
///
/// let mut resumed = options.build()?;
/// resumed.resume(&saved.parse()?)?;
/// assert_eq!(resumed.next().unwrap()?[0].step(), frames.next().unwrap()?[0].step());
/// # Ok::<(), ncfeed::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    pub(crate) cursor: Cursor,
    pub(crate) is_reversed: bool,
    pub(crate) world_size: usize,
    pub(crate) fingerprints: Fingerprints,
}

/// Hashes of what decides the order. There are three, so that a refusal can say what has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Fingerprints {
    series: u64,
    windows: u64,
    shuffle: u64,
}

impl Fingerprints {
    pub fn new(channels: &[Arc<ResolvedChannel>], windows: &Windows, order: &EpochOrder) -> Self {
        Self {
            series: series_fingerprint(channels),
            windows: windows.fingerprint(),
            shuffle: order.fingerprint(),
        }
    }

    /// The fingerprints to check `position` against. One that ncfeed 0.1 saved holds wherever the
    /// steps are the same, even if they have gained times since, or their rounding was corrected.
    pub fn for_resuming(self, position: &Position, channels: &[Arc<ResolvedChannel>]) -> Self {
        let series = position.fingerprints.series;
        let had_same_steps = || {
            // Files without times came last, so the times that were known then come first now.
            let times = time_numbers(channels, Steps::uncorrected_time);
            let hashes = prefix_fingerprints(file_numbers(channels).chain(times));
            hashes.skip(file_numbers(channels).count() - 1).any(|hash| hash == series)
        };
        if series != self.series && had_same_steps() { Self { series, ..self } } else { self }
    }
}

/// A hash of the names and lengths of each channel's files, and of the times of the steps.
fn series_fingerprint(channels: &[Arc<ResolvedChannel>]) -> u64 {
    fingerprint(file_numbers(channels).chain(time_numbers(channels, Steps::time)))
}

fn file_numbers(channels: &[Arc<ResolvedChannel>]) -> impl Iterator<Item = u64> {
    channels.iter().flat_map(|channel| {
        let name_hashes = channel.steps.paths().map(|path| {
            let name = path.file_name().unwrap_or_default();
            fingerprint(name.as_bytes().iter().map(|&byte| byte.into()))
        });
        let file_ends = channel.steps.by_file().map(|steps| steps.end as u64);
        name_hashes.chain(file_ends)
    })
}

fn time_numbers(
    channels: &[Arc<ResolvedChannel>],
    time_of: fn(&Steps, usize) -> Option<Time>,
) -> impl Iterator<Item = u64> {
    let first_stepped = channels.iter().find(|channel| !channel.is_static);
    let steps = &first_stepped.unwrap_or(&channels[0]).steps;
    (0..steps.len()).filter_map(move |step| time_of(steps, step)).flat_map(|time| {
        let (year, month, day) = time.date();
        [year as u64, month.into(), day.into(), time.time_of_day().as_micros() as u64]
    })
}

impl Position {
    /// The epoch that the position lies in.
    pub fn epoch(&self) -> u64 {
        self.cursor.epoch
    }

    /// How many windows of that epoch lie before the position, given or skipped.
    pub fn passed(&self) -> usize {
        self.cursor.passed
    }

    /// Fails unless the position was saved from the same order, which has these `fingerprints`.
    pub(crate) fn check(&self, order: &EpochOrder, fingerprints: Fingerprints) -> Result<()> {
        let world_size = order.shard.world_size;
        let cause = if self.world_size != world_size {
            format!("it is for a world size of {}, not {world_size}", self.world_size)
        } else if self.fingerprints.series != fingerprints.series {
            "the series has changed: the channels have other files, steps or times; a file that is \
             gone or was skipped at opening counts too"
                .into()
        } else if self.fingerprints.windows != fingerprints.windows {
            "it is for another choice of steps or windows".into()
        } else if self.fingerprints.shuffle != fingerprints.shuffle {
            "it is for another shuffle: the kind, the seed and `equal_shards` must be the same, and \
             for a block-wise one the memory budget and the size of frames and batches too"
                .into()
        } else if self.cursor.passed > order.len() {
            format!("it lies outside the {} windows of an epoch", order.len())
        } else {
            return Ok(());
        };
        Err(Error::WrongPosition { cause })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cursor, is_reversed, world_size, fingerprints } = self;
        let values = [
            cursor.epoch,
            cursor.passed as u64,
            u64::from(*is_reversed),
            *world_size as u64,
            fingerprints.series,
            fingerprints.windows,
            fingerprints.shuffle,
        ];
        write!(f, "{FORMAT}/{VERSION}")?;
        KEYS.iter().zip(values).try_for_each(|(key, value)| write!(f, " {key}={value}"))
    }
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refusal = |cause: String| Error::WrongPosition { cause };
        let mut words = text.split_whitespace();
        match words.next().and_then(|word| word.split_once('/')) {
            Some((FORMAT, VERSION)) => {}
            Some((FORMAT, version)) => {
                return Err(refusal(format!(
                    "it has version {version:?} of the format, and this ncfeed reads {VERSION}"
                )));
            }
            _ => return Err(refusal(format!("it does not start with {FORMAT}/"))),
        }
        let mut values = [0u64; KEYS.len()];
        for (key, value) in KEYS.iter().zip(&mut values) {
            let digits = words.next().and_then(|word| word.strip_prefix(key)?.strip_prefix('='));
            let number = digits.and_then(|digits| digits.parse().ok());
            *value = number.ok_or_else(|| refusal(format!("its {key} is missing or no number")))?;
        }
        let [epoch, passed, reversed, world_size, series, windows, shuffle] = values;
        if words.next().is_some() || reversed > 1 {
            return Err(refusal("it has been altered".into()));
        }
        Ok(Self {
            cursor: Cursor { epoch, passed: passed as usize },
            is_reversed: reversed == 1,
            world_size: world_size as usize,
            fingerprints: Fingerprints { series, windows, shuffle },
        })
    }
}
