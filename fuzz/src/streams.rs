//! Calls the LZ4 kernel or the zstd kernel, as compiled for the host.

use ncfeed::testing::StoredStreams;

/// The function in lz4.cpp or in zstd.cpp.
pub type HostKernel = unsafe extern "C" fn(
    stored: *const u8,
    len: u32,
    out: *mut u8,
    out_len: u32,
    blosc_streams: u32,
    bit_planes: u32,
    variant: u32,
) -> bool;

unsafe extern "C" {
    pub fn lz4_on_host(_: *const u8, _: u32, _: *mut u8, _: u32, _: u32, _: u32, _: u32) -> bool;
    pub fn zstd_on_host(_: *const u8, _: u32, _: *mut u8, _: u32, _: u32, _: u32, _: u32) -> bool;
}

/// `None` if the kernel refuses the streams.
pub fn decompress(kernel: HostKernel, streams: &StoredStreams, variant: u8) -> Option<Vec<u8>> {
    let mut out = vec![0; streams.len];
    // SAFETY: both buffers are as long as is said.
    let is_decompressed = unsafe {
        kernel(
            streams.bytes.as_ptr(),
            streams.bytes.len() as u32,
            out.as_mut_ptr(),
            streams.len as u32,
            streams.blosc_streams.unwrap_or(0).into(),
            streams.bit_planes.unwrap_or(0) as u32,
            variant.into(),
        )
    };
    is_decompressed.then_some(out)
}
