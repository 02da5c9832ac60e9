//! The CPU decoder's normalising loop.

use multiversion::multiversion;

use super::Normalisation;

/// Fills `out` from `values`. They go to `places` of the target, each a first element and a
/// length, with `stride` from one element to the next.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn normalise<F: Copy + Into<f64>>(
    by: &Normalisation,
    values: &[F],
    places: &[(usize, usize)],
    stride: isize,
    out: &mut [f64],
) {
    let mut done = 0;
    for &(mut to, len) in places {
        let end = done + len;
        while done < end {
            let [mean, std] = by.levels[to / by.level_len % by.levels.len()];
            let within = to % by.level_len;
            let room = if stride < 0 { within } else { by.level_len - 1 - within };
            let on_level = (1 + room / stride.unsigned_abs().max(1)).min(end - done);
            for (out, &value) in out[done..][..on_level].iter_mut().zip(&values[done..]) {
                *out = (value.into() - mean) / std;
            }
            done += on_level;
            to = to.wrapping_add_signed(on_level as isize * stride);
        }
    }
}
