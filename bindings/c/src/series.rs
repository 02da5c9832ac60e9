//! `ncfeed_series`.

use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::{Arc, OnceLock};

use ncfeed::{Channel, SeriesBuilder, Steps, StorageOptions, Time, VariableInfo};
use parking_lot::Mutex;

use crate::args::{
    ArrayPtr, OutBuffer, OutPtr, StrPtr, StructPtr, apply_options, c_string, free, non_zero,
    require_handle, unknown_option, versioned_struct,
};
use crate::dtype::dtype_code;
use crate::status::{EarlyReturn, Result, Status, guard, invalid_argument};

/// A series, and the caches that own the memory behind every pointer returned to C.
pub struct Series {
    pub inner: ncfeed::Series,
    paths: OnceLock<Vec<CString>>,
    variables: OnceLock<Vec<CVariable>>,
    steps: Mutex<HashMap<Option<String>, Arc<Steps>>>,
}

impl Series {
    fn new(inner: ncfeed::Series) -> Self {
        Self { inner, paths: OnceLock::new(), variables: OnceLock::new(), steps: Mutex::default() }
    }

    fn steps(&self, variable: &StrPtr) -> Result<Arc<Steps>> {
        let name = variable.optional()?.map(String::from);
        let mut cached = self.steps.lock();
        if let Some(steps) = cached.get(&name) {
            return Ok(Arc::clone(steps));
        }
        let steps =
            name.as_ref().map_or_else(|| self.inner.common_steps(), |name| self.inner.steps(name));
        Ok(Arc::clone(cached.entry(name).or_insert(Arc::new(steps?))))
    }
}

/// A variable's description in C's types, which `ncfeed_variable_info` points into.
struct CVariable {
    info: VariableInfo,
    name: CString,
    long_name: Option<CString>,
    units: Option<CString>,
    _dimension_names: Vec<CString>,
    /// The addresses of the dimension names.
    dimensions: Vec<usize>,
    shape: Vec<usize>,
}

impl CVariable {
    fn new(info: VariableInfo) -> Self {
        let names: Vec<CString> = info.dimensions().into_iter().map(c_string).collect();
        Self {
            name: c_string(info.name()),
            long_name: info.text_attribute("long_name").map(c_string),
            units: info.text_attribute("units").map(c_string),
            dimensions: names.iter().map(|name| name.as_ptr() as usize).collect(),
            _dimension_names: names,
            shape: info.shape(),
            info,
        }
    }
}

versioned_struct! {
    pub struct Options {
        reader: StrPtr,
        step_dim: StrPtr,
        allow: StrPtr,
        threads: usize,
        keep_order: c_int,
        no_valid_range: c_int,
        skip_bad_files: c_int,
        reserved: c_int,
        time_var: StrPtr,
        time_from_name: StrPtr,
        coalesce: StrPtr,
        align: c_int,
        drop_repeats: c_int,
        storage: ArrayPtr<StrPtr>,
        storage_count: usize,
        follow: c_int,
        follow_open_files: c_int,
    }
}

