//! Joins and splits the wanted ranges of an object into requests. It does no I/O.

use std::ops::Range;

use super::body::len_of;
use super::link::RequestLimits;

/// A wider gap is read too, if the request then wastes no more than one byte in 16.
const WANTED_BYTES_PER_WASTED: u64 = 16;

/// The ranges in ascending order, with those joined that are at most `max_gap` apart.
pub(super) fn merged(ranges: impl Iterator<Item = Range<u64>>, max_gap: u64) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let is_near = next.start <= last.end.saturating_add(max_gap);
        if is_near {
            last.end = last.end.max(next.end);
        }
        is_near
    });
    ranges
}

/// How many bytes of `range` lie in `merged` ranges.
pub(super) fn overlap(merged: &[Range<u64>], range: &Range<u64>) -> u64 {
    let first = merged.partition_point(|other| other.end <= range.start);
    let touching = merged[first..].iter().take_while(|other| other.start < range.end);
    touching.map(|other| len_of(&intersection(other, range))).sum()
}

pub(super) fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The ranges that one request is made for. They ascend, and there is at least one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Wanted(pub Vec<Range<u64>>);

impl Wanted {
    /// What the request fetches: the ranges and the gaps between them.
    pub fn bounds(&self) -> Range<u64> {
        self.0[0].start..self.0[self.0.len() - 1].end
    }
}

/// The requests for `merged` ranges, in order.
pub(super) fn into_requests(merged: &[Range<u64>], limits: RequestLimits) -> Vec<Wanted> {
    let mut requests: Vec<Wanted> = Vec::new();
    // The wanted bytes of the last request.
    let mut wanted_bytes = 0;
    for range in merged.iter().flat_map(|range| split_evenly(range, limits.max_bytes)) {
        let wanted_if_joined = wanted_bytes + len_of(&range);
        let takes_range = |last: &&mut Wanted| {
            let bounds = last.bounds();
            let joined_bytes = range.end - bounds.start;
            let is_near = range.start - bounds.end <= limits.max_gap;
            let wastes_little =
                joined_bytes - wanted_if_joined <= wanted_if_joined / WANTED_BYTES_PER_WASTED;
            joined_bytes <= limits.max_bytes && (is_near || wastes_little)
        };
        match requests.last_mut().filter(takes_range) {
            Some(last) => {
                wanted_bytes = wanted_if_joined;
                last.0.push(range);
            }
            None => {
                wanted_bytes = len_of(&range);
                requests.push(Wanted(vec![range]));
            }
        }
    }
    requests
}

fn split_evenly(range: &Range<u64>, max_bytes: u64) -> impl Iterator<Item = Range<u64>> + use<> {
    let part_bytes = len_of(range).div_ceil(len_of(range).div_ceil(max_bytes));
    let end = range.end;
    range.clone().step_by(part_bytes as usize).map(move |start| start..end.min(start + part_bytes))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LIMITS: RequestLimits = RequestLimits { max_bytes: 1000, max_gap: 10 };

    fn bounds(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
        into_requests(ranges, LIMITS).iter().map(Wanted::bounds).collect()
    }

    #[test]
    fn a_gap_is_read_if_it_is_short_or_small_beside_the_wanted_bytes() {
        assert_eq!(bounds(&[0..1, 11..12, 23..24]), [0..12, 23..24]);
        assert_eq!(bounds(&[0..160, 180..340, 360..361]), [0..340, 360..361]);
        assert_eq!(bounds(&[0..2100, 2101..2200]), [0..700, 700..1400, 1400..2200]);
    }

    proptest! {
        #[test]
        fn requests_hold_each_wanted_byte_once(
            given in prop::collection::vec((0..5000u64, 0..2500u64), 0..12)
        ) {
            let given = || given.iter().map(|&(start, len)| start..start + len);
            let wanted = merged(given(), 0);
            let is_given = |byte: &u64| given().any(|range| range.contains(byte));
            let requests = into_requests(&wanted, LIMITS);
            let requested = requests.iter().flat_map(|request| request.0.clone()).flatten();
            prop_assert!(requested.eq((0..7500).filter(is_given)));
            for bounds in requests.iter().map(Wanted::bounds) {
                prop_assert!(len_of(&bounds) <= LIMITS.max_bytes);
                prop_assert_eq!(overlap(&wanted, &bounds), bounds.filter(is_given).count() as u64);
            }
        }
    }
}
