//! `ncfeed export`: a variable's steps, through the ring and into a `.npy` file.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use ncfeed::{DType, Output, Series};

use crate::failure::Failure;
use crate::feed;
use crate::options::Options;

#[derive(Clone, Copy, ValueEnum)]
enum Float {
    F32,
    F64,
    F16,
    Bf16,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// The file to write; it appears whole or not at all
    #[arg(long, value_name = "X.npy")]
    out: PathBuf,

    /// The type of the decoded values
    #[arg(long, value_enum, default_value = "f32")]
    dtype: Float,

    /// Write the stored type, neither masked nor unpacked
    #[arg(long, conflicts_with = "dtype")]
    raw: bool,

    /// Write this for missing values [default: NaN]
    #[arg(long, value_name = "VALUE", conflicts_with = "raw", allow_hyphen_values = true)]
    sentinel: Option<f64>,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let series = args.options.series()?;
    let variable = args.options.variable(&series)?;
    let (output, dtype) = match args.dtype {
        // A variable without a numeric type is refused when the buffer is built.
        _ if args.raw => (Output::Raw, variable.dtype().unwrap_or(DType::U8)),
        Float::F32 => (Output::F32, DType::F32),
        Float::F64 => (Output::F64, DType::F64),
        Float::F16 => (Output::F16, DType::F16),
        Float::Bf16 => (Output::Bf16, DType::Bf16),
    };
    let destination = destination(&args.out, &series)?;
    let mut builder = args.options.buffer(&series, &variable)?.output(output);
    if let Some(sentinel) = args.sentinel {
        builder = builder.sentinel(sentinel);
    }
    let buffer = builder.build()?;
    let steps = args.options.to_stream(&variable, &buffer)?;

    let failed = |cause| Failure::Output { path: args.out.clone(), cause };
    let mut builder = tempfile::Builder::new();
    builder.prefix(".ncfeed-").permissions(Permissions::from_mode(0o666));
    let mut file =
        builder.tempfile_in(destination.parent().unwrap_or(Path::new("."))).map_err(failed)?;

    let count = steps.count();
    let shape = [vec![count], args.options.frame_shape(&variable)].concat();
    file.write_all(&npy_header(dtype, &shape)).map_err(failed)?;
    feed::stream(&buffer, steps.blocks(&buffer), &feed::progress_bar(count), |_, field| {
        file.write_all(&field.to_bytes()?).map_err(failed)
    })?;
    file.as_file().sync_all().map_err(failed)?;
    file.persist(destination).map(drop).map_err(|refused| failed(refused.error))
}

/// Where the finished file is renamed to: through any link, and never onto an input or a device.
fn destination(out: &Path, series: &Series) -> Result<PathBuf, Failure> {
    let failed = |cause: io::Error| Failure::Output { path: out.into(), cause };
    let Ok(existing) = fs::metadata(out) else { return std::path::absolute(out).map_err(failed) };
    let is_existing = |input| {
        fs::metadata(input).is_ok_and(|i| (i.dev(), i.ino()) == (existing.dev(), existing.ino()))
    };
    if series.paths().any(is_existing) {
        return Err(Failure::Usage(format!(
            "{} is one of the inputs; choose another --out",
            out.display()
        )));
    }
    if !existing.is_file() {
        return Err(Failure::Usage(format!(
            "{} is not a regular file; choose another --out",
            out.display()
        )));
    }
    out.canonicalize().map_err(failed)
}

/// Version 1.0 of the format, whose header fills a multiple of 64 bytes.
fn npy_header(dtype: DType, shape: &[usize]) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let kind = match dtype {
        // NumPy has no bfloat16. Opaque pairs of bytes are what ml_dtypes saves, too.
        DType::Bf16 => 'V',
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => 'i',
        _ if dtype.is_float() => 'f',
        _ => 'u',
    };
    let order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let shape: String = shape.iter().map(|len| format!("{len}, ")).collect();
    let text = format!(
        "{{'descr': '{order}{kind}{}', 'fortran_order': False, 'shape': ({shape}), }}",
        dtype.size()
    );
    let before = MAGIC.len() + size_of::<u16>();
    let len = (before + text.len() + 1).next_multiple_of(64) - before;
    [MAGIC, &(len as u16).to_le_bytes(), format!("{text:<0$}\n", len - 1).as_bytes()].concat()
}
