//! No secret is shown, saved or passed on. Each dummy secret here has the word `hush`.

use std::fs;

use ncfeed::{Series, StorageOptions};

use super::server::{Action, Server};
use super::support::{command, read, storage};
use crate::support::{Folder, assert_refused, cli, numbered};

const SECRETS: [&str; 5] = [
    "access_key_id=hushid",
    "secret_access_key=hushkey",
    "session_token=hushsession",
    "token=hushtoken",
    "header=X-Key: hushheader",
];

/// Saved text has two bytes for each letter, so it is the encoded word that is looked for.
fn holds_secret(payload: &[u8]) -> bool {
    holds(payload, "hush")
}

fn holds(payload: &[u8], letters: &str) -> bool {
    let encoded: Vec<u8> = letters.bytes().flat_map(|letter| [letter << 1 | 0x80, 1]).collect();
    payload.windows(encoded.len()).any(|window| window == encoded)
}

fn urls(server: &Server) -> [String; 3] {
    let signed = server.url("0.nc?sig=hushquery").replace("//", "//me:hushpassword@");
    ["s3://bucket/0.nc".into(), "az://bucket/0.nc?sig=hushsas".into(), signed]
}

#[test]
fn no_log_and_no_error_shows_a_secret() {
    let folder = Folder::with_series(&[2]);
    let server = Server::new(folder.path());
    let flags = SECRETS.map(|pair| format!("--storage {}", pair.replace(' ', ""))).join(" ");
    let actions: [fn(String) -> Action; 6] = [
        |_| Action::Serve,
        |echo| Action::error(403, "SignatureDoesNotMatch", &echo),
        |echo| Action::error(500, &echo, ""),
        |echo| Action::Answer(200, String::new(), echo),
        |_| Action::redirect("/bucket/elsewhere?sig=hushredirect"),
        |_| Action::Hangup,
    ];
    for (number, action) in actions.into_iter().enumerate() {
        server.steer(move |request| action(format!("{request:?}")));
        for url in urls(&server).into_iter().chain(["s3://bucket/".into()]) {
            let endpoint = server.endpoint();
            let line = format!(
                "stats {url} --device host --storage endpoint={endpoint} --storage account=me --storage retries=1 {flags}"
            );
            let (status, stdout, stderr) =
                cli::outcome(command(&line, folder.path()).env("RUST_LOG", "trace"));
            assert_eq!(status, i32::from(number > 0), "{url}: {stderr}");
            assert!(!stdout.contains("hush") && !stderr.contains("hush"), "{url}: {stderr}");
        }
    }
}

#[test]
fn a_mistaken_option_is_refused_without_its_value() {
    for pair in [
        "Hush123",
        "Hush123==",
        "secret=hush",
        "header=hush",
        "token=hush\nmore",
        "endpoint=https://me:hush@host",
        "credentials=hush",
        "timeout=hush",
        "cache_size=hush",
        "anonymous=hush",
        "region=a.hush/",
    ] {
        let error = assert_refused(StorageOptions::default().set_pair(pair), &["storage option"]);
        assert!(!error.to_string().to_lowercase().contains("hush"), "{error}");
    }
}

#[test]
fn a_url_in_the_wrong_place_or_with_a_space_is_not_shown() {
    let (home, server) = (Folder::new(), Server::new("data"));
    let url = server.url("absent.npy?sig=hush");
    for line in
        ["export data/packed --out", "render data/packed --out", "index data/packed --out", "info"]
    {
        let (status, _, stderr) = cli::outcome(command(line, home.path()).arg(format!(" {url}")));
        assert!(status > 0 && !stderr.contains("hush"), "{stderr}");
    }
}

#[test]
fn neither_a_saved_series_nor_an_index_holds_a_secret() {
    let folder = Folder::with_series(&[2]);
    let server = Server::new(folder.path());
    let options = storage(&server.endpoint(), &[&SECRETS[..], &["account=me"]].concat());
    let index = folder.join("a.ncfeed");
    for url in urls(&server) {
        let builder = Series::builder().storage(options.clone());
        let series = builder.clone().index([&url], &index).unwrap();
        assert!(!format!("{builder:?} {series:?}").contains("hush"));

        let saved = zstd::decode_all(&series.to_bytes()[b"ncfeed-series/3\n".len()..]).unwrap();
        let index = fs::read(&index).unwrap();
        let (len, rest) = index[b"ncfeed-index/1\n".len()..].split_first_chunk().unwrap();
        let catalog = zstd::decode_all(&rest[..u64::from_le_bytes(*len) as usize]).unwrap();
        for payload in [saved, catalog] {
            assert!(holds(&payload, "bucket") && !holds_secret(&payload), "{url}");
        }
    }
}

#[test]
fn a_restored_series_is_given_its_secrets_again() {
    let folder = Folder::with_series(&[2]);
    let server = Server::new(folder.path());
    server.steer(|request| match format!("{request:?}").contains("hush") {
        true => Action::Serve,
        false => Action::status(403),
    });
    for (url, opening, restoring, words) in [
        (server.url("0.nc"), "token=hush", "token=hush", "access denied"),
        (server.url("0.nc?sig=hush"), "retries=1", "query=sig=hush", "queries are never saved"),
    ] {
        let series =
            Series::builder().storage(storage(&server.endpoint(), &[opening])).open([url]).unwrap();
        let restored = Series::from_bytes(&series.to_bytes()).unwrap();
        assert_refused(read(&restored), &["0.nc", words]);
        let options = StorageOptions::default().set_pair(restoring).unwrap();
        assert_eq!(read(&restored.with_storage(&options).unwrap()).unwrap(), numbered(0..2));
    }
}

#[test]
fn no_secret_follows_a_redirect_to_another_host() {
    let folder = Folder::with_series(&[2]);
    let [first, second] = [(); 2].map(|()| Server::new(folder.path()));
    let target = second.url("0.nc");
    first.steer(move |request| match &*request.key {
        "0.nc" => Action::redirect("/bucket/same-host"),
        _ => Action::redirect(&target),
    });
    let options = storage(&first.endpoint(), &[&SECRETS[..], &["account=me"]].concat());
    for url in urls(&first) {
        let series = Series::builder().storage(options.clone()).open([&url]).unwrap();
        assert_eq!(read(&series).unwrap(), numbered(0..2));
        assert!(
            first.take_requests().iter().all(|request| request.header("x-key") == "hushheader")
        );
        let followed = second.take_requests();
        assert!(!followed.is_empty());
        for request in followed {
            assert!(
                !format!("{request:?}").contains("hush")
                    && request.header("authorization").is_empty()
            );
        }
    }
}
