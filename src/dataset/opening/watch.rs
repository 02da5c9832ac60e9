//! Watches a series that a program is writing: when to look at its files, and what has arrived.

use std::path::Path;
use std::time::{Duration, Instant};

use super::complete_files::{CompleteFiles, version_at_rest};
use crate::dataset::catalog::{Origin, Scan, Series, SeriesBuilder};
use crate::store::CancelFlag;
use crate::{Error, Result};

const MIN_PAUSE: Duration = Duration::from_millis(2);
const MAX_PAUSE: Duration = Duration::from_millis(100);
/// While nothing arrives, a pause is at least so many times as long as a look.
const PAUSE_PER_LOOK: u32 = 4;
const WAIT_BEFORE_WARNING: Duration = Duration::from_secs(10);

pub(crate) struct SeriesWatch {
    series: Series,
    /// One for each scan.
    files: Vec<CompleteFiles>,
    /// Whether `series` lacks something that `files` have.
    is_outdated: bool,
    pacing: Pacing,
}

impl SeriesWatch {
    pub fn new(series: &Series, cancel: CancelFlag) -> Result<Self> {
        let files = series.scans.iter().map(|scan| {
            let options = SeriesBuilder { cancel: cancel.clone(), ..scan.options.clone() };
            CompleteFiles::new(options, scan.origin.clone(), &scan.files)
        });
        let files = files.collect::<Result<_>>()?;
        Ok(Self { series: series.clone(), files, is_outdated: true, pacing: Pacing::new() })
    }

    /// The series with all that is complete now. It is a clone of the last one if nothing has changed.
    pub fn look(&mut self) -> Result<Series> {
        let start = Instant::now();
        for files in &mut self.files {
            self.is_outdated |= files.update()?;
        }
        if !self.is_outdated {
            self.pacing
                .note_nothing(start, self.files.iter().find_map(|files| files.awaited.as_ref()));
            return Ok(self.series.clone());
        }
        let mut scans = Vec::new();
        for (files, earlier) in self.files.iter().zip(self.series.scans.iter()) {
            let scan = files.to_scan()?.expect("a series has files, and none is forgotten");
            scans.push(Scan { prefix: earlier.prefix.clone(), ..scan });
        }
        self.series = self.series.with_scans(scans)?;
        self.is_outdated = false;
        self.pacing = Pacing::new();
        Ok(self.series.clone())
    }

    /// How long to wait before the next look.
    pub fn pause(&self) -> Duration {
        self.pacing.pause
    }
}

impl Series {
    /// Whether both come from one scan.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        std::sync::Arc::ptr_eq(&self.scans, &other.scans)
    }

    /// Whether a program is writing this file of the series, or has done so since it was scanned.
    pub(crate) fn is_written_to(&self, path: &Path) -> bool {
        let mut files =
            self.files().filter(|file| file.path() == path && !file.metadata.is_remote());
        files.any(|file| match version_at_rest(&file.metadata.location()) {
            Ok(version) => version != file.metadata.version,
            Err(error) => matches!(error, Error::BeingWritten { .. }),
        })
    }
}

/// The scan of the complete files, as soon as there is one.
pub(super) fn wait_for_first_scan(options: SeriesBuilder, origin: Origin) -> Result<Scan> {
    if origin.sources.is_empty() {
        return Err(Error::InvalidArgument("a series needs at least one file".into()));
    }
    let cancel = options.cancel.clone();
    let mut files = CompleteFiles::new(options, origin, &[])?;
    let mut pacing = Pacing::new();
    while !cancel.is_cancelled() {
        let start = Instant::now();
        files.update()?;
        if let Some(scan) = files.to_scan()? {
            return Ok(scan);
        }
        pacing.note_nothing(start, files.awaited.as_ref());
        std::thread::sleep(pacing.pause);
    }
    Err(Error::Cancelled)
}

/// Looks less often the longer nothing arrives, and says once what a long wait is for.
struct Pacing {
    pause: Duration,
    /// Since when every look has found a file incomplete.
    waiting_since: Option<Instant>,
    has_warned: bool,
}

impl Pacing {
    fn new() -> Self {
        Self { pause: MIN_PAUSE, waiting_since: None, has_warned: false }
    }

    fn note_nothing(&mut self, look_start: Instant, awaited: Option<&Error>) {
        self.pause = (2 * self.pause).min(MAX_PAUSE).max(PAUSE_PER_LOOK * look_start.elapsed());
        self.waiting_since = awaited.and(self.waiting_since.or(Some(look_start)));
        if let Some((error, since)) = awaited.zip(self.waiting_since)
            && since.elapsed() >= WAIT_BEFORE_WARNING
            && !std::mem::replace(&mut self.has_warned, true)
        {
            log::warn!("waiting for {error}");
        }
    }
}
