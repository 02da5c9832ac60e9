//! Byte buffers whose length comes from a file.

/// An allocation of this many bytes failed.
pub(crate) struct OutOfHostMemory(pub usize);

/// The first `len` bytes of `buffer`, which is replaced if it is too short.
///
/// New pages cost nothing until they are written, so a chunk that lies about its size takes no memory.
pub(crate) fn grow(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8], OutOfHostMemory> {
    if buffer.len() < len {
        // Frees the old buffer first.
        *buffer = Vec::new();
        *buffer = bytemuck::try_zeroed_vec(len).map_err(|()| OutOfHostMemory(len))?;
    }
    Ok(&mut buffer[..len])
}
