//! Converts the records of each version to those of the next. Steps, times and order stay as they were saved.

use std::rc::Rc;

use super::sharing::SharedValues;
use super::{v1, v2, v3};

pub(super) fn from_version_1(payload: v1::Payload) -> v2::Payload {
    let mut migrator = Migrator::default();
    Rc::new(Rc::unwrap_or_clone(payload).into_iter().map(|scan| migrator.scan(scan)).collect())
}

/// Version 2 did not keep the folders and globs that were opened, so the files stand for them.
pub(super) fn from_version_2(scans: v2::Payload) -> v3::Payload {
    let origin = |scan: &v2::Scan| v3::Origin {
        sources: scan.files.iter().map(|file| file.metadata.absolute_path.clone()).collect(),
        storage: Vec::new(),
        accepts_copies: false,
    };
    v3::Payload { origins: scans.iter().map(origin).collect(), scans }
}

#[derive(Default)]
struct Migrator {
    converted: SharedValues,
}

impl Migrator {
    fn shared<Old: Clone + 'static, New: 'static>(
        &mut self,
        record: Rc<Old>,
        convert: impl FnOnce(&mut Self, Old) -> New,
    ) -> Rc<New> {
        let record = match Rc::try_unwrap(record) {
            Ok(unshared) => return Rc::new(convert(self, unshared)),
            Err(shared) => shared,
        };
        let address = Rc::as_ptr(&record).cast();
        if let Some(converted) = self.converted.get(address) {
            return converted;
        }
        let converted = Rc::new(convert(self, Old::clone(&record)));
        self.converted.insert(address, record, Rc::clone(&converted));
        converted
    }

    fn scan(&mut self, scan: v1::Scan) -> v2::Scan {
        let files = self.shared(scan.files, |migrator, files| {
            files.into_iter().map(|record| migrator.shared(record, |_, old| file(old))).collect()
        });
        v2::Scan {
            prefix: scan.prefix,
            files,
            skipped: scan.skipped,
            options: options(scan.options),
            kept_times: scan.kept_times,
        }
    }
}

fn file(file: v1::ScannedFile) -> v2::ScannedFile {
    let time_entry = |v1::TimeVariable { index, times }| v2::TimeEntry {
        source: v2::TimeSource::SavedInVersion1 { index },
        times,
        uncorrected: None,
    };
    v2::ScannedFile {
        metadata: file.metadata,
        stepping: file.stepping,
        time_entries: file.time_variables.into_iter().map(time_entry).collect(),
        primary_time_entry: file.primary_time_entry,
        file_time_entry: None,
        coordinates: file.coordinates,
    }
}

fn options(options: v1::Options) -> v2::Options {
    v2::Options {
        read_path: options.read_path,
        step_dim: options.step_dim,
        valid_range: options.valid_range,
        keep_order: options.keep_order,
        allowed: options.allowed.into_iter().map(allow).collect(),
        skip_bad_files: options.skip_bad_files,
        time_var: None,
        time_from_name: None,
        align: false,
        coalesce: None,
        drop_repeats: false,
    }
}

fn allow(difference: v1::Allow) -> v2::Allow {
    match difference {
        v1::Allow::Overlap => v2::Allow::Overlap,
        v1::Allow::Units => v2::Allow::Units,
        v1::Allow::Calendars => v2::Allow::Calendars,
        v1::Allow::Coordinates => v2::Allow::Coordinates,
    }
}
