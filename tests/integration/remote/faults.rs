//! Servers that fail, refuse, stall or change their objects.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use ncfeed::{Device, Error, GpuBuffer, OnBadFile, Series, Shuffle};

use super::server::{Action, Server};
use super::support::{anonymous, frames, large_series, open, play, read, upload, wait_until};
use crate::support::{Folder, assert_refused, numbered, values};

fn web_page(status: u16) -> Action {
    Action::Answer(status, "Content-Type: text/html\r\n".into(), "<html>Log in</html>".into())
}

#[test]
fn an_epoch_is_whole_and_right_with_one_request_in_ten_failing() {
    let (folder, values) = large_series(8);
    let server = Server::new(folder.path());
    let faults = [
        Action::status(500),
        Action::error(503, "SlowDown", ""),
        Action::Answer(429, "Retry-After: 1\r\n".into(), String::new()),
        Action::Hangup,
        Action::CutBody,
        Action::Stall,
        Action::ShiftRange,
        web_page(502),
    ];
    let kinds = faults.len();
    let count = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&count);
    server.steer(move |_| match counter.fetch_add(1, SeqCst) {
        number if number % 10 == 0 => faults[number / 10 % kinds].clone(),
        _ => Action::Serve,
    });
    let series = anonymous(&server, &["timeout=5", "hedge=true"]).open(["s3://bucket/"]).unwrap();
    while count.load(SeqCst) < 20 * kinds {
        assert!(
            play(frames(&series).shuffle(Shuffle::Auto, 1).memory(16 << 20)).unwrap() == values
        );
    }
}

#[test]
fn each_refusal_has_a_message_of_its_own() {
    let folder = Folder::with_series(&[2]);
    let server = Server::new(folder.path());
    let http = server.url("0.nc");
    let s3 = "s3://bucket/0.nc";
    let other_region =
        Action::Answer(301, "x-amz-bucket-region: us-west-2\r\n".into(), String::new());
    let cases: [(&str, Action, &[&str]); 11] = [
        (s3, Action::error(403, "AccessDenied", ""), &["403", "anonymous", "credentials=instance"]),
        (&http, Action::status(401), &["access denied", "401", "token or header"]),
        ("s3://bucket/1.nc", Action::Serve, &["not found", "404", "NoSuchKey"]),
        ("s3://bucket/", Action::error(404, "NoSuchBucket", ""), &["not found", "NoSuchBucket"]),
        (s3, other_region, &["another region", "region=us-west-2"]),
        (&http, web_page(200), &["web page", "login"]),
        (&http, Action::IgnoreRange, &["ignores requests for byte ranges"]),
        (&http, Action::redirect(&http), &["redirects in a circle"]),
        (s3, Action::status(503), &["503", "gave up after 3 attempts"]),
        (&http, Action::CutBody, &["broken", "gave up after 3 attempts"]),
        (&server.url("*.nc"), Action::Serve, &["HTTP cannot list"]),
    ];
    for (url, action, words) in cases {
        server.steer(move |_| action.clone());
        let outcome = anonymous(&server, &["region=us-east-1", "retries=2"]).open([url]);
        let error = assert_refused(outcome, words);
        assert_eq!(error.path().unwrap().to_str(), Some(url));
    }
}

#[test]
fn an_empty_object_and_a_closed_port_say_so() {
    let folder = Folder::new();
    std::fs::write(folder.join("a.nc"), "").unwrap();
    let server = Server::new(folder.path());
    for url in ["s3://bucket/a.nc", "s3://bucket/"] {
        assert_refused(open(&server, url), &["a.nc", "it is empty"]);
    }
    // The port of a connected client is taken, and has no listener.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let url = format!("http://{}/a.nc", client.local_addr().unwrap());
    assert_refused(Series::open(url), &["cannot connect", "refused", "3 attempts"]);
}

#[test]
fn a_bucket_is_followed_to_its_region() {
    let folder = Folder::with_series(&[2]);
    let server = Server::new(folder.path());
    server.steer(|request| match request.header("authorization").contains("/eu-north-9/s3/") {
        true => Action::Serve,
        false => Action::error(400, "AuthorizationHeaderMalformed", "<Region>eu-north-9</Region>"),
    });
    let keys = ["access_key_id=dummy", "secret_access_key=dummy"];
    let builder = Series::builder().storage(super::support::storage(&server.endpoint(), &keys));
    assert_eq!(read(&builder.open(["s3://bucket/"]).unwrap()).unwrap(), numbered(0..2));
    let requests = server.take_requests();
    assert_eq!(
        requests
            .iter()
            .filter(|request| !request.header("authorization").contains("eu-north-9"))
            .count(),
        1
    );
}

#[test]
fn a_stalled_request_ends_at_its_deadline() {
    let folder = Folder::with_series(&[2]);
    let server = Server::new(folder.path());
    server.steer(|_| Action::Stall);
    assert_refused(
        anonymous(&server, &["timeout=0.1"]).open(["s3://bucket/0.nc"]),
        &["0.nc", "stalled for 100ms"],
    );
}

#[test]
fn a_slow_request_is_hedged() {
    let folder = Folder::with_series(&[2]);
    let server = Server::new(folder.path());
    let has_stalled = AtomicBool::new(false);
    server.steer(move |request| {
        let is_header = request.range.as_ref().is_some_and(|range| range.end > 1);
        if is_header && !has_stalled.swap(true, SeqCst) { Action::Stall } else { Action::Serve }
    });
    // With no retry, only a hedge gets past the stall.
    let series = anonymous(&server, &["timeout=30", "retries=0", "hedge=true"])
        .open(["s3://bucket/0.nc"])
        .unwrap();
    assert_eq!(read(&series).unwrap(), numbered(0..2));
}

