//! Zarr stores in a bucket and on an HTTP server.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use ncfeed::{Device, Frames, OnBadFile, Series};

use super::server::{Action, Request, Server};
use super::support::{anonymous, distinct_bytes, distinct_ranges, frames, open, play, read};
use crate::support::zarr::{StoreSpec, edit_json};
use crate::support::{Folder, Random, assert_refused, assert_same, numbered};

fn consolidated(shape: &[usize]) -> StoreSpec {
    StoreSpec { is_consolidated: true, ..StoreSpec::new(shape) }
}

fn is_listing(request: &Request) -> bool {
    request.query.contains_key("list-type")
}

fn of_chunks(mut requests: Vec<Request>) -> Vec<Request> {
    requests.retain(|request| request.key.contains("/v/") && request.key.ends_with(".0"));
    requests
}

#[test]
fn a_store_is_found_by_any_name_in_a_bucket_and_over_http() {
    let folder = Folder::new();
    consolidated(&[2, 4, 8]).write(&folder.join("all/a.zarr"), &numbered(0..2));
    let sharded =
        StoreSpec { first_hour: 2, chunks_per_shard: Some(2), ..StoreSpec::new(&[2, 4, 8]) };
    sharded.write(&folder.join("all/b.zarr"), &numbered(2..4));
    consolidated(&[2, 4, 8]).write(&folder.join("run 1/v20190308"), &numbered(0..2));
    let server = Server::new(folder.path());
    for url in ["all", "all/", "all/*.zarr", "all/*.zarr/"] {
        let series = open(&server, &format!("s3://bucket/{url}")).unwrap();
        assert_eq!(read(&series).unwrap(), numbered(0..4), "{url}");
    }
    let in_bucket =
        ["all/a.zarr", "all/a.zarr/", "all/a.zarr/v", "run 1/v20190308", "run 1/v20190308/"];
    let over_http =
        ["all/a.zarr", "run%201/v20190308", "run%201/v20190308/"].map(|key| server.url(key));
    for url in in_bucket.map(|key| format!("s3://bucket/{key}")).iter().chain(&over_http) {
        assert_eq!(read(&open(&server, url).unwrap()).unwrap(), numbered(0..2), "{url}");
    }
    assert_refused(open(&server, &server.url("all/b.zarr")), &["b.zarr", "consolidate"]);
    assert_refused(open(&server, "s3://bucket/all/c.zarr"), &["c.zarr", "not found"]);
}

#[test]
fn only_not_found_means_absent() {
    let folder = Folder::new();
    let spec = consolidated(&[3, 4, 8]);
    let store = spec.write(&folder.join("a.zarr"), &numbered(0..3));
    fs::remove_file(store.join(spec.key(1))).unwrap();
    let server = Server::new(folder.path());
    let series = anonymous(&server, &["retries=1"]).open(["s3://bucket/a.zarr"]).unwrap();
    assert_same(
        &read(&series).unwrap(),
        &[numbered(0..1), vec![f32::NAN; 32], numbered(2..3)].concat(),
    );

    let login = Action::Answer(200, "Content-Type: text/html\r\n".into(), "x".repeat(128));
    for (answer, words) in [
        (Action::error(403, "AccessDenied", ""), "access denied"),
        (Action::status(503), "503"),
        (Action::Hangup, "gave up"),
        (login, "login"),
    ] {
        server.steer(move |request| match request.key.ends_with("/1.0.0") {
            true => answer.clone(),
            false => Action::Serve,
        });
        let skipping = frames(&series).skip_absent(true).on_bad_file(OnBadFile::Skip);
        assert_refused(play(skipping), &["a.zarr/v/1.0.0", words]);
    }
}

#[test]
fn a_bucket_that_forbids_listing_gives_a_consolidated_store() {
    let folder = Folder::new();
    consolidated(&[2, 4, 8]).write(&folder.join("store"), &numbered(0..2));
    let server = Server::new(folder.path());
    let root = folder.path().to_owned();
    server.steer(move |request| match is_listing(request) || !root.join(&request.key).is_file() {
        true => Action::error(403, "AccessDenied", ""),
        false => Action::Serve,
    });
    assert_eq!(read(&open(&server, "s3://bucket/store").unwrap()).unwrap(), numbered(0..2));
}

#[test]
fn a_small_chunk_takes_one_request_and_a_consolidated_store_no_listing() {
    let folder = Folder::new();
    consolidated(&[20, 4, 8]).write(&folder.join("a.zarr"), &numbered(0..20));
    let server = Server::new(folder.path());
    let series = open(&server, "s3://bucket/a.zarr").unwrap();
    let requests = server.take_requests();
    // The four documents that may be the root, its version, its bytes, two chunks of times, and
    // the root's version after those.
    assert!(requests.len() <= 9 && !requests.iter().any(is_listing), "{requests:?}");
    assert_eq!(read(&series).unwrap(), numbered(0..20));
    assert_eq!(of_chunks(server.take_requests()).len(), 20);
}

