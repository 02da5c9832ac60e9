//! Calls the LZ4 kernel or the zstd kernel, as compiled for the host.

use ncfeed::testing::StoredStreams;

/// The function in lz4.cpp or in zstd.cpp.
pub type HostKernel = unsafe extern "C" fn(&[u32; 5], *const u8, *mut u8, u32) -> bool;

unsafe extern "C" {
    pub fn lz4_on_host(chunk: &[u32; 5], stored: *const u8, out: *mut u8, variant: u32) -> bool;
    pub fn zstd_on_host(chunk: &[u32; 5], stored: *const u8, out: *mut u8, variant: u32) -> bool;
}

/// `None` if the kernel refuses the streams.
pub fn decompress(kernel: HostKernel, streams: &StoredStreams, variant: u8) -> Option<Vec<u8>> {
    let mut out = vec![0; streams.len];
    // SAFETY: both buffers are as long as the description says.
    let is_decompressed = unsafe {
        kernel(&streams.description(), streams.bytes.as_ptr(), out.as_mut_ptr(), variant.into())
    };
    is_decompressed.then_some(out)
}