#[test]
fn a_replaced_object_is_changed_however_the_server_validates() {
    for action in [Action::Serve, Action::IgnoreIfMatch, Action::WeakEtag] {
        let folder = Folder::new();
        upload(&folder, "a.nc", 0, 0..2);
        let server = Server::new(folder.path());
        let is_conditional = !matches!(action, Action::WeakEtag);
        server.steer(move |_| action.clone());
        for url in ["s3://bucket/a.nc", &server.url("a.nc")] {
            upload(&folder, "a.nc", 0, 0..2);
            let series = open(&server, url).unwrap();
            let restored = Series::from_bytes(&series.to_bytes()).unwrap();
            server.take_requests();
            assert_eq!(read(&series).unwrap(), numbered(0..2));
            assert_eq!(!server.take_requests()[0].header("if-match").is_empty(), is_conditional);

            // The same length, header and times.
            std::fs::rename(folder.join("a.nc"), folder.join(".old")).unwrap();
            upload(&folder, "a.nc", 0, 5..7);
            for stale in [&series, &restored] {
                assert!(matches!(read(stale), Err(Error::Changed { .. })), "{url}");
            }
            assert_eq!(read(&series.refresh().unwrap()).unwrap(), numbered(5..7));
        }
    }
}

#[test]
fn an_object_that_is_replaced_during_a_load_gives_no_mixed_values() {
    let (folder, _) = large_series(2);
    let server = Server::new(folder.path());
    let series = open(&server, "s3://bucket/0.nc").unwrap();
    let [old, new] = ["0.nc", "1.nc"].map(|name| folder.join(name));
    let value_reads = AtomicUsize::new(0);
    server.steer(move |request| {
        let is_for_values = request.range.as_ref().is_some_and(|range| range.start > 100_000);
        if is_for_values && value_reads.fetch_add(1, SeqCst) == 1 {
            std::fs::rename(&new, &old).unwrap();
        }
        Action::Serve
    });
    let one_level = ncfeed::Channel::new("v").select("lev", 3..4);
    let outcome =
        crate::support::load::<f32>(&series, one_level, ncfeed::Output::F32, &Device::host());
    assert!(matches!(outcome, Err(Error::Changed { .. })));
}

#[test]
fn an_object_that_has_gone_costs_only_its_own_steps() {
    let folder = Folder::with_series(&[2, 3, 1]);
    let server = Server::new(folder.path());
    let series = open(&server, "s3://bucket/").unwrap();
    std::fs::remove_file(folder.join("1.nc")).unwrap();
    assert_refused(play(frames(&series)), &["s3://bucket/1.nc", "not found"]);
    assert_eq!(play(frames(&series).on_bad_file(OnBadFile::Skip)).unwrap(), numbered([0, 1, 5]));
}

#[test]
fn an_outage_or_a_refusal_is_never_skipped_as_a_bad_file() {
    let folder = Folder::with_series(&[2, 3]);
    let server = Server::new(folder.path());
    let builder = || anonymous(&server, &["retries=0"]).skip_bad_files(true);
    let series = builder().open(["s3://bucket/"]).unwrap();
    for (status, words) in [(503, "gave up"), (403, "access denied")] {
        server.steer(
            move |request| {
                if request.key == "1.nc" { Action::status(status) } else { Action::Serve }
            },
        );
        assert_refused(builder().open(["s3://bucket/"]), &["1.nc", words]);
        assert_refused(play(frames(&series).on_bad_file(OnBadFile::Skip)), &["1.nc", words]);
    }
}

#[test]
fn a_newer_load_and_a_drop_hang_up_on_the_requests_in_transit() {
    // A classic file's load first asks for values, and an HDF5 file's for metadata.
    let folder = Folder::with_series(&[2, 2]);
    upload(&folder, "2.nc", 4, 4..6);
    let server = Server::new(folder.path());
    let series = anonymous(&server, &["timeout=3600"]).open(["s3://bucket/"]).unwrap();
    server.steer(|request| if request.key == "0.nc" { Action::Serve } else { Action::Stall });
    for stalling_file in [1, 2] {
        let buffer = GpuBuffer::builder(&series).device(Device::host()).slots(1).build().unwrap();
        buffer.load_file(stalling_file, 0).unwrap();
        wait_until("a request stalls", || server.stalled() > 0);
        assert_eq!(values(&buffer.load_file(0, 0).unwrap().handle().unwrap()), numbered(0..2));
        wait_until("the newer load ends the request", || server.stalled() == 0);

        buffer.load_file(stalling_file, 0).unwrap();
        wait_until("a request stalls again", || server.stalled() > 0);
        drop(buffer);
        wait_until("the drop ends the request", || server.stalled() == 0);
    }
}

#[test]
fn a_scan_that_waits_for_a_server_can_be_cancelled() {
    let folder = Folder::with_series(&[2]);
    let server = Server::new(folder.path());
    let flag = Arc::new(AtomicBool::new(false));
    let to_set = Arc::clone(&flag);
    server.steer(move |request| {
        to_set.fetch_or(request.range.is_some(), SeqCst);
        Action::Stall
    });
    for url in ["s3://bucket/", "s3://bucket/0.nc"] {
        flag.store(false, SeqCst);
        let outcome = anonymous(&server, &["timeout=30"]).cancel_on(Arc::clone(&flag)).open([url]);
        assert!(matches!(outcome, Err(Error::Cancelled)), "{url}");
    }
}
