//! `ncfeed_series`.

use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::{Arc, OnceLock};

use ncfeed::{Channel, DType, Steps, VariableInfo};
use parking_lot::Mutex;

use crate::args::{
    List, Out, Room, Struct, Text, c_string, free, given, sizable, stated, unknown_option,
    with_stated,
};
use crate::status::{Result, Status, Stop, guard, invalid};

/// Beside the scan, all that C is given pointers into.
pub struct Series {
    pub scan: ncfeed::Series,
    paths: OnceLock<Vec<CString>>,
    variables: OnceLock<Vec<Described>>,
    steps: Mutex<HashMap<Option<String>, Arc<Steps>>>,
}

impl Series {
    fn new(scan: ncfeed::Series) -> Self {
        Self { scan, paths: OnceLock::new(), variables: OnceLock::new(), steps: Mutex::default() }
    }

    fn steps(&self, variable: &Text) -> Result<Arc<Steps>> {
        let (name, mut known) = (variable.optional()?.map(String::from), self.steps.lock());
        if let Some(steps) = known.get(&name) {
            return Ok(Arc::clone(steps));
        }
        let steps =
            name.as_ref().map_or_else(|| self.scan.common_steps(), |it| self.scan.steps(it));
        Ok(Arc::clone(known.entry(name).or_insert(Arc::new(steps?))))
    }
}

struct Described {
    info: VariableInfo,
    name: CString,
    long_name_and_units: [Option<CString>; 2],
    _dimensions: Vec<CString>,
    /// The addresses of those names.
    dimensions: Vec<usize>,
    shape: Vec<usize>,
}

impl Described {
    fn new(info: VariableInfo) -> Self {
        let names: Vec<CString> = info.dimensions().into_iter().map(c_string).collect();
        Self {
            name: c_string(info.name()),
            long_name_and_units: ["long_name", "units"]
                .map(|it| info.text_attribute(it).map(c_string)),
            dimensions: names.iter().map(|name| name.as_ptr() as usize).collect(),
            _dimensions: names,
            shape: info.shape(),
            info,
        }
    }
}

/// The header numbers types as the kernels do, from 1.
pub fn dtype_number(dtype: Option<DType>) -> c_int {
    dtype.map_or(0, |dtype| dtype as c_int + 1)
}

sizable! {
    pub struct Options {
        reader: Text,
        step_dim: Text,
        allow: Text,
        threads: usize,
        keep_order: c_int,
        no_valid_range: c_int,
        skip_bad_files: c_int,
        reserved: c_int,
    }
}

