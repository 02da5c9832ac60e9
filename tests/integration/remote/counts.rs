//! How many requests are made, how many at once, and for how many bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ncfeed::{Channel, Device, Output, Series, testing};

use super::server::{Action, Request, Server};
use super::support::{
    distinct_bytes, distinct_ranges, frames, large_series, open, play, wait_until,
};
use crate::support::{Folder, Format, Spec, load};

/// Holds up each of the `chosen` requests until `count` of them are waiting. Returns how many have come.
fn answer_together(
    server: &Server,
    count: usize,
    chosen: fn(&Request) -> bool,
) -> Arc<AtomicUsize> {
    let arrived = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&arrived);
    server.steer(move |request| {
        if chosen(request) {
            counter.fetch_add(1, SeqCst);
            wait_until("enough requests are in transit", || counter.load(SeqCst) >= count);
        }
        Action::Serve
    });
    arrived
}

fn open_with_patience(server: &Server) -> Series {
    super::support::anonymous(server, &["retries=0", "timeout=60"]).open(["s3://bucket/"]).unwrap()
}

#[test]
fn a_pass_fetches_little_more_than_its_chunks_and_a_level_little_more_than_its_own() {
    let (folder, values) = large_series(3);
    let chunks = testing::stored_ranges(&Series::open(folder.path()).unwrap(), "v", 1).unwrap();
    let chunk_bytes: u64 = chunks.iter().map(|chunk| chunk.bytes.end - chunk.bytes.start).sum();
    let server = Server::new(folder.path());
    let series = open(&server, "s3://bucket/").unwrap();
    server.take_requests();

    assert!(play(frames(&series)).unwrap() == values);
    let requests = server.take_requests();
    assert!(distinct_ranges(requests.clone()).len() < chunks.len() / 4);
    assert!((chunk_bytes..chunk_bytes * 11 / 10).contains(&distinct_bytes(requests)));

    play(frames(&series).variables([Channel::new("v").select("lev", 3..4)])).unwrap();
    let metadata_bytes = 3 * (80 << 10);
    assert!(distinct_bytes(server.take_requests()) < chunk_bytes / 8 * 11 / 10 + metadata_bytes);
}

#[test]
fn a_scan_reads_each_header_in_one_request_and_many_headers_at_once() {
    let folder = Folder::with_series(&[1; 24]);
    let server = Server::new(folder.path());
    answer_together(&server, 24, |request| request.range.is_some());
    assert_eq!(open_with_patience(&server).paths().len(), 24);
    assert_eq!(distinct_ranges(server.take_requests()).len(), 24);
}

/// A classic file of 40 records of 256 kB. Each record has its time.
fn long_records() -> Folder {
    let folder = Folder::new();
    let values: Vec<f32> = (0..40 * 256 * 256).map(|index| index as f32).collect();
    Spec::new(&[40, 256, 256]).format(Format::Cdf2).write(&folder.join("a.nc"), &values);
    folder
}

#[test]
fn scattered_times_are_fetched_at_once() {
    let folder = long_records();
    let server = Server::new(folder.path());
    let arrived = answer_together(&server, 32, |request| {
        request.range.as_ref().is_some_and(|range| range.start > 0)
    });
    assert_eq!(open_with_patience(&server).steps("v").unwrap().len(), 40);
    assert!(arrived.load(SeqCst) >= 32 && distinct_bytes(server.take_requests()) < 200_000);
}

#[test]
fn scattered_values_are_fetched_at_once_by_two_threads() {
    let folder = long_records();
    let server = Server::new(folder.path());
    let series = open_with_patience(&server);
    let arrived = answer_together(&server, 40, |_| true);
    let dimension = series.variable("v").unwrap().dimensions()[1].to_owned();
    let row = Channel::new("v").select(dimension, 0..1);
    let values: Vec<f32> = load(&series, row, Output::F32, &Device::host()).unwrap();
    assert!(
        values
            .into_iter()
            .eq((0..40).flat_map(|step| (0..256).map(move |x| (step * 65536 + x) as f32)))
    );
    assert!(arrived.load(SeqCst) >= 40);
}

#[test]
fn ranges_go_straight_to_where_a_redirect_has_led_until_that_is_refused() {
    let (folder, values) = large_series(1);
    let [portal, data] = [(); 2].map(|()| Server::new(folder.path()));
    let signature = Arc::new(AtomicUsize::new(0));
    let (issued, valid, target) =
        (Arc::clone(&signature), Arc::clone(&signature), data.url("0.nc"));
    portal.steer(move |_| Action::redirect(&format!("{target}?sig={}", issued.load(SeqCst))));
    data.steer(move |request| match request.query["sig"] == valid.load(SeqCst).to_string() {
        true => Action::Serve,
        false => Action::status(403),
    });
    let series = open(&portal, &portal.url("latest.nc")).unwrap();
    portal.take_requests();
    assert!(play(frames(&series)).unwrap() == values);
    assert!(portal.take_requests().is_empty());
    signature.store(1, SeqCst);
    assert!(play(frames(&series)).unwrap() == values);
    assert!(!portal.take_requests().is_empty());
}
