//! A place in the order of windows, and its saved form: one line of text.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::str::{FromStr, SplitWhitespace};
use std::sync::Arc;

use super::epoch::EpochOrder;
use super::random::{fingerprint, prefix_fingerprints};
use super::sources::Sources;
use crate::dataset::ResolvedChannel;
use crate::{Error, Result, Steps, Time};

const FORMAT: &str = "ncfeed-position";
const KEYS: [&str; 7] =
    ["epoch", "passed", "reversed", "world_size", "series", "windows", "shuffle"];
/// Version 2 goes on with these, and then with a word `after=WORLD_SIZE:PASSED` for each earlier leg.
const EXTENT_KEYS: [&str; 5] = ["count", "steps", "content", "batch", "equal"];
const LEG_KEY: &str = "after";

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
/// A position is valid for the same file names and times, the same windows and the same shuffle. The files
/// may move to another folder, later files may arrive, and any rank of any world size may resume it.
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
    /// Of the order in which the epoch began.
    pub(crate) fingerprints: Fingerprints,
    /// `None` in version 1 of the format.
    pub(crate) extent: Option<Extent>,
}

/// What it takes to rebuild an epoch's order from a longer series, or for another world size.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Extent {
    /// In all shards together.
    pub window_count: usize,
    /// The steps of all sources, chosen or not. More steps tell later files from other options.
    pub step_count: usize,
    /// The [`content_fingerprint`] of the windows.
    pub content: u64,
    /// When the epoch began.
    pub batch_size: usize,
    /// In the present leg.
    pub has_equal_shards: bool,
    pub earlier_legs: Vec<Leg>,
}

/// A part of an epoch that was played with one world size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Leg {
    pub world_size: usize,
    /// The windows that each rank passed.
    pub passed: usize,
}

/// Hashes of what decides the order. There are three, so that a refusal can say what has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Fingerprints {
    pub(super) series: u64,
    pub(super) windows: u64,
    pub(super) shuffle: u64,
}