versioned_struct! {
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

fn builder(options: &StructPtr<Options>) -> Result<SeriesBuilder> {
    let options = options.read()?;
    if options.reserved != 0 {
        return Err(unknown_option());
    }
    let mut builder = apply_options!(ncfeed::Series::builder();
        reader: options.reader.parse()?,
        step_dim: options.step_dim.optional()?.map(Into::into),
        threads: non_zero(options.threads),
        time_var: options.time_var.optional()?,
        time_from_name: options.time_from_name.optional()?,
        coalesce: options.coalesce.optional()?,
    )
    .follow(options.follow != 0)
    .follow_open_files(options.follow_open_files != 0)
    .align(options.align != 0)
    .drop_repeats(options.drop_repeats != 0)
    .keep_order(options.keep_order != 0)
    .valid_range(options.no_valid_range == 0)
    .skip_bad_files(options.skip_bad_files != 0);
    for difference in options.allow.optional()?.unwrap_or_default().split_terminator(',') {
        builder = builder.allow(difference.trim().parse()?);
    }
    Ok(builder.storage(storage(&options.storage, options.storage_count)?))
}

fn storage(pairs: &ArrayPtr<StrPtr>, count: usize) -> Result<StorageOptions> {
    let mut storage = StorageOptions::default();
    for pair in pairs.get(count, "storage")? {
        storage = storage.set_pair(pair.get("a storage option")?)?;
    }
    Ok(storage)
}

fn path_list(paths: &ArrayPtr<StrPtr>, count: usize) -> Result<Vec<&Path>> {
    paths.get(count, "paths")?.iter().map(StrPtr::path).collect()
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_open(
    paths: ArrayPtr<StrPtr>,
    count: usize,
    options: StructPtr<Options>,
    series: OutPtr<Option<Box<Series>>>,
) -> Status {
    let open = || Ok(Series::new(builder(&options)?.open(path_list(&paths, count)?)?));
    guard(|| series.set_new_handle(open))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_index(
    paths: ArrayPtr<StrPtr>,
    count: usize,
    options: StructPtr<Options>,
    out: StrPtr,
    series: OutPtr<Option<Box<Series>>>,
) -> Status {
    let index =
        || Ok(Series::new(builder(&options)?.index(path_list(&paths, count)?, out.path()?)?));
    guard(|| series.set_new_handle(index))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_refresh(
    series: Option<&Series>,
    refreshed: OutPtr<Option<Box<Series>>>,
) -> Status {
    guard(|| refreshed.set_new_handle(|| Ok(Series::new(require_handle(series)?.inner.refresh()?))))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_join(
    names: ArrayPtr<StrPtr>,
    parts: ArrayPtr<Option<&Series>>,
    count: usize,
    align: StrPtr,
    joined: OutPtr<Option<Box<Series>>>,
) -> Status {
    let join = || {
        let mut named = Vec::new();
        for (name, part) in names.get(count, "names")?.iter().zip(parts.get(count, "parts")?) {
            named.push((name.get("a name")?, &require_handle(*part)?.inner));
        }
        let align = align.parse()?.unwrap_or(ncfeed::Align::Identical);
        Ok(Series::new(ncfeed::Series::join(named, align)?))
    };
    guard(|| joined.set_new_handle(join))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_with_storage(
    series: Option<&Series>,
    pairs: ArrayPtr<StrPtr>,
    count: usize,
    copy: OutPtr<Option<Box<Series>>>,
) -> Status {
    let with_storage =
        || Ok(Series::new(require_handle(series)?.inner.with_storage(&storage(&pairs, count)?)?));
    guard(|| copy.set_new_handle(with_storage))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_free(series: Option<Box<Series>>) {
    free(series);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_to_bytes(
    series: Option<&Series>,
    out: OutPtr<u8>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    guard(|| OutBuffer { out, capacity, needed }.fill(&require_handle(series)?.inner.to_bytes()))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_from_bytes(
    bytes: ArrayPtr<u8>,
    count: usize,
    series: OutPtr<Option<Box<Series>>>,
) -> Status {
    guard(|| {
        series.set_new_handle(|| {
            Ok(Series::new(ncfeed::Series::from_bytes(bytes.get(count, "bytes")?)?))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_variable(
    series: Option<&Series>,
    index: usize,
    variable: StructPtr<Variable>,
) -> Status {
    let describe = || {
        let series = require_handle(series)?;
        let all_variables = || series.inner.variables().into_iter().map(CVariable::new).collect();
        let stored =
            series.variables.get_or_init(all_variables).get(index).ok_or(EarlyReturn::End)?;
        let pointer =
            |text: &Option<CString>| text.as_ref().map_or(ptr::null(), |text| text.as_ptr());
        Ok(Variable {
            struct_size: 0,
            name: stored.name.as_ptr(),
            long_name: pointer(&stored.long_name),
            units: pointer(&stored.units),
            rank: stored.shape.len(),
            dimensions: stored.dimensions.as_ptr().cast(),
            shape: stored.shape.as_ptr(),
            step_axis: stored.info.step_axis().map_or(-1, |axis| axis as isize),
            dtype: dtype_code(stored.info.dtype()),
            is_data: stored.info.is_data().into(),
        })
    };
    guard(|| variable.write(describe))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_path(
    series: Option<&Series>,
    index: usize,
    path: OutPtr<*const c_char>,
) -> Status {
    guard(|| {
        let series = require_handle(series)?;
        let all_paths =
            || series.inner.paths().map(|path| c_string(path.as_os_str().as_bytes())).collect();
        path.set(series.paths.get_or_init(all_paths).get(index).ok_or(EarlyReturn::End)?.as_ptr())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_steps(
    series: Option<&Series>,
    variable: StrPtr,
    count: OutPtr<usize>,
) -> Status {
    guard(|| count.set(require_handle(series)?.steps(&variable)?.len()))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_time(
    series: Option<&Series>,
    variable: StrPtr,
    step: usize,
    out: OutPtr<u8>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    guard(|| {
        let steps = require_handle(series)?.steps(&variable)?;
        if step >= steps.len() {
            return Err(invalid_argument(format!(
                "there is no step {step}: the series has {}",
                steps.len()
            )));
        }
        OutBuffer { out, capacity, needed }
            .fill_text(steps.time(step).map(|time| time.to_string()).unwrap_or_default())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_calendar(
    series: Option<&Series>,
    variable: StrPtr,
    out: OutPtr<u8>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    guard(|| {
        OutBuffer { out, capacity, needed }
            .fill_text(require_handle(series)?.steps(&variable)?.calendar().unwrap_or_default())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_nearest(
    series: Option<&Series>,
    variable: StrPtr,
    time: StrPtr,
    step: OutPtr<usize>,
) -> Status {
    guard(|| {
        let found =
            require_handle(series)?.steps(&variable)?.nearest(time.get("the time")?.parse()?);
        step.set(found.ok_or_else(|| invalid_argument("the steps have no times"))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_seconds(
    series: Option<&Series>,
    variable: StrPtr,
    since: StrPtr,
    out: OutPtr<f64>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    guard(|| {
        let steps = require_handle(series)?.steps(&variable)?;
        let since = since.parse()?.or_else(|| (0..steps.len()).find_map(|step| steps.time(step)));
        OutBuffer { out, capacity, needed }.fill_with(steps.len(), |out| {
            for (step, seconds) in out.iter_mut().enumerate() {
                *seconds = match (steps.time(step), since, steps.calendar()) {
                    (Some(time), Some(since), Some(calendar)) => {
                        Time::seconds_between(calendar, since, time)?
                    }
                    _ => f64::NAN,
                };
            }
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_seconds_between(
    calendar: StrPtr,
    from: StrPtr,
    to: StrPtr,
    seconds: OutPtr<f64>,
) -> Status {
    guard(|| {
        let from: Time = from.get("a time")?.parse()?;
        let to: Time = to.get("a time")?.parse()?;
        seconds.set(Time::seconds_between(calendar.get("the calendar")?, from, to)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_series_coordinate(
    series: Option<&Series>,
    channel: Option<&Channel>,
    dimension: StrPtr,
    out: OutPtr<f64>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    guard(|| {
        let channel = require_handle(channel)?;
        let name = dimension.get("the dimension")?;
        let dimensions = require_handle(series)?.inner.dimensions(channel)?;
        let no_such_dimension = || {
            let channel = channel.name();
            invalid_argument(format!("the frames of {channel} have no dimension {name:?}"))
        };
        let found = dimensions.iter().find(|dimension| dimension.name() == name);
        let coordinate = found.ok_or_else(no_such_dimension)?.coordinate()?;
        let values = coordinate.as_ref().map_or(&[][..], |coordinate| coordinate.values());
        OutBuffer { out, capacity, needed }.fill(values)
    })
}
