//! `ncfeed render`: a map of one step as a PNG, or of many as an animated GIF.

mod encode;
mod map;
mod picture;

use std::io::Write;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use ncfeed::ops::{Painter, Reducer};
use ncfeed::{Frames, Span};

use self::encode::{Encoder, ImageFormat};
use self::map::Map;
use self::picture::{COLOUR_COUNT, Picture};
use crate::atomic_file::{AtomicFile, refuse_url};
use crate::error::CommandError;
use crate::escape::format_escaped;
use crate::options::{Options, lossless_output};
use crate::progress;
use crate::syntax::{format_six_digits, parse_range};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// The picture to write: a PNG of the first step, or a GIF of all
    #[arg(long, value_name = "X.png|X.gif")]
    out: PathBuf,

    /// The values at the ends of the colour bar [default: the minimum and maximum of all frames]
    #[arg(long, value_name = "LOW:HIGH", value_parser = parse_range, allow_hyphen_values = true)]
    range: Option<RangeInclusive<f64>>,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), CommandError> {
    refuse_url(&args.out)?;
    let format = ImageFormat::from_extension(&args.out)?;
    let series = args.options.open_series()?;
    let variable = args.options.variable(&series)?;
    let mut output = AtomicFile::create(&args.out, &series)?;
    let mut steps = args.options.select_steps_or_warn(&series, &variable)?;
    let selected_count = steps.count();
    let path = series.steps(variable.name())?.path(0).map(PathBuf::from).unwrap_or_default();
    let not_drawable = |reason: String| CommandError::NotDrawable {
        path: path.clone(),
        name: variable.name().into(),
        reason,
    };
    if selected_count == 0 {
        return Err(not_drawable("no step is selected".into()));
    }
    if format == ImageFormat::Png {
        steps = steps.first();
    }

    let mut channel = args.options.channel(&variable);
    let map = Map::find(&series, &variable, &channel)?.map_err(not_drawable)?;
    for level in &map.levels {
        channel = channel.select(&level.dimension, Span::from(level.index..level.index + 1));
    }
    let builder = steps.apply_to(args.options.frames(&series, channel)?);
    let mut frames = builder.output(lossless_output(&variable)).build()?;
    let range = args.range.clone().map_or_else(|| measure_range(&mut frames), Ok)?;

    let [horizontal, vertical] = map.sides();
    let mut painter = Painter::new(frames.device().stream()?, horizontal, vertical, COLOUR_COUNT)?;
    let levels: Vec<&str> = map.levels.iter().map(|level| &*level.label).collect();
    let picture = Picture::new(&variable, &levels, map.size(), &range);
    let write_error = CommandError::writing(&args.out);
    let mut encoder =
        Encoder::new(format, &mut output.file, picture.size()).map_err(&write_error)?;
    let count = frames.epoch_len();
    let progress = progress::bar(count);
    let mut first_label = None;
    for window in progress.wrap_iter(&mut frames) {
        let frame = &window?[0];
        let pixels = painter.paint(&frame.field(variable.name())?, range.clone())?;
        let time_label =
            frame.time().map_or(format!("step {}", frame.step()), |time| time.to_string());
        encoder.add(&picture.compose(&pixels, &time_label)).map_err(&write_error)?;
        first_label.get_or_insert(time_label);
    }
    encoder.finish().map_err(&write_error)?;
    output.finish()?;
    drop(progress);

    let subject = [vec![variable.name()], levels].concat().join(", ");
    let time_label = match (first_label.unwrap_or_default(), count) {
        (first_label, 1) if selected_count > 1 => {
            format!("{first_label}, the first of {selected_count} steps")
        }
        (first_label, 1) => first_label,
        (first_label, _) => format!("{count} steps from {first_label}"),
    };
    let [low, high] = [range.start(), range.end()].map(|&end| format_six_digits(end));
    let drawn = format_escaped!("{}: {subject}", args.out.display());
    Ok(writeln!(out, "{drawn}; {time_label}; colours from {low} to {high}")?)
}

/// The range of the frames' finite minima and maxima. Rewinds `frames` for a second pass.
fn measure_range(frames: &mut Frames) -> Result<RangeInclusive<f64>, CommandError> {
    let mut reducer = Reducer::new(frames.device().stream()?);
    for window in progress::bar(frames.epoch_len()).wrap_iter(&mut *frames) {
        window?[0].fields().try_for_each(|field| reducer.start(&field))?;
    }
    frames.set_epoch(1)?;
    let extremes =
        reducer.finish()?.into_iter().flat_map(|summary| [summary.min(), summary.max()]).flatten();
    let (finite, infinite): (Vec<f64>, Vec<f64>) = extremes.partition(|end| end.is_finite());
    if !infinite.is_empty() {
        log::warn!("some values are infinite, so the colours may not cover the rest; give --range");
    } else if finite.is_empty() {
        log::warn!("every value is missing");
    }
    let [low, high] =
        [f64::min, f64::max].map(|pick| finite.iter().copied().reduce(pick).unwrap_or(0.0));
    // A constant field is drawn in the middle colour.
    let margin = if low < high { 0.0 } else { (low.abs() / 100.0).max(f64::from(low == 0.0)) };
    Ok(low - margin..=high + margin)
}