sizable! {
    pub struct Variable {
        name: *const c_char,
        long_name: *const c_char,
        units: *const c_char,
        rank: usize,
        dimensions: *const *const c_char,
        shape: *const usize,
        step_axis: isize,
        dtype: c_int,
        is_data: c_int,
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_open(
    paths: List<Text>,
    count: usize,
    options: Struct<Options>,
    series: Out<Option<Box<Series>>>,
) -> Status {
    let open = || {
        let options = options.read()?;
        if options.reserved != 0 {
            return Err(unknown_option());
        }
        let mut builder = with_stated!(ncfeed::Series::builder();
            reader: options.reader.word()?,
            step_dim: options.step_dim.optional()?.map(Into::into),
            threads: stated(options.threads),
        )
        .keep_order(options.keep_order != 0)
        .valid_range(options.no_valid_range == 0)
        .skip_bad_files(options.skip_bad_files != 0);
        for difference in options.allow.optional()?.unwrap_or_default().split_terminator(',') {
            builder = builder.allow(difference.trim().parse()?);
        }
        let paths: Result<Vec<_>> = paths.get(count, "paths")?.iter().map(Text::path).collect();
        Ok(Series::new(builder.open(paths?)?))
    };
    guard(|| series.give(open))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_free(series: Option<Box<Series>>) {
    free(series);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_to_bytes(
    series: Option<&Series>,
    out: Out<u8>,
    capacity: usize,
    needed: Out<usize>,
) -> Status {
    guard(|| Room(out, capacity, needed).fill(&given(series)?.scan.to_bytes()))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_from_bytes(
    bytes: List<u8>,
    count: usize,
    series: Out<Option<Box<Series>>>,
) -> Status {
    guard(|| {
        series.give(|| Ok(Series::new(ncfeed::Series::from_bytes(bytes.get(count, "bytes")?)?)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_variable(
    series: Option<&Series>,
    index: usize,
    variable: Struct<Variable>,
) -> Status {
    let describe = || {
        let series = given(series)?;
        let all = || series.scan.variables().into_iter().map(Described::new).collect();
        let own = series.variables.get_or_init(all).get(index).ok_or(Stop::End)?;
        let pointer = |text: &Option<CString>| text.as_ref().map_or(ptr::null(), |it| it.as_ptr());
        let [long_name, units] = own.long_name_and_units.each_ref().map(pointer);
        Ok(Variable {
            struct_size: 0,
            name: own.name.as_ptr(),
            long_name,
            units,
            rank: own.shape.len(),
            dimensions: own.dimensions.as_ptr().cast(),
            shape: own.shape.as_ptr(),
            step_axis: own.info.step_axis().map_or(-1, |axis| axis as isize),
            dtype: dtype_number(own.info.dtype()),
            is_data: own.info.is_data().into(),
        })
    };
    guard(|| variable.write(describe))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_path(
    series: Option<&Series>,
    index: usize,
    path: Out<*const c_char>,
) -> Status {
    guard(|| {
        let series = given(series)?;
        let all = || series.scan.paths().map(|own| c_string(own.as_os_str().as_bytes())).collect();
        path.set(series.paths.get_or_init(all).get(index).ok_or(Stop::End)?.as_ptr())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_steps(
    series: Option<&Series>,
    variable: Text,
    count: Out<usize>,
) -> Status {
    guard(|| count.set(given(series)?.steps(&variable)?.len()))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_time(
    series: Option<&Series>,
    variable: Text,
    step: usize,
    out: Out<u8>,
    capacity: usize,
    needed: Out<usize>,
) -> Status {
    guard(|| {
        let steps = given(series)?.steps(&variable)?;
        if step >= steps.len() {
            return Err(invalid(format!(
                "there is no step {step}: the series has {}",
                steps.len()
            )));
        }
        Room(out, capacity, needed)
            .text(steps.time(step).map(|own| own.to_string()).unwrap_or_default())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_calendar(
    series: Option<&Series>,
    variable: Text,
    out: Out<u8>,
    capacity: usize,
    needed: Out<usize>,
) -> Status {
    guard(|| {
        Room(out, capacity, needed)
            .text(given(series)?.steps(&variable)?.calendar().unwrap_or_default())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_nearest(
    series: Option<&Series>,
    variable: Text,
    time: Text,
    step: Out<usize>,
) -> Status {
    guard(|| {
        let found = given(series)?.steps(&variable)?.nearest(time.get("the time")?.parse()?);
        step.set(found.ok_or_else(|| invalid("the steps have no times"))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_coordinate(
    series: Option<&Series>,
    channel: Option<&Channel>,
    dimension: Text,
    out: Out<f64>,
    capacity: usize,
    needed: Out<usize>,
) -> Status {
    guard(|| {
        let (channel, name) = (given(channel)?, dimension.get("the dimension")?);
        let dimensions = given(series)?.scan.dimensions(channel)?;
        let found = dimensions.iter().find(|own| own.name() == name).ok_or_else(|| {
            invalid(format!("the frames of {} have no dimension {name:?}", channel.name()))
        })?;
        Room(out, capacity, needed)
            .fill(found.coordinate()?.as_ref().map_or(&[], |own| own.values()))
    })
}