impl Fingerprints {
    pub fn new(channels: &[Arc<ResolvedChannel>], sources: &Sources, order: &EpochOrder) -> Self {
        Self {
            series: series_fingerprint(channels),
            windows: sources.fingerprint(),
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

/// A hash of the steps of each window, and of the time and the file's name of each such step. Steps that no
/// window has do not count.
pub(super) fn content_fingerprint(channels: &[Arc<ResolvedChannel>], sources: &Sources) -> u64 {
    fingerprint(sources.iter().flat_map(|source| {
        let windows = &source.windows;
        let steps = &channels[source.channels[0]].steps;
        let name_hashes: Vec<u64> = steps.paths().map(name_fingerprint).collect();
        let of_step = move |&step: &usize| {
            let name_hash = steps.locate(step).map_or(0, |(file, _)| name_hashes[file]);
            [step as u64, name_hash]
                .into_iter()
                .chain(steps.time(step).into_iter().flat_map(time_fields))
        };
        let used_indices = (0..windows.len()).flat_map(|window| windows.used_indices(window));
        windows.used_steps.iter().flat_map(of_step).chain(used_indices.map(|index| index as u64))
    }))
}

fn name_fingerprint(path: &Path) -> u64 {
    fingerprint(path.file_name().unwrap_or_default().as_bytes().iter().map(|&byte| byte.into()))
}

fn time_fields(time: Time) -> [u64; 4] {
    let (year, month, day) = time.date();
    [year as u64, month.into(), day.into(), time.time_of_day().as_micros() as u64]
}

fn file_numbers(channels: &[Arc<ResolvedChannel>]) -> impl Iterator<Item = u64> {
    channels.iter().flat_map(|channel| {
        let name_hashes = channel.steps.paths().map(name_fingerprint);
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
    (0..steps.len()).filter_map(move |step| time_of(steps, step)).flat_map(time_fields)
}

impl Position {
    /// The epoch that the position lies in.
    pub fn epoch(&self) -> u64 {
        self.cursor.epoch
    }

    /// How many windows of that epoch lie before the position, given or skipped. After a change of the world
    /// size, they count from that change.
    pub fn passed(&self) -> usize {
        self.cursor.passed
    }

    pub(super) fn earlier_legs(&self) -> &[Leg] {
        self.extent.as_ref().map_or(&[], |extent| &extent.earlier_legs)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cursor, is_reversed, world_size, fingerprints, extent } = self;
        let values = [
            cursor.epoch,
            cursor.passed as u64,
            u64::from(*is_reversed),
            *world_size as u64,
            fingerprints.series,
            fingerprints.windows,
            fingerprints.shuffle,
        ];
        write!(f, "{FORMAT}/{}", if extent.is_some() { 2 } else { 1 })?;
        KEYS.iter().zip(values).try_for_each(|(key, value)| write!(f, " {key}={value}"))?;

        let Some(extent) = extent else { return Ok(()) };
        let values = [
            extent.window_count as u64,
            extent.step_count as u64,
            extent.content,
            extent.batch_size as u64,
            u64::from(extent.has_equal_shards),
        ];
        EXTENT_KEYS.iter().zip(values).try_for_each(|(key, value)| write!(f, " {key}={value}"))?;
        let mut legs = extent.earlier_legs.iter();
        legs.try_for_each(|Leg { world_size, passed }| {
            write!(f, " {LEG_KEY}={world_size}:{passed}")
        })
    }
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_position(text).map_err(|cause| Error::WrongPosition { cause })
    }
}

const ALTERED: &str = "it has been altered";

fn parse_position(text: &str) -> Result<Position, String> {
    let mut words = text.split_whitespace();
    let has_extent = match words.next().and_then(|word| word.split_once('/')) {
        Some((FORMAT, "1")) => false,
        Some((FORMAT, "2")) => true,
        Some((FORMAT, version)) => {
            return Err(format!(
                "it has version {version:?} of the format, and this ncfeed reads 1 and 2"
            ));
        }
        _ => return Err(format!("it does not start with {FORMAT}/")),
    };
    let [epoch, passed, reversed, world_size, series, windows, shuffle] =
        parse_numbers(KEYS, &mut words)?;
    let extent = has_extent.then(|| parse_extent(&mut words)).transpose()?;
    if words.next().is_some() || reversed > 1 {
        return Err(ALTERED.into());
    }
    Ok(Position {
        cursor: Cursor { epoch, passed: passed as usize },
        is_reversed: reversed == 1,
        world_size: world_size as usize,
        fingerprints: Fingerprints { series, windows, shuffle },
        extent,
    })
}

fn parse_extent(words: &mut SplitWhitespace<'_>) -> Result<Extent, String> {
    let [window_count, step_count, content, batch_size, equal] = parse_numbers(EXTENT_KEYS, words)?;
    let parse_leg = |word: &str| {
        let (world_size, passed) = value_of(LEG_KEY, word)?.split_once(':')?;
        Some(Leg { world_size: world_size.parse().ok()?, passed: passed.parse().ok()? })
    };
    let earlier_legs = words.map(parse_leg).collect::<Option<_>>().filter(|_| equal <= 1);
    Ok(Extent {
        window_count: window_count as usize,
        step_count: step_count as usize,
        content,
        batch_size: batch_size as usize,
        has_equal_shards: equal == 1,
        earlier_legs: earlier_legs.ok_or(ALTERED)?,
    })
}

/// Takes a word `key=number` for each key in turn.
fn parse_numbers<const N: usize>(
    keys: [&str; N],
    words: &mut SplitWhitespace<'_>,
) -> Result<[u64; N], String> {
    let mut numbers = [0; N];
    for (key, number) in keys.iter().zip(&mut numbers) {
        let parsed = words.next().and_then(|word| value_of(key, word)?.parse().ok());
        *number = parsed.ok_or_else(|| format!("its {key} is missing or no number"))?;
    }
    Ok(numbers)
}

fn value_of<'a>(key: &str, word: &'a str) -> Option<&'a str> {
    word.strip_prefix(key)?.strip_prefix('=')
}
