//! Turns Python keyword arguments into calls of the engine's builders. A keyword whose value is
//! `None` keeps its default.

use std::ops::{self, Bound::Included, Bound::Unbounded};
use std::str::FromStr;

use ncfeed::{
    Channel, Error, Frames, FramesBuilder, GpuBuffer, GpuBufferBuilder, Offset, ReadBuilder,
    Series, SeriesBuilder, Span, Stack, Station, Time,
};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyRange, PySlice, PyString, PyTuple};

use crate::device::Cache;
use crate::errors::{BindingError, Result};
use crate::statistics::Statistics;
use crate::storage;

type Value<'py> = Bound<'py, PyAny>;
pub type Keywords<'py> = Bound<'py, PyDict>;

/// Calls `set` for each keyword, and prefixes its errors with the keyword's name. `set` returns
/// `None` for an unknown keyword.
fn apply<B: Clone>(
    mut builder: B,
    keywords: &Keywords<'_>,
    set: impl Fn(B, &str, &Value<'_>) -> Result<Option<B>>,
) -> Result<B> {
    let py = keywords.py();
    for (key, value) in keywords.iter().filter(|(_, value)| !value.is_none()) {
        let key: String = key.extract()?;
        let prefix_with_key = |error| with_prefix(py, &key, error);
        let unknown =
            || PyTypeError::new_err(format!("unexpected keyword argument {key:?}{}", hint(&key)));
        builder = set(builder, &key, &value).map_err(prefix_with_key)?.ok_or_else(unknown)?;
    }
    Ok(builder)
}

/// Advice on keywords that users bring from other libraries.
fn hint(unknown_keyword: &str) -> &'static str {
    match unknown_keyword {
        "normalize" => "; it is spelt normalise",
        "num_workers" | "persistent_workers" | "pin_memory" | "prefetch_factor" => {
            "; ncfeed loads on its own threads, into its own pinned memory, so leave it out"
        }
        _ => "",
    }
}

/// Says where a wrong type or value was given.
fn with_prefix(py: Python<'_>, prefix: &str, error: BindingError) -> PyErr {
    let error = PyErr::from(error);
    let message = format!("{prefix}: {}", error.value(py));
    if error.is_instance_of::<PyTypeError>(py) {
        PyTypeError::new_err(message)
    } else if error.is_instance_of::<PyOverflowError>(py)
        || error.is_instance_of::<PyValueError>(py)
    {
        PyValueError::new_err(message)
    } else {
        error
    }
}

fn extract<'py, T: FromPyObjectOwned<'py>>(value: &Value<'py>) -> Result<T> {
    Ok(value.extract::<T>().map_err(Into::into)?)
}

fn parse_string<T: FromStr<Err = Error>>(value: &Value<'_>) -> Result<T> {
    Ok(extract::<String>(value)?.parse()?)
}

/// A single string counts as a list of one.
fn extract_list<'py, T: FromPyObjectOwned<'py>>(value: &Value<'py>) -> Result<Vec<T>> {
    match value.is_instance_of::<PyString>() {
        true => Ok(vec![extract(value)?]),
        false => value.try_iter()?.map(|item| extract(&item?)).collect(),
    }
}

/// A single number counts as a list of one. Booleans are refused, because Python would convert a
/// mask to the indices 0 and 1.
fn extract_numbers<'py, T: FromPyObjectOwned<'py>>(value: &Value<'py>) -> Result<Vec<T>> {
    let items = if value.try_iter().is_ok() { extract_list(value)? } else { vec![value.clone()] };
    // Compare the type's name, which also matches NumPy's bool.
    let is_bool = |item: &Value<'_>| item.get_type().name().is_ok_and(|name| name == "bool");
    if items.iter().any(is_bool) {
        let message = "expected numbers, not a mask; numpy.flatnonzero gives its indices";
        return Err(PyTypeError::new_err(message).into());
    }
    items.iter().map(extract).collect()
}

fn extract_pair<'py, T: FromPyObjectOwned<'py>>(value: &Value<'py>) -> Result<[T; 2]> {
    let wrong_length =
        |values: Vec<T>| PyValueError::new_err(format!("expected 2 values, not {}", values.len()));
    Ok(extract_list(value)?.try_into().map_err(wrong_length)?)
}

/// A pair of numbers. An end that is `None` is open.
fn extract_range(value: &Value<'_>) -> Result<[f64; 2]> {
    let [low, high] = extract_pair::<Option<f64>>(value)?;
    Ok([low.unwrap_or(f64::NEG_INFINITY), high.unwrap_or(f64::INFINITY)])
}

