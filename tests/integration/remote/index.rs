//! Indexes of remote series, and indexes that are themselves remote.

use std::collections::BTreeSet;
use std::fs;

use ncfeed::{Allow, Error, Series, testing};

use super::server::{Action, Server};
use super::support::{
    anonymous, distinct_bytes, distinct_ranges, frames, large_series, open, play, read, upload,
};
use crate::support::{Folder, Spec, assert_refused, numbered};

/// The objects of which any byte was asked for.
fn keys_read(server: &Server) -> Vec<String> {
    let keys: BTreeSet<_> =
        distinct_ranges(server.take_requests()).into_iter().map(|(key, ..)| key).collect();
    keys.into_iter().collect()
}

#[test]
fn an_index_opens_with_no_request_and_a_pass_then_fetches_only_chunks() {
    let ((folder, values), local) = (large_series(3), Folder::new());
    let server = Server::new(folder.path());
    let index = local.join("a.ncfeed");
    anonymous(&server, &[]).index(["s3://bucket/"], &index).unwrap();
    server.take_requests();

    let series = anonymous(&server, &[]).open([&index]).unwrap();
    series.check("v").unwrap();
    assert_eq!(series.steps("v").unwrap().len(), 12);
    assert!(server.take_requests().is_empty());

    assert!(play(frames(&series)).unwrap() == values);
    let chunks = testing::stored_ranges(&Series::open(folder.path()).unwrap(), "v", 1).unwrap();
    let requests = server.take_requests();
    for (key, start, end) in distinct_ranges(requests.clone()) {
        let of_file = || chunks.iter().filter(|chunk| key == format!("{}.nc", chunk.file));
        assert!(of_file().any(|chunk| chunk.bytes.contains(&start)), "{key} {start}");
        assert!(of_file().any(|chunk| chunk.bytes.contains(&(end - 1))), "{key} {end}");
    }
    let chunk_bytes: u64 = chunks.iter().map(|chunk| chunk.bytes.end - chunk.bytes.start).sum();
    assert!(distinct_bytes(requests) < chunk_bytes * 101 / 100);
}

#[test]
fn a_second_run_and_a_refresh_read_only_what_is_new() {
    let folder = Folder::with_series(&[2, 2]);
    let server = Server::new(folder.path());
    let write_index =
        || anonymous(&server, &[]).index(["s3://bucket/"], "s3://bucket/all.ncfeed").unwrap();
    write_index();
    let series = open(&server, "s3://bucket/all.ncfeed").unwrap();
    upload(&folder, "2.nc", 4, 4..6);
    server.take_requests();

    let refreshed = series.refresh().unwrap();
    assert_eq!(keys_read(&server), ["2.nc"]);
    write_index();
    assert_eq!(keys_read(&server), ["2.nc", "all.ncfeed"]);
    for series in [refreshed, open(&server, "s3://bucket/all.ncfeed").unwrap()] {
        assert_eq!(read(&series).unwrap(), numbered(0..6));
    }
}

#[test]
fn an_index_is_written_to_each_cloud() {
    let folder = Folder::with_series(&[2]);
    let server = Server::new(folder.path());
    for scheme in ["s3", "gs", "az"] {
        let builder = || anonymous(&server, &["account=dummy", "retries=0"]);
        let index = format!("{scheme}://bucket/{scheme}.ncfeed");
        builder().index([format!("{scheme}://bucket/")], &index).unwrap();
        assert_eq!(read(&builder().open([index]).unwrap()).unwrap(), numbered(0..2));
    }
}

#[test]
fn an_index_survives_the_upload_of_its_archive_and_the_download() {
    let (folder, copy) = (Folder::with_series(&[2, 3]), Folder::new());
    Series::builder().index([folder.path()], folder.join("all.ncfeed")).unwrap();
    fs::create_dir(copy.join("moved")).unwrap();
    for name in ["0.nc", "1.nc", "all.ncfeed"] {
        fs::rename(folder.join(name), copy.join("moved").join(name)).unwrap();
    }
    let server = Server::new(copy.path());
    for url in ["s3://bucket/moved/all.ncfeed", &server.url("moved/all.ncfeed")] {
        let series = open(&server, url).unwrap();
        assert_eq!(
            series.paths().next().unwrap().to_str().unwrap(),
            url.replace("all.ncfeed", "0.nc")
        );
        assert_eq!(read(&Series::from_bytes(&series.to_bytes()).unwrap()).unwrap(), numbered(0..5));
        assert_eq!(read(&series).unwrap(), numbered(0..5));
    }

    anonymous(&server, &[]).index(["s3://bucket/moved"], "s3://bucket/moved/all.ncfeed").unwrap();
    server.take_requests();
    assert_eq!(
        read(&Series::open(copy.join("moved/all.ncfeed")).unwrap()).unwrap(),
        numbered(0..5)
    );
    assert!(server.take_requests().is_empty());
}

