//! Keywords become calls of the engine's builders. One whose value is `None` keeps its default.

use std::ops::Bound::{Included, Unbounded};
use std::str::FromStr;

use ncfeed::{
    Channel, Error, Frames, FramesBuilder, GpuBuffer, GpuBufferBuilder, Series, SeriesBuilder,
    Span, Time,
};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyRange, PySlice, PyString, PyTuple};

use crate::device::Cache;
use crate::errors::{Failure, Result};

type Value<'py> = Bound<'py, PyAny>;
pub type Keywords<'py> = Bound<'py, PyDict>;

/// `set` gives `None` for a keyword that it does not know.
fn apply<B: Clone>(
    mut builder: B,
    keywords: &Keywords<'_>,
    set: impl Fn(B, &str, &Value<'_>) -> Result<Option<B>>,
) -> Result<B> {
    let py = keywords.py();
    for (key, value) in keywords.iter().filter(|(_, value)| !value.is_none()) {
        let key: String = key.extract()?;
        let named = |failure: Failure| match PyErr::from(failure) {
            error if error.is_instance_of::<PyTypeError>(py) => {
                PyTypeError::new_err(format!("{key}: {}", error.value(py)))
            }
            error
                if error.is_instance_of::<PyOverflowError>(py)
                    || error.is_instance_of::<PyValueError>(py) =>
            {
                PyValueError::new_err(format!("{key}: {}", error.value(py)))
            }
            error => error,
        };
        let unknown = || PyTypeError::new_err(format!("unexpected keyword argument {key:?}"));
        builder = set(builder, &key, &value).map_err(named)?.ok_or_else(unknown)?;
    }
    Ok(builder)
}

fn get<'py, T: FromPyObjectOwned<'py>>(value: &Value<'py>) -> Result<T> {
    Ok(value.extract::<T>().map_err(Into::into)?)
}

fn word<T: FromStr<Err = Error>>(value: &Value<'_>) -> Result<T> {
    Ok(get::<String>(value)?.parse()?)
}

/// A lone string is a list of one.
fn list<'py, T: FromPyObjectOwned<'py>>(value: &Value<'py>) -> Result<Vec<T>> {
    match value.is_instance_of::<PyString>() {
        true => Ok(vec![get(value)?]),
        false => value.try_iter()?.map(|item| get(&item?)).collect(),
    }
}

/// A lone number is a list of one too. Python would take the truth values of a mask for 0 and 1.
fn numbers<'py, T: FromPyObjectOwned<'py>>(value: &Value<'py>) -> Result<Vec<T>> {
    let items = if value.try_iter().is_ok() { list(value)? } else { vec![value.clone()] };
    // By name, which NumPy's own type shares.
    let is_truth = |item: &Value<'_>| item.get_type().name().is_ok_and(|name| name == "bool");
    if items.iter().any(is_truth) {
        let fault = "expected numbers, not a mask; numpy.flatnonzero gives its indices";
        return Err(PyTypeError::new_err(fault).into());
    }
    items.iter().map(get).collect()
}

fn two<'py, T: FromPyObjectOwned<'py>>(value: &Value<'py>) -> Result<[T; 2]> {
    let fault =
        |all: Vec<T>| PyValueError::new_err(format!("expected 2 values, not {}", all.len()));
    Ok(list(value)?.try_into().map_err(fault)?)
}

fn is_span(value: &Value<'_>) -> bool {
    value.is_instance_of::<PySlice>() || value.is_instance_of::<PyRange>()
}

/// A slice is cut short where it reaches too far, and a range is refused.
pub fn span(value: &Value<'_>) -> Result<Span> {
    if !is_span(value) {
        return Err(
            PyTypeError::new_err(format!("expected a slice or a range, not {value:?}")).into()
        );
    }
    let part = |name| get::<Option<i64>>(&value.getattr(name)?);
    let stride = usize::try_from(part("step")?.unwrap_or(1)).map_err(|_| {
        PyValueError::new_err("a stride must be positive; to go backwards, use reverse or flip")
    })?;
    let span = match value.is_instance_of::<PySlice>() {
        true => Span::slice(part("start")?, part("stop")?),
        false => (get(&value.getattr("start")?)?..get(&value.getattr("stop")?)?).into(),
    };
    Ok(span.step_by(stride))
}

/// Does one thing for each dimension of a mapping.
fn each<'py, B>(
    builder: B,
    mapping: &Value<'py>,
    choose: impl Fn(B, String, &Value<'py>) -> Result<B>,
) -> Result<B> {
    let fault = |_| PyTypeError::new_err(format!("expected a dict of dimensions, not {mapping:?}"));
    let items = list::<(String, Value<'py>)>(&mapping.call_method0("items").map_err(fault)?)?;
    items.into_iter().try_fold(builder, |builder, (name, value)| choose(builder, name, &value))
}

/// What a channel and frames both take.
macro_rules! region {
    ($builder:ident, $key:ident, $value:ident) => {
        Some(match $key {
            "select" => each($builder, $value, |own, name, it| Ok(own.select(name, span(it)?)))?,
            "pick" => each($builder, $value, |own, name, it| Ok(own.pick(name, numbers(it)?)))?,
            "at" => each($builder, $value, |own, name, it| Ok(own.at(name, numbers(it)?)))?,
            "between" => each($builder, $value, |own, name, it| {
                two(it).map(|[from, to]| own.between(name, from, to))
            })?,
            "flip" => list::<String>($value)?.iter().fold($builder, |own, name| own.flip(name)),
            _ => return Ok(None),
        })
    };
}

/// What a buffer and frames both take, the device aside: opening that needs no GIL.
macro_rules! loading {
    ($builder:ident, $key:ident, $value:ident, $otherwise:expr) => {
        Some(match $key {
            "output" => $builder.output(word($value)?),
            "sentinel" => $builder.sentinel(get($value)?),
            "memory" => $builder.memory(get($value)?),
            "threads" => $builder.threads(get($value)?),
            "reads" => $builder.reads(get($value)?),
            "inflate" => $builder.inflate(word($value)?),
            "transfer" => $builder.transfer(word($value)?),
            "placement" => $builder.placement(word($value)?),
            "share_node" => two($value).map(|[rank, ranks]| $builder.share_node(rank, ranks))?,
            _ => return Ok($otherwise),
        })
    };
}

pub fn series(keywords: &Keywords<'_>) -> Result<SeriesBuilder> {
    apply(Series::builder(), keywords, |builder, key, value| {
        Ok(Some(match key {
            "keep_order" => builder.keep_order(get(value)?),
            "reader" => builder.reader(word(value)?),
            "step_dim" => builder.step_dim(get::<String>(value)?.as_str().into()),
            "valid_range" => builder.valid_range(get(value)?),
            "skip_bad_files" => builder.skip_bad_files(get(value)?),
            "threads" => builder.threads(get(value)?),
            "allow" => {
                let mut all = list::<String>(value)?.into_iter().map(|name| name.parse());
                all.try_fold(builder, |own, difference| difference.map(|it| own.allow(it)))?
            }
            _ => return Ok(None),
        }))
    })
}

/// The name of a variable, and the keywords of its `ncfeed.Channel`.
pub type ChannelSpec<'py> = (String, Keywords<'py>);

pub fn channel((variable, keywords): &ChannelSpec<'_>) -> Result<Channel> {
    apply(Channel::new(variable), keywords, |channel, key, value| {
        Ok(Some(match key {
            "name" => channel.named(get::<String>(value)?),
            "static" => channel.treat_as_static(get(value)?),
            "normalise" => two(value).map(|[mean, std]| channel.normalise(mean, std))?,
            "normalise_along" => {
                let (name, means, stds): (String, Value<'_>, Value<'_>) = get(value)?;
                channel.normalise_along(name, list(&means)?, list(&stds)?)
            }
            _ => return Ok(region!(channel, key, value)),
        }))
    })
}

fn channels(specs: &[ChannelSpec<'_>]) -> Result<Vec<Channel>> {
    specs.iter().map(channel).collect()
}

pub fn buffer(
    series: &Series,
    specs: &[ChannelSpec<'_>],
    keywords: &Keywords<'_>,
) -> Result<GpuBufferBuilder> {
    let builder = GpuBuffer::builder(series).variables(channels(specs)?);
    apply(builder, keywords, |builder, key, value| {
        Ok(match key {
            "slots" => Some(builder.slots(get(value)?)),
            "slot_steps" => Some(builder.slot_steps(get(value)?)),
            _ => loading!(builder, key, value, None),
        })
    })
}

pub fn frames(
    series: &Series,
    specs: &[ChannelSpec<'_>],
    keywords: &Keywords<'_>,
) -> Result<FramesBuilder> {
    let builder = Frames::builder(series).variables(channels(specs)?);
    apply(builder, keywords, |builder, key, value| {
        Ok(Some(match key {
            "steps" if is_span(value) => builder.steps(span(value)?),
            // `(2, 6)` could be meant as a range, and `5` as a count.
            "steps" if value.is_instance_of::<PyTuple>() || value.try_iter().is_err() => {
                let fault = format!("expected a slice, a range or a list, not {value:?}");
                return Err(PyTypeError::new_err(fault).into());
            }
            "steps" => builder.step_list(numbers(value)?),
            "times" => {
                let period = |text: Option<String>| text.as_deref().map(Time::period).transpose();
                let [from, to] = two(value)?.map(period);
                let from = from?.map_or(Unbounded, |period| Included(*period.start()));
                builder.times((from, to?.map_or(Unbounded, |period| Included(*period.end()))))
            }
            "window" => builder.window(get(value)?),
            "spacing" => builder.spacing(get(value)?),
            "hop" => builder.hop(get(value)?),
            "skip_gaps" => builder.skip_gaps(get(value)?),
            "reverse" => builder.reverse(get(value)?),
            "looping" => builder.looping(get(value)?),
            "shuffle" => {
                let (kind, seed): (Value<'_>, u64) = get(value)?;
                builder.shuffle(word(&kind)?, seed)
            }
            "shard" => two(value).map(|[rank, world_size]| builder.shard(rank, world_size))?,
            "equal_shards" => builder.equal_shards(get(value)?),
            "on_bad_file" => builder.on_bad_file(word(value)?),
            "drop_last" => builder.drop_last(get(value)?),
            "cache" => builder.cache(get::<Py<Cache>>(value)?.get().0.get()?),
            "reuse_between_epochs" => builder.reuse_between_epochs(get(value)?),
            _ => return Ok(loading!(builder, key, value, region!(builder, key, value))),
        }))
    })
}
