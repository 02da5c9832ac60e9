//! Measures the latency of a server and the bandwidth of one connection, and sizes requests by them.

use std::time::Duration;

use parking_lot::Mutex;

/// Until they are measured: S3, from a machine in its region.
const USUAL_LATENCY: f64 = 0.05;
const USUAL_BANDWIDTH: f64 = 90e6;
/// The weight of each new measurement.
const SMOOTHING: f64 = 1.0 / 16.0;
/// A shorter body arrives in a burst, which says nothing of the bandwidth.
const MIN_TIMED_BYTES: u64 = 512 << 10;

const MIN_REQUEST_BYTES: u64 = 2 << 20;
pub(super) const MAX_REQUEST_BYTES: u64 = 16 << 20;
/// Reading a gap this short costs about as much as the headers of another request.
pub(super) const MIN_GAP_BYTES: u64 = 4 << 10;
const MAX_GAP_BYTES: u64 = 64 << 10;
/// About this many requests wait at the same time, so saving one saves this small a part of the latency.
const CONCURRENT_REQUESTS: u64 = 128;

const MIN_HEDGE_DELAY: Duration = Duration::from_millis(200);
/// A request is slow once it has taken this many times as long as expected.
const SLOW_FACTOR: f64 = 3.0;
/// One request in 20 may be hedged, so a server that is slow throughout gets little more load.
const REQUESTS_PER_HEDGE: u64 = 20;

pub(super) struct Link(Mutex<Measured>);

struct Measured {
    /// Seconds from sending a request to the headers of its answer.
    latency: f64,
    seconds_per_byte: f64,
    requests: u64,
    hedges: u64,
}

/// How ranges are made into requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct RequestLimits {
    pub max_bytes: u64,
    /// A gap up to this is always read, rather than skipped with another request.
    pub max_gap: u64,
}

impl Default for Link {
    fn default() -> Self {
        let seconds_per_byte = 1.0 / USUAL_BANDWIDTH;
        Self(Mutex::new(Measured {
            latency: USUAL_LATENCY,
            seconds_per_byte,
            requests: 0,
            hedges: 0,
        }))
    }
}

impl Link {
    pub fn record(&self, latency: Duration, bytes: u64, transfer: Duration) {
        let smooth = |mean: &mut f64, sample: f64| *mean += (sample - *mean) * SMOOTHING;
        let mut measured = self.0.lock();
        measured.requests += 1;
        smooth(&mut measured.latency, latency.as_secs_f64());
        if bytes >= MIN_TIMED_BYTES {
            smooth(&mut measured.seconds_per_byte, transfer.as_secs_f64() / bytes as f64);
        }
    }

    /// A request of `max_bytes` waits as long as it transfers. Larger ones would need more memory in
    /// transit for the same rate, and smaller ones more connections.
    pub fn limits(&self) -> RequestLimits {
        let measured = self.0.lock();
        let bytes_per_latency = (measured.latency / measured.seconds_per_byte) as u64;
        RequestLimits {
            max_bytes: bytes_per_latency.clamp(MIN_REQUEST_BYTES, MAX_REQUEST_BYTES),
            max_gap: (bytes_per_latency / CONCURRENT_REQUESTS).clamp(MIN_GAP_BYTES, MAX_GAP_BYTES),
        }
    }

    /// The time after which a request of this size is slow.
    pub fn hedge_delay(&self, bytes: u64) -> Duration {
        let measured = self.0.lock();
        let expected = measured.latency + measured.seconds_per_byte * bytes as f64;
        Duration::from_secs_f64(SLOW_FACTOR * expected).max(MIN_HEDGE_DELAY)
    }

    /// Whether another hedge may be sent. If so, it is counted.
    pub fn take_hedge(&self) -> bool {
        let mut measured = self.0.lock();
        let is_allowed = measured.hedges < measured.requests.div_ceil(REQUESTS_PER_HEDGE);
        measured.hedges += u64::from(is_allowed);
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(latency_ms: u64, megabytes_per_second: u64) -> Link {
        let link = Link::default();
        for _ in 0..200 {
            let bytes = megabytes_per_second * 1_000_000;
            link.record(Duration::from_millis(latency_ms), bytes, Duration::from_secs(1));
        }
        link
    }

    #[test]
    fn requests_and_gaps_grow_with_latency_and_bandwidth() {
        let kilobytes = |link: Link| (link.limits().max_bytes / 1000, link.limits().max_gap / 1000);
        assert_eq!(kilobytes(measured(1, 100)), (2097, 4));
        assert_eq!(kilobytes(measured(30, 101)), (3030, 23));
        assert_eq!(kilobytes(measured(300, 100)), (16777, 65));
    }

    #[test]
    fn one_request_in_twenty_is_hedged_after_three_times_its_usual_time() {
        let link = measured(100, 10);
        assert!(link.hedge_delay(1_000_000).as_millis().abs_diff(600) <= 1);
        assert_eq!((0..99).filter(|_| link.take_hedge()).count(), 10);
    }
}
