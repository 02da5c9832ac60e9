//! `ncfeed export`: writes the selected steps to a NumPy file or a NetCDF file.

mod npy;
mod runs;

use std::path::PathBuf;
use std::slice;

use clap::ValueEnum;
use ncfeed::{DType, Frames, NetcdfWriter, Output, Series, VariableInfo};

use self::runs::for_each_run;
use crate::atomic_file::{AtomicFile, checked_extension};
use crate::error::CommandError;
use crate::options::{Options, lossless_output};
use crate::selected_steps::SelectedSteps;

#[derive(Clone, Copy, ValueEnum)]
enum FloatType {
    F32,
    F64,
    F16,
    Bf16,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// The file to write; it is replaced atomically
    #[arg(short, long, value_name = "X.npy|X.nc")]
    out: PathBuf,

    /// The type of the decoded values [default: f32; in NetCDF, f64 for a stored type that f32 would round]
    #[arg(long, value_enum)]
    dtype: Option<FloatType>,

    /// Write the stored type, neither masked nor unpacked
    #[arg(long, conflicts_with = "dtype")]
    raw: bool,

    /// Write this for missing values [default: NaN]
    #[arg(long, value_name = "VALUE", conflicts_with = "raw", allow_hyphen_values = true)]
    sentinel: Option<f64>,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let is_npy = checked_extension(&args.out, &[".npy", ".nc", ".nc4"])? == ".npy";
    if !is_npy && (args.raw || matches!(args.dtype, Some(FloatType::F16 | FloatType::Bf16))) {
        let fault =
            "NetCDF is written as decoded values of f32 or f64; for other types, write a .npy file";
        return Err(CommandError::Usage(fault.into()));
    }
    let series = args.options.open_series()?;
    if is_npy { write_npy(args, &series) } else { write_netcdf(args, &series) }
}

fn write_npy(args: &Args, series: &Series) -> Result<(), CommandError> {
    let variable = args.options.variable(series)?;
    let (output, dtype) = match args.dtype.unwrap_or(FloatType::F32) {
        // A variable without a numeric type is refused when the buffer is built.
        _ if args.raw => (Output::Raw, variable.dtype().unwrap_or(DType::U8)),
        FloatType::F32 => (Output::F32, DType::F32),
        FloatType::F64 => (Output::F64, DType::F64),
        FloatType::F16 => (Output::F16, DType::F16),
        FloatType::Bf16 => (Output::Bf16, DType::Bf16),
    };
    let (mut frames, _) = start_frames(args, series, slice::from_ref(&variable), |_| output)?;
    let mut out = AtomicFile::create(&args.out, series)?;
    npy::write(&mut frames, variable.name(), dtype, &mut out)?;
    out.finish()
}

fn write_netcdf(args: &Args, series: &Series) -> Result<(), CommandError> {
    let variables = args.options.variables(series)?;
    let output_of = |variable: &VariableInfo| match args.dtype {
        Some(FloatType::F64) => Output::F64,
        Some(_) => Output::F32,
        None => lossless_output(variable),
    };
    let (mut frames, steps) = start_frames(args, series, &variables, output_of)?;
    let names: Vec<&str> = variables.iter().map(VariableInfo::name).collect();
    AtomicFile::create(&args.out, series)?.write_by_path(|path| {
        let mut writer = NetcdfWriter::create(path, &frames, steps.into_vec())?;
        for_each_run(&mut frames, &names, |run| Ok(writer.write(run)?))?;
        Ok(writer.finish()?)
    })
}

fn start_frames(
    args: &Args,
    series: &Series,
    variables: &[VariableInfo],
    output_of: impl Fn(&VariableInfo) -> Output,
) -> Result<(Frames, SelectedSteps), CommandError> {
    args.options.region.report(series, variables)?;
    let (builder, steps) = args.options.frames_of_all(series, variables)?;
    let channel = |variable| args.options.channel(variable).output(output_of(variable));
    let mut builder = builder.variables(variables.iter().map(channel));
    if let Some(sentinel) = args.sentinel {
        builder = builder.sentinel(sentinel);
    }
    Ok((builder.build()?, steps))
}
