//! The inflate kernel, compiled for the host, gives libdeflate's verdict and bytes for any stream.
#![no_main]

use flate2::{Decompress, FlushDecompress};
use ncfeed::fuzzing::undo_filters;
use ncfeed::testing::{Fletcher32, Status};
use ncfeed_fuzz::filters::{DEFLATE, FLETCHER32, SHUFFLE, apply};

unsafe extern "C" {
    /// In src/inflate.cpp.
    fn inflate_on_host(
        stored: *const u8,
        len: u32,
        out: *mut u8,
        out_len: u32,
        fletcher32: Fletcher32,
        width: u32,
        variant: u32,
    ) -> u32;
}

/// More than the kernel's window.
const MOST_BYTES: usize = 80 << 10;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[mode, variant, level, place, flip, ref data @ ..] = input else { return };
    let (width, deflate) = (1 << (mode / 8 % 4), (DEFLATE, level.into()));
    let (mut stored, len, fletcher32) = match mode % 8 {
        0 => (apply(deflate, data), data.len(), Fletcher32::Absent),
        1 => (apply((FLETCHER32, 0), &apply(deflate, data)), data.len(), Fletcher32::EndsInput),
        2 => {
            let inner = apply((SHUFFLE, width), &apply((FLETCHER32, 0), data));
            (apply(deflate, &inner), inner.len(), Fletcher32::EndsOutput)
        }
        _ => wrapped(data),
    };
    if variant >= 128 {
        let at = usize::from(place) * stored.len() / 256;
        stored[at] ^= flip;
    }

    let mut own = vec![0; len];
    // SAFETY: both buffers are as long as is said.
    let status = unsafe {
        let (from, to, variant) = (stored.as_ptr(), own.as_mut_ptr(), variant.into());
        inflate_on_host(from, stored.len() as u32, to, len as u32, fletcher32, width, variant)
    };
    let undo = |filters: &[_], stored: &[u8], len| {
        let mut out = vec![0; len];
        undo_filters(filters, stored, &mut out).ok().map(|()| out)
    };
    let expected = match fletcher32 {
        Fletcher32::Absent => undo(&[deflate], &stored, len),
        Fletcher32::EndsInput => undo(&[deflate, (FLETCHER32, 0)], &stored, len),
        Fletcher32::EndsOutput => undo(&[deflate], &stored, len)
            .filter(|inner| undo(&[(FLETCHER32, 0), (SHUFFLE, width)], inner, len - 4).is_some()),
    };
    assert_ne!(status, 0, "there is no status");
    if status != Status::TooSlow as u32 {
        assert!((status == Status::Inflated as u32).then_some(own) == expected, "status {status}");
    }
});

/// Takes the bytes for deflate's blocks, and adds the header and the checksum that they need.
fn wrapped(blocks: &[u8]) -> (Vec<u8>, usize, Fletcher32) {
    let (mut inflater, mut out) = (Decompress::new(false), Vec::with_capacity(MOST_BYTES));
    let used = match inflater.decompress_vec(blocks, &mut out, FlushDecompress::Finish) {
        Ok(_) => inflater.total_in() as usize,
        Err(_) => blocks.len(),
    };
    let checksum = libdeflater::adler32(&out).to_be_bytes();
    ([b"\x78\x9c", &blocks[..used], &checksum].concat(), out.len(), Fletcher32::Absent)
}
