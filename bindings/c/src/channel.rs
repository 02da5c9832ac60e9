//! `ncfeed_channel`.

use std::ffi::c_int;

use ncfeed::{Channel, Span};

use crate::args::{ArrayPtr, OutPtr, StrPtr, apply_options, free, require_handle};
use crate::status::{Result, Status, guard, invalid_argument};

/// Replaces the channel with the result of `change`. On failure, the channel is unchanged.
fn update(
    channel: Option<&mut Channel>,
    change: impl FnOnce(Channel) -> Result<Channel>,
) -> Status {
    guard(|| {
        let channel = require_handle(channel)?;
        *channel = change(channel.clone())?;
        Ok(())
    })
}

fn update_dimension(
    channel: Option<&mut Channel>,
    dimension: StrPtr,
    change: impl FnOnce(Channel, &str) -> Result<Channel>,
) -> Status {
    update(channel, |channel| change(channel, dimension.get("the dimension")?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_new(
    variable: StrPtr,
    name: StrPtr,
    channel: OutPtr<Option<Box<Channel>>>,
) -> Status {
    let new =
        || Ok(apply_options!(Channel::new(variable.get("the variable")?); named: name.optional()?));
    guard(|| channel.set_new_handle(new))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_free(channel: Option<Box<Channel>>) {
    free(channel);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_select(
    channel: Option<&mut Channel>,
    dimension: StrPtr,
    start: usize,
    end: usize,
    stride: usize,
) -> Status {
    update_dimension(channel, dimension, |channel, name| {
        Ok(channel.select(name, Span::from(start..end).step_by(stride)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_pick(
    channel: Option<&mut Channel>,
    dimension: StrPtr,
    indices: ArrayPtr<usize>,
    count: usize,
) -> Status {
    update_dimension(channel, dimension, |channel, name| {
        Ok(channel.pick(name, indices.get(count, "indices")?.to_vec()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_at(
    channel: Option<&mut Channel>,
    dimension: StrPtr,
    values: ArrayPtr<f64>,
    count: usize,
) -> Status {
    update_dimension(channel, dimension, |channel, name| {
        Ok(channel.at(name, values.get(count, "values")?.to_vec()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_between(
    channel: Option<&mut Channel>,
    dimension: StrPtr,
    from: f64,
    to: f64,
) -> Status {
    update_dimension(channel, dimension, |channel, name| Ok(channel.between(name, from, to)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_flip(channel: Option<&mut Channel>, dimension: StrPtr) -> Status {
    update_dimension(channel, dimension, |channel, name| Ok(channel.flip(name)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_normalise(
    channel: Option<&mut Channel>,
    dimension: StrPtr,
    means: ArrayPtr<f64>,
    stds: ArrayPtr<f64>,
    count: usize,
) -> Status {
    update(channel, |channel| {
        match (dimension.optional()?, means.get(count, "means")?, stds.get(count, "stds")?) {
            (Some(name), means, stds) => {
                Ok(channel.normalise_along(name, means.to_vec(), stds.to_vec()))
            }
            (None, [mean], [std]) => Ok(channel.normalise(*mean, *std)),
            _ => {
                Err(invalid_argument(format!("without a dimension there is one mean, not {count}")))
            }
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_treat_as_static(
    channel: Option<&mut Channel>,
    is_static: c_int,
) -> Status {
    update(channel, |channel| Ok(channel.treat_as_static(is_static != 0)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_output(channel: Option<&mut Channel>, output: StrPtr) -> Status {
    update(channel, |channel| Ok(channel.output(output.get("the output")?.parse()?)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_channel_range(channel: Option<&mut Channel>, low: f64, high: f64) -> Status {
    update(channel, |channel| Ok(channel.range(low, high)))
}
