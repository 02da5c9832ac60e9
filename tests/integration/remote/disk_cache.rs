//! The disk cache: what it saves, its cap, and that it never serves a wrong byte.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use ncfeed::{Channel, Series, Shuffle};

use super::server::{Action, Server};
use super::support::{anonymous, command, frames, large_series, play, read, upload, wait_until};
use crate::support::{Folder, assert_refused, cli, numbered};

fn cached(server: &Server, cache: &Folder, pairs: &[&str]) -> Series {
    let folder = format!("cache_dir={}", cache.path().display());
    anonymous(server, &[&[&*folder], pairs].concat()).open(["s3://bucket/"]).unwrap()
}

fn entries(cache: &Path) -> Vec<PathBuf> {
    glob::glob(&format!("{}/*/*/*", cache.display())).unwrap().flatten().collect()
}

fn bytes_in(cache: &Path) -> u64 {
    entries(cache).iter().flat_map(fs::metadata).map(|metadata| metadata.len()).sum()
}

#[test]
fn a_second_epoch_fetches_nothing_in_any_order_and_nor_does_a_second_scan() {
    let ((folder, values), cache) = (large_series(3), Folder::new());
    let server = Server::new(folder.path());
    let series = cached(&server, &cache, &[]);
    assert!(play(frames(&series)).unwrap() == values);
    server
        .steer(|request| if request.range.is_some() { Action::status(404) } else { Action::Serve });

    assert!(play(frames(&series).shuffle(Shuffle::Auto, 1).memory(4 << 20)).unwrap() == values);
    let level = play(
        frames(&cached(&server, &cache, &[])).variables([Channel::new("v").select("lev", 3..4)]),
    );
    let expected = values.chunks(128 * 128).skip(3).step_by(8).flatten().copied();
    assert!(level.unwrap().into_iter().eq(expected));
}

#[test]
fn a_replaced_object_is_not_served_from_the_cache() {
    let (folder, cache) = (Folder::new(), Folder::new());
    upload(&folder, "a.nc", 0, 0..2);
    let server = Server::new(folder.path());
    let index = cache.join("a.ncfeed");
    anonymous(&server, &[]).index(["s3://bucket/"], &index).unwrap();
    assert_eq!(read(&cached(&server, &cache, &[])).unwrap(), numbered(0..2));

    upload(&folder, "a.nc", 0, 5..7);
    let from_index =
        anonymous(&server, &[&format!("cache_dir={}", cache.path().display())]).open([index]);
    assert_refused(read(&from_index.unwrap()), &["a.nc", "replaced"]);
    assert_eq!(read(&cached(&server, &cache, &[])).unwrap(), numbered(5..7));
}

#[test]
fn a_file_without_validators_is_never_cached() {
    let (folder, cache) = (Folder::with_series(&[2]), Folder::new());
    let server = Server::new(folder.path());
    server.steer(|_| Action::NoValidators);
    let line = format!(
        "stats {} --device host --storage cache_dir={}",
        server.url("0.nc"),
        cache.path().display()
    );
    let (status, _, stderr) = cli::outcome(&mut command(&line, folder.path()));
    assert!(status == 0 && stderr.matches("neither an ETag").count() == 1, "{stderr}");
    assert_eq!(entries(cache.path()), [""; 0].map(PathBuf::from));
}

#[test]
fn damaged_entries_are_fetched_again() {
    // Nothing but the cache's own checksums guards the values of a classic file.
    let (folder, cache) = (Folder::new(), Folder::new());
    upload(&folder, "a.nc", 0, 0..2);
    let server = Server::new(folder.path());
    let damages: [fn(&fs::File, u64); 3] = [
        |file, len| file.write_all_at(&[0x55], len - 10).unwrap(),
        |file, len| file.set_len(len / 2).unwrap(),
        |file, len| file.write_all_at(&vec![0; len as usize], 0).unwrap(),
    ];
    for damage in damages {
        read(&cached(&server, &cache, &[])).unwrap();
        assert!(!entries(cache.path()).is_empty());
        for path in entries(cache.path()) {
            let file = fs::File::options().write(true).open(path).unwrap();
            damage(&file, file.metadata().unwrap().len());
        }
        fs::write(cache.join("ncfeed-cache-1/usage"), "?").unwrap();
        assert_eq!(read(&cached(&server, &cache, &[])).unwrap(), numbered(0..2));
    }
}

#[test]
fn processes_share_the_cap_and_a_kill_does_no_harm() {
    let ((folder, _), cache) = (large_series(8), Folder::new());
    let server = Server::new(folder.path());
    fs::write(cache.join("other"), "not the cache's").unwrap();
    let stats = || {
        let (endpoint, cache) = (server.endpoint(), cache.path().display());
        let line = format!(
            "stats s3://bucket/ --device host --storage endpoint={endpoint} --storage cache_dir={cache} --storage cache_size=5M"
        );
        let mut command = command(&line, folder.path());
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let mut killed = stats();
    wait_until("the cache fills", || bytes_in(cache.path()) > 2 << 20);
    killed.kill().and_then(|()| killed.wait()).unwrap();
    // What a kill in the middle of a write leaves, wherever this one has fallen.
    let leftover = cache.join("ncfeed-cache-1/0-0/writing-killed");
    fs::create_dir(leftover.parent().unwrap())
        .and_then(|()| fs::write(&leftover, vec![0; 1 << 20]))
        .unwrap();

    let expected = cli::run(&format!("stats {} --device host", folder.path().display())).1;
    for rank in [stats(), stats(), stats()] {
        let output = rank.wait_with_output().unwrap();
        assert_eq!(
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap()),
            [&*expected, ""]
        );
    }
    assert!((1..=5 << 20).contains(&bytes_in(cache.path())));
    assert!(cache.join("other").exists() && !leftover.exists());
}

#[test]
fn a_cache_that_is_removed_fills_again() {
    let (folder, cache) = (Folder::with_series(&[2]), Folder::new());
    let server = Server::new(folder.path());
    let series = cached(&server, &cache, &[]);
    fs::remove_dir_all(cache.path()).unwrap();
    assert_eq!(read(&series).unwrap(), numbered(0..2));
    assert!(!entries(cache.path()).is_empty());
}

#[test]
fn a_cache_that_cannot_be_made_is_an_error() {
    let folder = Folder::with_series(&[1]);
    let server = Server::new(folder.path());
    let in_a_file = format!("cache_dir={}/cache", folder.join("0.nc").display());
    assert_refused(
        anonymous(&server, &[&in_a_file]).open(["s3://bucket/"]),
        &["cannot make the cache", "0.nc"],
    );
}
