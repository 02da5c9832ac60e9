//! The Fletcher-32 checksum.

pub(super) const CHECKSUM_BYTES: usize = 4;

/// The data without the checksum that ends it, or `None` if the checksum is wrong.
pub(crate) fn verify_fletcher32(input: &[u8]) -> Option<&[u8]> {
    let (data, stored) = input.split_last_chunk::<CHECKSUM_BYTES>()?;
    // Ones' complement: a sum that is not zero never folds to zero.
    let fold = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 0xffff + 1 };
    let mut low = 0;
    let mut high = 0;
    for run in data.chunks(1 << 16) {
        for word in run.chunks(2) {
            low += u64::from(word[0]) << 8 | u64::from(*word.get(1).unwrap_or(&0));
            high += low;
        }
        low = fold(low);
        high = fold(high);
    }
    let [a, b, c, d] = ((high << 16 | low) as u32).to_le_bytes();
    // HDF5 before 1.6.3 swapped the bytes of each half on little-endian machines.
    (*stored == [a, b, c, d] || *stored == [b, a, d, c]).then_some(data)
}