#[test]
fn a_stale_entry_is_changed_and_a_copy_that_is_allowed_never_gets_the_old_layout() {
    let spec = |first_hour, latitude| {
        let spec = Spec::new(&[2, 4, 8]).first_hour(first_hour).dimensions(["time", "lat", "lon"]);
        spec.coordinate("lat", "lat", &[latitude; 4]).deflate(&[1, 4, 8])
    };
    let (folder, local) = (Folder::new(), Folder::new());
    // Every version has the same length, though its chunks differ in theirs.
    let replace = |spec: Spec, values: &[f32]| {
        let path = spec.write(&folder.join(".upload"), values);
        fs::File::options().write(true).open(&path).unwrap().set_len(50_000).unwrap();
        fs::rename(path, folder.join("1.nc")).unwrap();
    };
    spec(0, 0.0).write(&folder.join("0.nc"), &numbered(0..2));
    replace(spec(2, 0.0), &[0.0; 64]);
    let server = Server::new(folder.path());
    let index = local.join("a.ncfeed");
    anonymous(&server, &[]).index(["s3://bucket/"], &index).unwrap();
    let from_index = || anonymous(&server, &[]).allow(Allow::Touched).open([&index]).unwrap();

    replace(spec(2, 0.0), &numbered(2..4));
    assert_refused(read(&anonymous(&server, &[]).open([&index]).unwrap()), &["1.nc", "replaced"]);
    let series = from_index();
    assert_eq!(read(&series).unwrap(), numbered(0..4));
    // The series has settled on a version now.
    replace(spec(2, 0.0), &numbered(7..9));
    assert!(matches!(read(&series), Err(Error::Changed { .. })));

    for other in [spec(9, 0.0), spec(2, 1.0), spec(2, 0.0).with("scale_factor", 2f32)] {
        replace(other, &numbered(2..4));
        assert_refused(read(&from_index()), &["s3://bucket/1.nc", "replaced", "index"]);
    }
}

#[test]
fn a_local_index_knows_the_endpoint_of_its_archive_but_not_the_cache_of_its_writer() {
    let (folder, local) = (Folder::with_series(&[2]), Folder::new());
    let server = Server::new(folder.path());
    let [index, cache] = ["a.ncfeed", "cache"].map(|name| local.join(name));
    anonymous(&server, &[&format!("cache_dir={}", cache.display())])
        .index(["s3://bucket/"], &index)
        .unwrap();
    fs::remove_dir_all(&cache).unwrap();
    // If the index lost its endpoint, the environment's would still be on loopback.
    let elsewhere = Server::new(local.path());
    let mut stats =
        super::support::command(&format!("stats {} --device host", index.display()), local.path());
    let (status, _, stderr) =
        crate::support::cli::outcome(stats.env("AWS_ENDPOINT_URL", elsewhere.endpoint()));
    assert_eq!((status, &*stderr, cache.exists()), (0, "", false));
}

#[test]
fn a_server_that_fails_does_not_send_a_moved_index_back_to_the_old_files() {
    let (folder, copy) = (Folder::with_series(&[2]), Folder::new());
    Series::builder().index([folder.path()], folder.join("all.ncfeed")).unwrap();
    fs::copy(folder.join("all.ncfeed"), copy.join("all.ncfeed")).unwrap();
    let server = Server::new(copy.path());
    server.steer(|request| if request.key == "0.nc" { Action::status(503) } else { Action::Serve });
    assert_refused(
        anonymous(&server, &["retries=0"]).open(["s3://bucket/all.ncfeed"]),
        &["0.nc", "503"],
    );
}

#[test]
fn an_entry_is_not_reused_for_another_url_that_has_its_etag() {
    let (folder, local) = (Folder::new(), Folder::new());
    for (name, first_hour) in [("a", 0), ("b", 5)] {
        fs::create_dir(folder.join(name)).unwrap();
        upload(&folder, &format!("{name}/0.nc"), first_hour, 0..2);
    }
    let server = Server::new(folder.path());
    // Now only their equal lengths make the versions.
    server.steer(|_| Action::NoValidators);
    let first_time = |key| {
        let series = Series::builder().index([server.url(key)], local.join("x.ncfeed")).unwrap();
        series.steps("v").unwrap().time(0).unwrap()
    };
    assert!(first_time("a/0.nc") < first_time("b/0.nc"));
}

#[test]
fn the_endpoint_of_an_index_does_not_capture_other_paths() {
    let (folder, local) = (Folder::with_series(&[2, 2]), Folder::new());
    let [server, other] = [(); 2].map(|()| Server::new(folder.path()));
    let index = local.join("a.ncfeed");
    anonymous(&server, &[]).index(["s3://bucket/0.nc"], &index).unwrap();
    server.take_requests();
    let mut info = super::support::command(
        &format!("info {} s3://bucket/1.nc", index.display()),
        local.path(),
    );
    let (status, _, stderr) =
        crate::support::cli::outcome(info.env("AWS_ENDPOINT_URL", other.endpoint()));
    assert!(status == 2 && stderr.contains("another endpoint"), "{stderr}");
    assert!(server.take_requests().is_empty());
}
