//! The CPU decoder's normalising loop.

use multiversion::multiversion;

use super::Normalisation;

/// Where consecutive values go in the target: to `len` elements, one stride apart, from `first` on.
#[derive(Clone, Copy)]
pub(super) struct TargetRange {
    pub first: usize,
    pub len: usize,
}

/// Normalises `values` into `out`. A value's level follows from its position in the target, which
/// `ranges` and `stride` give.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn normalise<F: Copy + Into<f64>>(
    normalisation: &Normalisation,
    values: &[F],
    ranges: &[TargetRange],
    stride: isize,
    out: &mut [f64],
) {
    let Normalisation { levels, level_len, transform } = normalisation;
    let mut done = 0;
    for range in ranges {
        let end = done + range.len;
        let mut position = range.first;
        while done < end {
            let [mean, std] = levels[position / level_len % levels.len()];
            let offset_in_level = position % level_len;
            let distance_to_edge =
                if stride < 0 { offset_in_level } else { level_len - 1 - offset_in_level };
            let count = (1 + distance_to_edge / stride.unsigned_abs().max(1)).min(end - done);
            let pairs = out[done..][..count].iter_mut().zip(&values[done..]);
            if let Some(transform) = transform {
                for (out, &value) in pairs {
                    *out = (transform.apply(value.into()) - mean) / std;
                }
            } else {
                for (out, &value) in pairs {
                    *out = (value.into() - mean) / std;
                }
            }
            done += count;
            position = position.wrapping_add_signed(count as isize * stride);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_gets_its_own_level_whichever_way_the_target_runs() {
        let normalisation = Normalisation {
            levels: vec![[0.0, 1.0], [10.0, 1.0], [20.0, 1.0]],
            level_len: 5,
            transform: None,
        };
        for (first, stride) in [(0, 1), (1, 2), (3, 5), (29, -1), (28, -2), (26, -3), (27, -5)] {
            let mut out = [0.0; 6];
            normalise(
                &normalisation,
                &[0f32; 6],
                &[TargetRange { first, len: 6 }],
                stride,
                &mut out,
            );
            let position = |i: usize| first.wrapping_add_signed(i as isize * stride);
            assert_eq!(out, std::array::from_fn(|i| -normalisation.levels[position(i) / 5 % 3][0]));
        }
        let mut out = [0.0; 8];
        normalise(&normalisation, &[0f32; 8], &[TargetRange { first: 11, len: 8 }], -1, &mut out);
        assert_eq!(out, [-20.0, -20.0, -10.0, -10.0, -10.0, -10.0, -10.0, 0.0]);
    }
}
