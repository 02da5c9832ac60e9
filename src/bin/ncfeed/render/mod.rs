//! `ncfeed render`: a quick look at one step as a PNG, or at many as an animated GIF.
//!
//! `plane` chooses what is drawn of a frame. `grid` or `mesh` lays its cells out as a `plot`, whose
//! `pixel_table` lists the cells of each pixel. Each frame is then coloured through that table.

mod axis;
mod centres;
mod colours;
mod encode;
mod grid;
mod longitudes;
mod mesh;
mod painted;
mod picture;
mod pixel_table;
mod plane;
mod plot;
mod reach;
mod refusal;
mod ticks;
mod value_range;
mod values;

use std::io::Write;
use std::path::PathBuf;

use self::colours::ColourMap;
use self::encode::{Encoder, ImageFormat, parse_frame_rate};
use self::picture::{Caption, Picture};
use self::pixel_table::Thinning;
use self::plane::{Plane, parse_axes};
use self::plot::Size;
use self::refusal::Refusal;
use self::value_range::RangeOptions;
use self::values::Values;
use crate::atomic_file::{AtomicFile, refuse_url};
use crate::error::CommandError;
use crate::escape::format_escaped;
use crate::options::{Options, lossless_output};
use crate::progress;
use crate::syntax::format_six_digits;

#[derive(clap::Args)]
pub struct Args {
    /// The picture to write: a PNG of the first step, or a GIF of all
    #[arg(short, long, value_name = "X.png|X.gif")]
    out: PathBuf,

    /// The dimensions to draw, such as lat,lev [default: a map, or else a section]
    #[arg(long, value_name = "ACROSS,UP", value_parser = parse_axes)]
    axes: Option<[String; 2]>,

    /// The colour map [default: viridis, or blue-red with --centre]
    #[arg(long, aliases = ["colors", "cmap"], value_name = "MAP")]
    colours: Option<ColourMap>,

    #[command(flatten)]
    range: RangeOptions,

    /// The pixels of the plot's longer side, or of both, without the labels [default: 640 to 2048]
    #[arg(long, value_name = "N|WxH")]
    size: Option<Size>,

    /// What a pixel shows of several values
    #[arg(long, value_name = "RULE", default_value = "extreme")]
    thin: Thinning,

    /// Pictures per second of a GIF
    #[arg(long, value_name = "N", default_value = "8.3", value_parser = parse_frame_rate)]
    fps: f64,

    #[command(flatten)]
    options: Options,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), CommandError> {
    refuse_url(&args.out)?;
    let format = ImageFormat::from_extension(&args.out)?;
    args.range.check()?;
    let series = args.options.open_series()?;
    let variable = args.options.variable(&series)?;
    let mut output = AtomicFile::create(&args.out, &series)?;
    let mut steps = args.options.select_steps_or_warn(&series, &variable)?;
    let selected_count = steps.count();
    let path = series.steps(variable.name())?.path(0).map(PathBuf::from).unwrap_or_default();
    let refuse = |refusal| match refusal {
        Refusal::NotDrawable(reason) => {
            CommandError::NotDrawable { path: path.clone(), name: variable.name().into(), reason }
        }
        Refusal::Other(error) => error,
    };
    if selected_count == 0 {
        return Err(refuse(Refusal::NotDrawable("no step is selected".into())));
    }
    if format == ImageFormat::Png {
        steps = steps.first();
    }

    let channel = args.options.channel(&variable);
    let mut plane = Plane::find(&series, channel, args.axes.as_ref()).map_err(refuse)?;
    let builder = steps.apply_to(args.options.frames(&series, plane.channel.clone())?);
    let mut frames = builder.output(lossless_output(&variable)).build()?;
    let scale = args.range.scale(&mut frames).map_err(refuse)?;
    let default_colours =
        if args.range.is_centred() { ColourMap::BlueRed } else { ColourMap::Viridis };
    let palette = args.colours.unwrap_or(default_colours).palette();

    let write_error = CommandError::writing(&args.out);
    let count = frames.epoch_len();
    let progress = progress::bar(count);
    // The first frame fixes the width of all pictures.
    let mut width = None;
    let mut first_caption = None;
    let mut pictures = progress.wrap_iter(&mut frames).map(|window| {
        let frame = &window?[0];
        let field = frame.field(variable.name())?;
        let mut notes = plane.levels.clone();
        let plot = plane.plot(&field, args.size).map_err(refuse)?;
        notes.extend(args.thin.note(plot.table.most_cells_per_pixel()));
        let mut painted = plot.table.paint(&Values::of(&field)?, args.thin, &scale);
        let mut remarks = Vec::from_iter(painted.describe_uniform());
        if painted.is_sparse() {
            painted.enlarge_values(plot.size);
            remarks.push("sparse values enlarged".into());
        }
        let time = frame.time().map_or(format!("step {}", frame.step()), |time| time.to_string());
        let caption = Caption { time, notes, remarks };
        let width = *width.get_or_insert_with(|| caption.picture_width(plot));
        let picture = Picture::new(width, &variable, &caption, plot, &painted, &scale);
        first_caption.get_or_insert(caption);
        Ok::<_, CommandError>(picture)
    });
    let no_frame = || CommandError::Bug("had no frame to draw".into());
    let first = pictures.next().ok_or_else(no_frame)??;
    let mut encoder = Encoder::new(format, &mut output.file, first.size(), palette, args.fps)
        .map_err(&write_error)?;
    for picture in std::iter::once(Ok(first)).chain(pictures) {
        encoder.add(picture?.pixels()).map_err(&write_error)?;
    }
    encoder.finish().map_err(&write_error)?;
    output.finish()?;
    drop(progress);

    let Caption { time, notes, .. } = first_caption.ok_or_else(no_frame)?;
    let subject = [vec![variable.name().into()], notes].concat().join(", ");
    let times = match count {
        1 if selected_count > 1 => format!("{time}, the first of {selected_count} steps"),
        1 => time,
        _ => format!("{count} steps from {time}"),
    };
    let [low, high] = [scale.low, scale.high].map(format_six_digits);
    let spacing = if scale.is_logarithmic { "logarithmic " } else { "" };
    let drawn = format_escaped!("{}: {subject}", args.out.display());
    Ok(writeln!(out, "{drawn}; {times}; {spacing}colours from {low} to {high}")?)
}
