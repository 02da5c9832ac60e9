//! All that a file gives, so that two ways to the same file can be compared.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use ncfeed::{Device, Frames, Output, Result, Series};

/// Larger variables are compared in their first steps only.
const MAX_STEPS: usize = 50;

/// Each refers to another file.
pub const NOT_SELF_CONTAINED: [&str; 2] =
    ["tests/fixtures/plain/first_scale_linked.h5", "tests/fixtures/plain/first_scale_virtual.h5"];

/// The example data and the fixtures of every kind of file.
pub fn sample_files() -> Vec<PathBuf> {
    let globs = [
        "data/*/*",
        "tests/fixtures/*.nc",
        "tests/fixtures/*.h5",
        "tests/fixtures/kinds/*",
        "tests/fixtures/plain/*",
    ];
    let mut paths: Vec<_> =
        globs.into_iter().flat_map(|glob| glob::glob(glob).unwrap().flatten()).collect();
    paths.retain(|path| !NOT_SELF_CONTAINED.iter().any(|other| path.ends_with(other)));
    assert!(paths.len() > 30);
    paths
}

pub fn of_local(path: &Path) -> Vec<String> {
    let absolute = std::path::absolute(path).unwrap();
    of(Series::open(&absolute), absolute.to_str().unwrap())
}

/// A line for each variable, with a hash of its times and bits, or its error. `name` is left out of errors.
pub fn of(series: Result<Series>, name: &str) -> Vec<String> {
    let show = |error: ncfeed::Error| error.to_string().replace(name, "FILE");
    let series = match series {
        Ok(series) => series,
        Err(error) => return vec![show(error)],
    };
    let line = |name: &str| format!("{name}: {:?}", hash_of(&series, name).map_err(show));
    series.variables().iter().map(|variable| line(variable.name())).collect()
}

fn hash_of(series: &Series, variable: &str) -> Result<u64> {
    let steps = series.steps(variable)?.len().min(MAX_STEPS);
    let builder = Frames::builder(series).variables([variable]).output(Output::F64).steps(0..steps);
    let mut hasher = DefaultHasher::new();
    for window in builder.device(Device::host()).threads(1).reads(4).memory(256 << 20).build()? {
        let frame = &window?[0];
        frame.time().hash(&mut hasher);
        hasher.write(bytemuck::cast_slice(&frame.field(variable)?.to_vec::<f64>()?));
    }
    Ok(hasher.finish())
}
