//! `ncfeed export`: writes a variable's steps to a `.npy` file.

use std::io::Write;
use std::path::PathBuf;
use std::{iter, slice};

use clap::ValueEnum;
use ncfeed::{DType, Dimension, Output};

use crate::atomic_file::{AtomicFile, refuse_url};
use crate::error::CommandError;
use crate::options::Options;
use crate::progress;

/// Small frames are copied from the device in runs of up to 16 MiB.
const MAX_RUN_BYTES: usize = 16 << 20;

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
    #[arg(short, long, value_name = "X.npy")]
    out: PathBuf,

    /// The type of the decoded values
    #[arg(long, value_enum, default_value = "f32")]
    dtype: FloatType,

    /// Write the stored type, neither masked nor unpacked
    #[arg(long, conflicts_with = "dtype")]
    raw: bool,

    /// Write this for missing values [default: NaN]
    #[arg(long, value_name = "VALUE", conflicts_with = "raw", allow_hyphen_values = true)]
    sentinel: Option<f64>,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    refuse_url(&args.out)?;
    // Guards against a mistyped `--out` that would overwrite some other file.
    if !args.out.as_os_str().as_encoded_bytes().to_ascii_lowercase().ends_with(b".npy") {
        return Err(CommandError::Usage(format!("{} must end in .npy", args.out.display())));
    }
    let series = args.options.open_series()?;
    let variable = args.options.variable(&series)?;
    args.options.region.report(&series, slice::from_ref(&variable))?;
    let (output, dtype) = match args.dtype {
        // A variable without a numeric type is refused when the buffer is built.
        _ if args.raw => (Output::Raw, variable.dtype().unwrap_or(DType::U8)),
        FloatType::F32 => (Output::F32, DType::F32),
        FloatType::F64 => (Output::F64, DType::F64),
        FloatType::F16 => (Output::F16, DType::F16),
        FloatType::Bf16 => (Output::Bf16, DType::Bf16),
    };
    let mut builder = args.options.selected_frames(&series, &variable)?.output(output);
    if let Some(sentinel) = args.sentinel {
        builder = builder.sentinel(sentinel);
    }
    let mut frames = builder.build()?;
    let mut out = AtomicFile::create(&args.out, &series)?;

    let count = frames.epoch_len();
    let write_error = CommandError::writing(&args.out);
    let dimensions = frames.dimensions(variable.name())?;
    let shape: Vec<usize> =
        iter::once(count).chain(dimensions.iter().map(Dimension::len)).collect();
    out.file.write_all(&npy_header(dtype, &shape)).map_err(&write_error)?;
    let frame_bytes = shape[1..].iter().product::<usize>() * dtype.size();
    let max_frames = (MAX_RUN_BYTES / frame_bytes.max(1)).max(1);
    let progress = progress::bar(count);
    for run in frames.runs(max_frames) {
        let run = run?;
        let bytes = run.field(variable.name())?.to_bytes()?;
        out.file.write_all(&bytes).map_err(&write_error)?;
        progress.inc(run.steps().len() as u64);
    }
    out.finish()
}

/// A header in version 1.0 of the `.npy` format, padded to a multiple of 64 bytes.
fn npy_header(dtype: DType, shape: &[usize]) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let kind = match dtype {
        // NumPy has no bfloat16. Opaque pairs of bytes are what ml_dtypes saves, too.
        DType::Bf16 => 'V',
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => 'i',
        _ if dtype.is_float() => 'f',
        _ => 'u',
    };
    let byte_order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let shape: String = shape.iter().map(|len| format!("{len}, ")).collect();
    let text = format!(
        "{{'descr': '{byte_order}{kind}{}', 'fortran_order': False, 'shape': ({shape}), }}",
        dtype.size()
    );
    let prefix_len = MAGIC.len() + size_of::<u16>();
    let len = (prefix_len + text.len() + 1).next_multiple_of(64) - prefix_len;
    [MAGIC, &(len as u16).to_le_bytes(), format!("{text:<0$}\n", len - 1).as_bytes()].concat()
}