fn is_span(value: &Value<'_>) -> bool {
    value.is_instance_of::<PySlice>() || value.is_instance_of::<PyRange>()
}

/// Converts a slice or a range. Out of bounds, a slice is clamped and a range is an error.
pub fn span(value: &Value<'_>) -> Result<Span> {
    if !is_span(value) {
        return Err(
            PyTypeError::new_err(format!("expected a slice or a range, not {value:?}")).into()
        );
    }
    let attribute = |name| extract::<Option<i64>>(&value.getattr(name)?);
    let stride = usize::try_from(attribute("step")?.unwrap_or(1)).map_err(|_| {
        PyValueError::new_err("a stride must be positive; to go backwards, use reverse or flip")
    })?;
    let span = match value.is_instance_of::<PySlice>() {
        true => Span::slice(attribute("start")?, attribute("stop")?),
        false => (extract(&value.getattr("start")?)?..extract(&value.getattr("stop")?)?).into(),
    };
    Ok(span.step_by(stride))
}

/// Calls `select` for each item of a dict from dimension names to selections.
fn for_each_dimension<'py, B>(
    builder: B,
    mapping: &Value<'py>,
    select: impl Fn(B, String, &Value<'py>) -> Result<B>,
) -> Result<B> {
    let not_a_dict =
        |_| PyTypeError::new_err(format!("expected a dict of dimensions, not {mapping:?}"));
    let items =
        extract_list::<(String, Value<'py>)>(&mapping.call_method0("items").map_err(not_a_dict)?)?;
    items.into_iter().try_fold(builder, |builder, (name, value)| select(builder, name, &value))
}

/// A dict from names to positions, or a list of positions, which are named by their numbers.
fn extract_stations(value: &Value<'_>) -> Result<Vec<Station>> {
    let named: Vec<(String, Value<'_>)> = match value.hasattr("items")? {
        true => extract_list(&value.call_method0("items")?)?,
        false => (0..).map(|number: usize| number.to_string()).zip(extract_list(value)?).collect(),
    };
    let station = |(name, position): (String, Value<'_>)| {
        let not_a_position = |_| {
            PyTypeError::new_err(format!("expected a latitude and a longitude, not {position:?}"))
        };
        let [latitude, longitude] = extract_pair(&position).map_err(not_a_position)?;
        Ok(Station::new(name, latitude, longitude))
    };
    named.into_iter().map(station).collect()
}

/// Applies the region keywords, which both a channel and frames take.
macro_rules! region_options {
    ($builder:ident, $key:ident, $value:ident) => {
        Some(match $key {
            "select" => for_each_dimension($builder, $value, |builder, name, indices| {
                Ok(builder.select(name, span(indices)?))
            })?,
            "pick" => for_each_dimension($builder, $value, |builder, name, indices| {
                Ok(builder.pick(name, extract_numbers(indices)?))
            })?,
            "at" => for_each_dimension($builder, $value, |builder, name, coordinates| {
                Ok(match extract_list::<String>(coordinates) {
                    Ok(labels) if !labels.is_empty() => builder.at_labels(name, labels),
                    _ => builder.at(name, extract_numbers(coordinates)?),
                })
            })?,
            "nearest" => for_each_dimension($builder, $value, |builder, name, coordinates| {
                Ok(builder.nearest(name, extract_numbers(coordinates)?))
            })?,
            "stations" => $builder.stations(extract_stations($value)?),
            "between" => for_each_dimension($builder, $value, |builder, name, bounds| {
                let [from, to] = extract_range(bounds)?;
                Ok(builder.between(name, from, to))
            })?,
            "flip" => extract_list::<String>($value)?
                .iter()
                .fold($builder, |builder, name| builder.flip(name)),
            _ => return Ok(None),
        })
    };
}

/// Applies the keywords that choose steps, which both frames and a read take.
macro_rules! step_options {
    ($builder:ident, $key:ident, $value:ident) => {
        Some(match $key {
            "steps" if is_span($value) => $builder.steps(span($value)?),
            // `(2, 6)` could be meant as a range, and `5` as a count.
            "steps" if $value.is_instance_of::<PyTuple>() || $value.try_iter().is_err() => {
                let message = format!("expected a slice, a range or a list, not {:?}", $value);
                return Err(PyTypeError::new_err(message).into());
            }
            "steps" => $builder.step_list(extract_numbers($value)?),
            "times" => {
                let periods = extract_list::<Value<'_>>($value)?;
                $builder.periods(periods.iter().map(time_bounds).collect::<Result<Vec<_>>>()?)
            }
            _ => return Ok(None),
        })
    };
}

/// Applies the keywords that both a buffer and frames take. `device` is not among them, because the
/// device is opened later, with the GIL released.
macro_rules! load_options {
    ($builder:ident, $key:ident, $value:ident, $otherwise:expr) => {
        Some(match $key {
            "output" => $builder.output(parse_string($value)?),
            "sentinel" => $builder.sentinel(extract($value)?),
            "memory" => $builder.memory(extract($value)?),
            "threads" => $builder.threads(extract($value)?),
            "reads" => $builder.reads(extract($value)?),
            "inflate" => $builder.inflate(parse_string($value)?),
            "verify_checksums" => $builder.verify_checksums(extract($value)?),
            "transfer" => $builder.transfer(parse_string($value)?),
            "placement" => $builder.placement(parse_string($value)?),
            "share_node" => {
                extract_pair($value).map(|[rank, ranks]| $builder.share_node(rank, ranks))?
            }
            _ => return Ok($otherwise),
        })
    };
}

pub fn series(keywords: &Keywords<'_>) -> Result<SeriesBuilder> {
    apply(Series::builder(), keywords, |builder, key, value| {
        Ok(Some(match key {
            "keep_order" => builder.keep_order(extract(value)?),
            "reader" => builder.reader(parse_string(value)?),
            "step_dim" => builder.step_dim(extract::<String>(value)?.as_str().into()),
            "time_var" => builder.time_var(extract::<String>(value)?),
            "time_from_name" => builder.time_from_name(extract::<String>(value)?),
            "align" => builder.align(extract(value)?),
            "coalesce" => builder.coalesce(extract::<String>(value)?),
            "drop_repeats" => builder.drop_repeats(extract(value)?),
            "valid_range" => builder.valid_range(extract(value)?),
            "follow" => builder.follow(extract(value)?),
            "follow_open_files" => builder.follow_open_files(extract(value)?),
            "skip_bad_files" => builder.skip_bad_files(extract(value)?),
            "threads" => builder.threads(extract(value)?),
            "storage" => builder.storage(storage::options(extract(value)?)?),
            "allow" => {
                let mut differences =
                    extract_list::<String>(value)?.into_iter().map(|name| name.parse());
                differences.try_fold(builder, |builder, difference| {
                    difference.map(|difference| builder.allow(difference))
                })?
            }
            _ => return Ok(None),
        }))
    })
}

/// The name of a variable, and the keywords of its `ncfeed.Channel`.
pub type ChannelArguments<'py> = (String, Keywords<'py>);

