//! A place in an order, as a line of text that can be stored.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;
use std::sync::Arc;

use crate::dataset::ResolvedChannel;
use crate::frames::order::random::Random;
use crate::frames::prefetch::schedule::{Cursor, Schedule};
use crate::{Error, Result};

const FORMAT: &str = "ncfeed-position";
const VERSION: &str = "1";
const KEYS: [&str; 7] =
    ["epoch", "passed", "reversed", "world_size", "series", "windows", "shuffle"];

/// Where [`Frames`](crate::Frames) have got to. It prints as one line, and parses from it.
///
/// It belongs to the files' names and times, the choice of windows, the shuffle and the world size.
/// The files may move to another folder, and any rank may resume it.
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
    cursor: Cursor,
    is_reversed: bool,
    world_size: usize,
    prints: Fingerprints,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Fingerprints {
    series: u64,
    windows: u64,
    shuffle: u64,
}

impl Fingerprints {
    pub fn new(channels: &[Arc<ResolvedChannel>], schedule: &Schedule) -> Self {
        let series = channels.iter().flat_map(|channel| {
            let names =
                channel.steps.paths().map(|path| path.file_name().unwrap_or_default().as_bytes());
            let names = names.map(|name| Random::of(name.iter().map(|&byte| byte.into())).draw());
            names.chain(channel.steps.by_file().map(|steps| steps.end as u64))
        });
        let lead = crate::buffer::lead(channels);
        let times =
            (0..lead.steps.len()).filter_map(|step| lead.steps.time(step)).flat_map(|time| {
                let (year, month, day) = time.date();
                [year as u64, month.into(), day.into(), time.time_of_day().as_micros() as u64]
            });
        Self {
            series: Random::of(series.chain(times)).draw(),
            windows: schedule.windows.fingerprint(),
            shuffle: schedule.order.fingerprint(),
        }
    }
}

impl Position {
    pub(crate) fn new(cursor: Cursor, schedule: &Schedule, prints: Fingerprints) -> Self {
        Self {
            cursor,
            is_reversed: schedule.is_reversed(),
            world_size: schedule.order.shard.world_size,
            prints,
        }
    }

    /// The epoch that it lies in.
    pub fn epoch(&self) -> u64 {
        self.cursor.epoch
    }

    /// How many windows of that epoch lie before it, given or skipped.
    pub fn passed(&self) -> usize {
        self.cursor.passed
    }

    /// Moves `schedule` here, if this belongs to it.
    pub(crate) fn resume(&self, schedule: &mut Schedule, prints: Fingerprints) -> Result<()> {
        let (world_size, len) = (schedule.order.shard.world_size, schedule.order.len());
        let cause = if self.world_size != world_size {
            format!("it is for a world size of {}, not {world_size}", self.world_size)
        } else if self.prints.series != prints.series {
            "the series has changed: the channels have other files, steps or times; a file that is \
             gone or was skipped at opening counts too"
                .into()
        } else if self.prints.windows != prints.windows {
            "it is for another choice of steps or windows".into()
        } else if self.prints.shuffle != prints.shuffle {
            "it is for another shuffle: the kind, the seed and `equal_shards` must be the same, and for a block-wise \
             one the memory budget and the size of frames and batches too".into()
        } else if self.cursor.passed > len {
            format!("it lies outside the {len} windows of an epoch")
        } else {
            schedule.go_to(self.cursor, self.is_reversed);
            return Ok(());
        };
        Err(Error::WrongPosition { cause })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cursor, is_reversed, world_size, prints } = self;
        let values = [
            cursor.epoch,
            cursor.passed as u64,
            u64::from(*is_reversed),
            *world_size as u64,
            prints.series,
            prints.windows,
            prints.shuffle,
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
            let found = words
                .next()
                .and_then(|word| word.strip_prefix(key)?.strip_prefix('=')?.parse().ok());
            *value = found.ok_or_else(|| refusal(format!("its {key} is missing or no number")))?;
        }
        let [epoch, passed, reversed, world_size, series, windows, shuffle] = values;
        if words.next().is_some() || reversed > 1 {
            return Err(refusal("it has been altered".into()));
        }
        Ok(Self {
            cursor: Cursor::at(epoch, passed as usize),
            is_reversed: reversed == 1,
            world_size: world_size as usize,
            prints: Fingerprints { series, windows, shuffle },
        })
    }
}
