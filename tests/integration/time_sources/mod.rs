//! Each way in which models and archives state their times, and the options that name one.

mod options;
mod variables;
mod whole_file;

use std::path::{Path, PathBuf};

use ncfeed::{Align, Device, GpuBuffer, Output, Series, SeriesBuilder, StepDim, Time};
use netcdf::types::{NcTypeDescriptor, NcVariableType};

use crate::support::{BOTH_PATHS, Folder, Format, Spec, assert_refused, load};

const HOURS: (&str, &str) = ("units", "hours since 2020-01-01");
const MJD: (&str, &str) = ("units", "days since 1858-11-17 00:00:00");

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Char(u8);

// SAFETY: one byte, as NetCDF's `char` is.
unsafe impl NcTypeDescriptor for Char {
    fn type_descriptor() -> NcVariableType {
        NcVariableType::Char
    }
}

type Attributes<'a> = &'a [(&'a str, &'a str)];

/// Writes a file variable by variable. The dimension `record` is unlimited.
struct Writer {
    file: netcdf::FileMut,
    is_classic: bool,
}

impl Writer {
    fn new(folder: &Folder, name: &str, dimensions: &[(&str, usize)]) -> Self {
        Self::in_format(Format::Netcdf4, &folder.join(name), dimensions)
    }

    fn in_format(format: Format, path: &Path, dimensions: &[(&str, usize)]) -> Self {
        let mut file = format.create(path);
        for &(name, len) in dimensions.iter().chain(&[("x", 3)]) {
            file.add_dimension(name, if name == "record" { 0 } else { len }).unwrap();
        }
        Self { file, is_classic: !matches!(format, Format::Netcdf4) }
    }

    fn global(mut self, attributes: Attributes<'_>) -> Self {
        for &(name, text) in attributes {
            self.file.add_attribute(name, text).unwrap();
        }
        self
    }

    /// `declaration` is the variable's name and those of its dimensions.
    fn add<T: NcTypeDescriptor + Copy>(
        mut self,
        declaration: &str,
        values: &[T],
        attributes: Attributes<'_>,
    ) -> Self {
        let words: Vec<&str> = declaration.split(' ').collect();
        let mut variable = self.file.add_variable::<T>(words[0], &words[1..]).unwrap();
        for &(name, text) in attributes {
            variable.put_attribute(name, text).unwrap();
        }
        let mut extents: Vec<_> = variable.dimensions().iter().map(|dim| 0..dim.len()).collect();
        if let [outer, inner @ ..] = &mut extents[..] {
            outer.end = values.len() / inner.iter().map(|range| range.end).product::<usize>();
        }
        if self.is_classic {
            self.file.enddef().unwrap();
        }
        self.file.variable_mut(words[0]).unwrap().put_values(values, extents).unwrap();
        if self.is_classic {
            self.file.redef().unwrap();
        }
        self
    }

    fn text(mut self, declaration: &str, rows: &[&str]) -> Self {
        if self.file.dimension("chars").is_none() {
            self.file.add_dimension("chars", 32).unwrap();
        }
        let padded: String = rows.iter().map(|row| format!("{row:32}")).collect();
        let chars: Vec<Char> = padded.bytes().map(Char).collect();
        self.add(&format!("{declaration} chars"), &chars, &[])
    }

    fn strings(mut self, name: &str, dimension: &str, rows: &[&str]) -> Self {
        let mut variable = self.file.add_string_variable(name, &[dimension]).unwrap();
        for (index, row) in rows.iter().enumerate() {
            variable.put_string(row, index).unwrap();
        }
        self
    }

    /// Adds `v`, with this many steps along `dimension`, and closes the file.
    fn data(self, dimension: &str, steps: usize, attributes: Attributes<'_>) {
        self.add(&format!("v {dimension} x"), &vec![1f32; 3 * steps], attributes);
    }

    /// Adds a variable without a time dimension, and closes the file.
    fn snapshot(self, name: &str, value: f32) {
        self.add(&format!("{name} x"), &[value; 3], &[]);
    }
}

fn times_of(series: &Series, name: &str) -> Vec<Option<Time>> {
    let steps = series.steps(name).unwrap();
    (0..steps.len()).map(|step| steps.time(step)).collect()
}

/// Both read paths give `v` these times, where an empty string means no time.
#[track_caller]
fn assert_times_with(options: SeriesBuilder, path: &Path, expected: &[&str]) -> Series {
    let parse = |text: &&str| (!text.is_empty()).then(|| text.parse().unwrap());
    let expected: Vec<Option<Time>> = expected.iter().map(parse).collect();
    let [direct, library] =
        BOTH_PATHS.map(|reader| options.clone().reader(reader).open([path]).unwrap());
    assert_eq!(times_of(&direct, "v"), expected);
    assert_eq!(times_of(&library, "v"), expected);
    direct
}

#[track_caller]
fn assert_times(folder: &Folder, expected: &[&str]) -> Series {
    assert_times_with(Series::builder(), folder.path(), expected)
}

fn records(folder: &Folder) -> Writer {
    Writer::new(folder, "a.nc", &[("record", 0)])
}

fn fixture(name: &str) -> PathBuf {
    Path::new("tests/fixtures/times").join(name)
}

fn build(series: &Series, names: &[&str]) -> ncfeed::Result<GpuBuffer> {
    GpuBuffer::builder(series).variables(names.iter().copied()).device(Device::host()).build()
}

fn with_coverage(folder: &Folder, name: &str, start: &str) -> Writer {
    Writer::new(folder, name, &[("time", 1)]).global(&[("time_coverage_start", start)])
}

/// The first value of each step of `v`.
fn step_values(series: &Series) -> Vec<f32> {
    let values: Vec<f32> = load(series, "v", Output::F32, &Device::host()).unwrap();
    values.into_iter().step_by(3).collect()
}

fn write_ioapi(folder: &Folder, steps: usize, flags: &[i32]) {
    let dimensions = [("TSTEP", steps), ("VAR", 2), ("DATE-TIME", 2)];
    Writer::in_format(Format::Cdf2, &folder.join("a.nc"), &dimensions)
        .add("TFLAG TSTEP VAR DATE-TIME", flags, &[("units", "<YYYYDDD,HHMMSS>")])
        .data("TSTEP", steps, &[]);
}
