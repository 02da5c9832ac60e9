//! `ncfeed render`: a map of one step as a PNG, or of many as an animated GIF.

mod encode;
mod map;
mod picture;

use std::io::Write;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use ncfeed::ops::{Painter, Reducer};
use ncfeed::{Frames, Span};

use self::encode::{Encoder, Kind};
use self::map::Map;
use self::picture::{COLOURS, Picture};
use crate::escape::format_escaped;
use crate::failure::Failure;
use crate::options::{Options, exact_output};
use crate::output::Output;
use crate::progress;
use crate::syntax::{parse_range, six_digits};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// The picture to write: a PNG of the first step, or a GIF of all
    #[arg(long, value_name = "X.png|X.gif")]
    out: PathBuf,

    /// The values at the ends of the colour bar [default: the least and greatest of all frames]
    #[arg(long, value_name = "LOW:HIGH", value_parser = parse_range, allow_hyphen_values = true)]
    range: Option<RangeInclusive<f64>>,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let kind = Kind::of(&args.out)?;
    let series = args.options.series()?;
    let variable = args.options.variable(&series)?;
    let mut output = Output::create(&args.out, &series)?;
    let mut steps = args.options.steps(&series, &variable)?;
    let chosen = steps.count();
    let path = series.steps(variable.name())?.path(0).map(PathBuf::from).unwrap_or_default();
    let refuse =
        |fault: String| Failure::NoMap { path: path.clone(), name: variable.name().into(), fault };
    if chosen == 0 {
        return Err(refuse("no step is selected".into()));
    }
    if kind == Kind::Png {
        steps = steps.first();
    }

    let mut channel = args.options.channel(&variable);
    let map = Map::find(&series, &variable, &channel)?.map_err(refuse)?;
    for level in &map.levels {
        channel = channel.select(&level.dimension, Span::from(level.index..level.index + 1));
    }
    let builder = steps.given_to(args.options.frames(&series, channel)?);
    let mut frames = builder.output(exact_output(&variable)).build()?;
    let range = args.range.clone().map_or_else(|| measure(&mut frames), Ok)?;

    let [across, down] = map.sides();
    let mut painter = Painter::new(frames.device().stream()?, across, down, COLOURS)?;
    let levels: Vec<&str> = map.levels.iter().map(|level| &*level.label).collect();
    let picture = Picture::new(&variable, &levels, map.size(), &range);
    let failed = Failure::writing(&args.out);
    let mut encoder = Encoder::new(kind, &mut output.file, picture.size()).map_err(&failed)?;
    let (count, progress) = (frames.epoch_len(), progress::bar(frames.epoch_len()));
    let mut first = None;
    for window in progress.wrap_iter(&mut frames) {
        let frame = &window?[0];
        let pixels = painter.paint(&frame.field(variable.name())?, range.clone())?;
        let when = frame.time().map_or(format!("step {}", frame.step()), |time| time.to_string());
        encoder.add(&picture.with(&pixels, &when)).map_err(&failed)?;
        first.get_or_insert(when);
    }
    encoder.finish().map_err(&failed)?;
    output.finish()?;
    drop(progress);

    let what = [vec![variable.name()], levels].concat().join(", ");
    let when = match (first.unwrap_or_default(), count) {
        (first, 1) if chosen > 1 => format!("{first}, the first of {chosen} steps"),
        (first, 1) => first,
        (first, _) => format!("{count} steps from {first}"),
    };
    let [low, high] = [range.start(), range.end()].map(|&end| six_digits(end));
    let drawn = format_escaped!("{}: {what}", args.out.display());
    Ok(writeln!(out, "{drawn}; {when}; colours from {low} to {high}")?)
}

/// The least and greatest finite extreme of all frames, which are left ready for another pass.
fn measure(frames: &mut Frames) -> Result<RangeInclusive<f64>, Failure> {
    let mut reducer = Reducer::new(frames.device().stream()?);
    for window in progress::bar(frames.epoch_len()).wrap_iter(&mut *frames) {
        window?[0].fields().try_for_each(|field| reducer.start(&field))?;
    }
    frames.set_epoch(1)?;
    let ends =
        reducer.finish()?.into_iter().flat_map(|summary| [summary.min(), summary.max()]).flatten();
    let (finite, infinite): (Vec<f64>, Vec<f64>) = ends.partition(|end| end.is_finite());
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
