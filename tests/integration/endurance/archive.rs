//! Two variables in files of every kind, and the values that they must give.

use std::path::{Path, PathBuf};

use ncfeed::{Batch, DataHandle, Field, Frame, Reader, Result, Series, Time};
use parking_lot::Mutex;

use crate::support::{Folder, Format, Spec};

pub const VARIABLES: [&str; 2] = ["v", "w"];
pub const GRID: [usize; 2] = [16, 32];
pub const FRAME_LEN: usize = GRID[0] * GRID[1];
/// The steps in each file of `v`.
pub const FILE_STEPS: [usize; 6] = [4, 6, 3, 5, 1, 5];
pub const STEPS: usize = 24;
/// The number of steps at the start whose files are never harmed.
pub const SAFE_STEPS: usize = 4;

pub struct Archive {
    folder: Folder,
    /// Each with its bytes. The first of each variable come first.
    files: Vec<(PathBuf, Vec<u8>)>,
    changing: Mutex<()>,
}

impl Archive {
    pub fn write() -> Self {
        let kinds: [fn(Spec) -> Spec; 6] = [
            |spec| spec.deflate(&[1, 8, 32]),
            |spec| spec.deflate(&[4, 5, 12]),
            |spec| spec.format(Format::Cdf2),
            |spec| Spec { unlimited: false, ..spec },
            |spec| spec.deflate(&[1, 16, 32]),
            |spec| Spec { chunks: Some(vec![2, 16, 16]), ..spec },
        ];
        let (folder, mut files) = (Folder::new(), Vec::new());
        for (name, lengths) in VARIABLES.into_iter().zip([&FILE_STEPS[..], &[8; 3]]) {
            let mut first = 0;
            for (number, &steps) in lengths.iter().enumerate() {
                let spec = Spec::new(&[steps, GRID[0], GRID[1]]).named(name).first_hour(first);
                let path = folder.join(&format!("{name}_{number}.nc"));
                kinds[number](spec).write(&path, &values(name, first..first + steps));
                files.push((number, path));
                first += steps;
            }
        }
        files.sort();
        let files = files.into_iter().map(|(_, path)| (path.clone(), std::fs::read(path).unwrap()));
        Self { files: files.collect(), folder, changing: Mutex::default() }
    }

    /// By name, so that a file that is gone is an error.
    pub fn open(&self, reader: Reader) -> Result<Series> {
        Series::builder().reader(reader).open(self.files.iter().map(|(path, _)| path))
    }

    /// It is a NetCDF-4 file.
    pub fn first_path(&self) -> &Path {
        &self.files[0].0
    }

    /// Any number stands for some file.
    fn victim(&self, number: usize) -> &(PathBuf, Vec<u8>) {
        let exposed = &self.files[VARIABLES.len()..];
        &exposed[number % exposed.len()]
    }

    pub fn delete(&self, number: usize) {
        drop(std::fs::remove_file(&self.victim(number).0));
    }

    /// A file that was cut never grows again: that would fill it with zeros.
    pub fn cut_short(&self, number: usize, percent: usize) {
        // libhdf5 can hang on a file that shrinks in the midst of one of its calls.
        let _turn = (self.changing.lock(), hdf5_metno_sys::LOCK.lock());
        if let Ok(file) = std::fs::File::options().write(true).open(&self.victim(number).0) {
            file.set_len(file.metadata().unwrap().len() * percent as u64 / 100).unwrap();
        }
    }

    /// Fetches again what is gone or short, as a download would.
    pub fn repair(&self) {
        let _turn = self.changing.lock();
        for (path, bytes) in &self.files {
            if !path.metadata().is_ok_and(|about| about.len() == bytes.len() as u64) {
                std::fs::write(self.folder.join("part"), bytes).unwrap();
                std::fs::rename(self.folder.join("part"), path).unwrap();
            }
        }
    }
}

/// No two in the archive are alike, and none is zero.
pub fn values(name: &str, steps: impl IntoIterator<Item = usize>) -> Vec<f32> {
    let sign = if name == VARIABLES[0] { 1.0 } else { -1.0 };
    let frame = |step: usize| (1..=FRAME_LEN).map(move |at| sign * (1000 * step + at) as f32);
    steps.into_iter().flat_map(frame).collect()
}

#[track_caller]
pub fn assert_values(actual: &[f32], name: &str, steps: &[usize]) {
    let expected = values(name, steps.iter().copied());
    let wrong = actual.iter().zip(&expected).position(|(a, b)| a != b);
    let wrong = wrong.map(|at| (at, actual[at], expected[at]));
    assert_eq!((wrong, actual.len()), (None, expected.len()), "{name} at steps {steps:?}");
}

fn assert_time(time: Option<Time>, step: usize) {
    assert_eq!(time.unwrap().to_string(), format!("2020-01-01T{step:02}:00:00"));
}

fn check_field(field: &Field<'_>, steps: &[usize]) -> Result<()> {
    field.to_vec().map(|values| assert_values(&values, field.name(), steps))
}

pub fn check_handle(handle: &DataHandle) -> Result<()> {
    let steps: Vec<usize> = handle.steps().collect();
    handle.times().zip(&steps).for_each(|(time, &step)| assert_time(time, step));
    handle.fields().try_for_each(|field| check_field(&field, &steps))
}

pub fn check_frame(frame: &Frame) -> Result<()> {
    assert_time(frame.time(), frame.step());
    frame.fields().try_for_each(|field| check_field(&field, &[frame.step()]))
}

pub fn check_batch(batch: &Batch) -> Result<()> {
    let all = batch.to_vec::<f32>()?;
    let mut planes = all.chunks(FRAME_LEN);
    for step in batch.steps().flatten() {
        batch
            .channels()
            .for_each(|(name, _)| assert_values(planes.next().unwrap(), name, &[*step]));
    }
    assert!(planes.next().is_none());
    Ok(())
}