pub fn channel((variable, keywords): &ChannelArguments<'_>) -> Result<Channel> {
    apply(Channel::new(variable), keywords, |channel, key, value| {
        Ok(Some(match key {
            "name" => channel.named(extract::<String>(value)?),
            "static" => channel.treat_as_static(extract(value)?),
            "output" => channel.output(parse_string(value)?),
            "range" => extract_pair(value).map(|[low, high]| channel.range(low, high))?,
            "clamp" => extract_range(value).map(|[low, high]| channel.clamp(low, high))?,
            "log1p" if extract(value)? => channel.log1p(),
            "log1p" => channel,
            "normalise" => match value.cast::<Statistics>() {
                Ok(statistics) => channel.normalise_by(&statistics.get().0),
                Err(_) => extract_pair(value).map(|[mean, std]| channel.normalise(mean, std))?,
            },
            "normalise_along" => {
                let (name, means, stds): (String, Value<'_>, Value<'_>) = extract(value)?;
                channel.normalise_along(name, extract_list(&means)?, extract_list(&stds)?)
            }
            _ => return Ok(region_options!(channel, key, value)),
        }))
    })
}

fn channels(channel_arguments: &[ChannelArguments<'_>]) -> Result<Vec<Channel>> {
    channel_arguments.iter().map(channel).collect()
}

/// The name of a forcing, or a channel.
#[derive(FromPyObject)]
pub enum StackEntry<'py> {
    Forcing(String),
    Variable(ChannelArguments<'py>),
}

/// The channels and the other keywords of an `ncfeed.Stack`.
pub type StackArguments<'py> = (Vec<StackEntry<'py>>, Keywords<'py>);

pub fn stacks(named: &[(String, StackArguments<'_>)]) -> Result<Vec<(String, Stack)>> {
    let mut stacks = Vec::new();
    for (name, (entries, keywords)) in named {
        let prefix_with_name = |error| match name.is_empty() {
            true => PyErr::from(error),
            false => with_prefix(keywords.py(), &format!("stack {name}"), error),
        };
        stacks.push((name.clone(), stack(entries, keywords).map_err(prefix_with_name)?));
    }
    Ok(stacks)
}

fn stack(entries: &[StackEntry<'_>], keywords: &Keywords<'_>) -> Result<Stack> {
    let mut stack = Stack::default();
    for entry in entries {
        stack = match entry {
            StackEntry::Forcing(name) => stack.forcing(name.parse()?),
            StackEntry::Variable(arguments) => stack.channel(channel(arguments)?),
        };
    }
    apply(stack, keywords, |stack, key, value| {
        Ok(Some(match key {
            "window" => {
                let offsets = extract_list::<Value<'_>>(value)?;
                stack.window(offsets.iter().map(parse_string).collect::<Result<Vec<Offset>>>()?)
            }
            "sentinel" => stack.sentinel(extract(value)?),
            "output" => stack.output(parse_string(value)?),
            "hold" => stack.hold(extract(value)?),
            "axes" => extract_list::<String>(value)?.into_iter().fold(stack, Stack::axis),
            _ => return Ok(None),
        }))
    })
}

/// From the start of one period to the end of another. Either may be `None`.
fn time_bounds(pair: &Value<'_>) -> Result<(ops::Bound<Time>, ops::Bound<Time>)> {
    let period = |text: Option<String>| text.as_deref().map(Time::period).transpose();
    let [from, to] = extract_pair(pair)?.map(period);
    let from = from?.map_or(Unbounded, |period| Included(*period.start()));
    let to = to?.map_or(Unbounded, |period| Included(*period.end()));
    Ok((from, to))
}

pub fn buffer(
    series: &Series,
    channel_arguments: &[ChannelArguments<'_>],
    keywords: &Keywords<'_>,
) -> Result<GpuBufferBuilder> {
    let builder = GpuBuffer::builder(series).variables(channels(channel_arguments)?);
    apply(builder, keywords, |builder, key, value| {
        Ok(match key {
            "slots" => Some(builder.slots(extract(value)?)),
            "slot_steps" => Some(builder.slot_steps(extract(value)?)),
            _ => load_options!(builder, key, value, None),
        })
    })
}

pub fn frames(
    series: &Series,
    channel_arguments: &[ChannelArguments<'_>],
    keywords: &Keywords<'_>,
) -> Result<FramesBuilder> {
    let builder = Frames::builder(series).variables(channels(channel_arguments)?);
    apply(builder, keywords, |builder, key, value| {
        Ok(Some(match key {
            "steps" | "times" => return Ok(step_options!(builder, key, value)),
            "window" => builder.window(extract(value)?),
            "spacing" => builder.spacing(extract(value)?),
            "hop" => builder.hop(extract(value)?),
            "skip_gaps" => builder.skip_gaps(extract(value)?),
            "reverse" => builder.reverse(extract(value)?),
            "follow" => builder.follow(extract(value)?),
            "looping" => builder.looping(extract(value)?),
            "shuffle" => {
                let (kind, seed): (Value<'_>, u64) = extract(value)?;
                builder.shuffle(parse_string(&kind)?, seed)
            }
            "seed" => builder.seed(extract(value)?),
            "crop" => for_each_dimension(builder, value, |builder, name, len| {
                Ok(builder.crop(name, extract(len)?))
            })?,
            "crops_per_frame" => builder.crops_per_frame(extract(value)?),
            "draw" => extract_list::<String>(value)?.into_iter().fold(builder, FramesBuilder::draw),
            "ensemble" => builder.ensemble(extract_list::<String>(value)?),
            "reserve_batches" => builder.reserve_batches(extract(value)?),
            "shard" => {
                extract_pair(value).map(|[rank, world_size]| builder.shard(rank, world_size))?
            }
            "equal_shards" => builder.equal_shards(extract(value)?),
            "on_bad_file" => builder.on_bad_file(parse_string(value)?),
            "skip_absent" => builder.skip_absent(extract(value)?),
            "drop_last" => builder.drop_last(extract(value)?),
            "cache" => builder.cache(extract::<Py<Cache>>(value)?.get().0.get()?),
            "reuse_between_epochs" => builder.reuse_between_epochs(extract(value)?),
            _ => {
                return Ok(load_options!(
                    builder,
                    key,
                    value,
                    region_options!(builder, key, value)
                ));
            }
        }))
    })
}

pub fn read(
    series: &Series,
    channel_arguments: &ChannelArguments<'_>,
    keywords: &Keywords<'_>,
) -> Result<ReadBuilder> {
    apply(series.read(channel(channel_arguments)?), keywords, |builder, key, value| {
        Ok(match key {
            "output" => Some(builder.output(parse_string(value)?)),
            "sentinel" => Some(builder.sentinel(extract(value)?)),
            "threads" => Some(builder.threads(extract(value)?)),
            _ => step_options!(builder, key, value),
        })
    })
}
