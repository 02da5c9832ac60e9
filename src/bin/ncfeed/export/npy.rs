//! Writes the frames of one variable as a NumPy file.

use std::io::Write;
use std::iter;

use ncfeed::{DType, Dimension, Frames};

use super::runs::for_each_run;
use crate::atomic_file::AtomicFile;
use crate::error::CommandError;

pub fn write(
    frames: &mut Frames,
    name: &str,
    dtype: DType,
    out: &mut AtomicFile,
) -> Result<(), CommandError> {
    let dimensions = frames.dimensions(name)?;
    let shape: Vec<usize> =
        iter::once(frames.epoch_len()).chain(dimensions.iter().map(Dimension::len)).collect();
    let mut append =
        |bytes: &[u8]| out.file.write_all(bytes).map_err(CommandError::writing(&out.path));
    append(&header(dtype, &shape))?;
    for_each_run(frames, &[name], |run| append(&run.field(name)?.to_bytes()?))
}

/// A header in version 1.0 of the `.npy` format, padded to a multiple of 64 bytes.
fn header(dtype: DType, shape: &[usize]) -> Vec<u8> {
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
