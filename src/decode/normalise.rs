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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_gets_its_own_level_whichever_way_the_target_runs() {
        let by = Normalisation { levels: vec![[0.0, 1.0], [10.0, 1.0], [20.0, 1.0]], level_len: 5 };
        for (first, stride) in [(0, 1), (1, 2), (3, 5), (29, -1), (28, -2), (26, -3), (27, -5)] {
            let mut out = [0.0; 6];
            normalise(&by, &[0f32; 6], &[(first, 6)], stride, &mut out);
            let place = |at: usize| first.wrapping_add_signed(at as isize * stride);
            assert_eq!(out, std::array::from_fn(|at| -by.levels[place(at) / 5 % 3][0]));
        }
        let mut out = [0.0; 8];
        normalise(&by, &[0f32; 8], &[(11, 8)], -1, &mut out);
        assert_eq!(out, [-20.0, -20.0, -10.0, -10.0, -10.0, -10.0, -10.0, 0.0]);
    }
}