#[test]
fn one_of_37_levels_costs_under_6_percent_of_its_chunk() {
    const SHAPE: [usize; 4] = [1, 37, 256, 500];
    const LEVEL_LEN: usize = SHAPE[2] * SHAPE[3];
    let (folder, spec) = (Folder::new(), consolidated(&SHAPE));
    let values = Random(1).field(37 * LEVEL_LEN);
    let store = spec.write(&folder.join("a.zarr"), &values);
    let server = Server::new(folder.path());
    let series = open(&server, "s3://bucket/a.zarr").unwrap();
    assert!(
        play(frames(&series).select("lev", 20..21)).unwrap()
            == values[20 * LEVEL_LEN..][..LEVEL_LEN]
    );
    let chunk_bytes = store.join(spec.key(0)).metadata().unwrap().len();
    assert!(100 * distinct_bytes(of_chunks(server.take_requests())) < 6 * chunk_bytes);

    assert!(play(frames(&series)).unwrap() == values);
    assert_eq!(distinct_bytes(of_chunks(server.take_requests())), chunk_bytes);
}

#[test]
fn only_the_wanted_chunks_of_a_shard_are_fetched_and_its_index_once() {
    const SHAPE: [usize; 3] = [8, 100, 100];
    let folder = Folder::new();
    let spec = StoreSpec { chunks_per_shard: Some(8), blosc: None, ..consolidated(&SHAPE) };
    let values = Random(1).field(80_000);
    spec.write(&folder.join("a.zarr"), &values);
    let server = Server::new(folder.path());
    let series = open(&server, "s3://bucket/a.zarr").unwrap();
    let builder = ncfeed::GpuBuffer::builder(&series).device(Device::host());
    let buffer = builder.slots(1).slot_steps(1).build().unwrap();
    let ranges_for = |step: usize| {
        let handle = buffer.load_steps(step..step + 1, 0).unwrap().handle().unwrap();
        assert!(crate::support::values(&handle) == values[step * 10_000..][..10_000]);
        let ranges = distinct_ranges(of_chunks(server.take_requests())).into_iter();
        ranges.map(|(_, start, end)| start..end).collect::<Vec<_>>()
    };
    assert_eq!(ranges_for(2), [0..1, 80_000..120_000, 320_000..320_132]);
    assert_eq!(ranges_for(5), [0..1, 200_000..240_000]);
}

#[test]
fn a_chunk_that_is_replaced_between_its_table_and_its_blocks_is_read_again() {
    const SHAPE: [usize; 3] = [1, 600, 600];
    let (folder, spec) = (Folder::new(), consolidated(&SHAPE));
    let [old, new] = [1, 2].map(|seed| Random(seed).field(360_000));
    let chunk = spec.write(&folder.join("a.zarr"), &old).join(spec.key(0));
    let replacement = spec.write(&folder.join("b.zarr"), &new).join(spec.key(0));
    let server = Server::new(folder.path());
    let series = open(&server, "s3://bucket/a.zarr").unwrap();
    let is_replaced = AtomicBool::new(false);
    server.steer(move |request| {
        let is_for_blocks = request.range.as_ref().is_some_and(|range| range.start > 0);
        if is_for_blocks && !is_replaced.swap(true, SeqCst) {
            fs::rename(&replacement, &chunk).unwrap();
        }
        Action::Serve
    });
    assert!(read(&series).unwrap() == new);
}

#[test]
fn a_store_that_is_packed_anew_while_its_chunks_are_opened_is_changed() {
    let folder = Folder::new();
    let store = consolidated(&[2, 4, 8]).write(&folder.join("a.zarr"), &numbered(0..2));
    let server = Server::new(folder.path());
    let series = open(&server, "s3://bucket/a.zarr").unwrap();
    let is_rewritten = AtomicBool::new(false);
    server.steer(move |request| {
        if request.key.contains("/v/") && !is_rewritten.swap(true, SeqCst) {
            edit_json(&store.join(".zmetadata"), |all| {
                all["metadata"]["v/.zattrs"]["scale_factor"] = 10.into()
            });
        }
        Action::Serve
    });
    assert!(matches!(read(&series), Err(ncfeed::Error::Changed { .. })));
}

#[test]
fn an_epoch_is_right_with_failing_requests_and_a_second_comes_from_the_disk_cache() {
    const SHAPE: [usize; 3] = [12, 150, 150];
    let (folder, cache) = (Folder::new(), Folder::new());
    let values = Random(1).field(SHAPE.iter().product());
    StoreSpec::new(&SHAPE).write(&folder.join("a.zarr"), &values);
    let server = Server::new(folder.path());
    let count = AtomicUsize::new(0);
    server.steer(move |_| match count.fetch_add(1, SeqCst) % 30 {
        5 => Action::status(503),
        15 => Action::Hangup,
        25 => Action::CutBody,
        _ => Action::Serve,
    });
    let play_all = |pairs: &[&str]| {
        let series = anonymous(&server, pairs).open(["s3://bucket/a.zarr"]).unwrap();
        let restored = Series::from_bytes(&series.to_bytes()).unwrap();
        assert!(
            play(Frames::builder(&restored).device(Device::host()).threads(2)).unwrap() == values
        );
        distinct_ranges(of_chunks(server.take_requests()))
    };
    play_all(&[]);
    let cache_dir = format!("cache_dir={}", cache.path().display());
    play_all(&[&cache_dir]);
    assert!(play_all(&[&cache_dir]).iter().all(|(_, start, end)| (start, end) == (&0, &1)));
}
