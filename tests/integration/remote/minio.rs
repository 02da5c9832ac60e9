//! The protocol against a real S3 server. `make test-s3` installs MinIO, and names it in `NCFEED_MINIO`.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use ncfeed::{Error, Series, SeriesBuilder};

use super::support::{command, read, storage, upload, wait_until};
use crate::support::{Folder, assert_refused, cli, numbered, outcomes};
use crate::zarr::random_stores::RandomStores;

const KEYS: [&str; 2] = ["access_key_id=dummykey", "secret_access_key=dummysecret"];

struct Minio {
    process: Child,
    endpoint: String,
    folder: Folder,
}

impl Minio {
    /// With `https`, its certificate is self-signed.
    fn start(scheme: &str) -> Self {
        let folder = Folder::new();
        let certificates = folder.join("certificates");
        std::fs::create_dir(&certificates).unwrap();
        if scheme == "https" {
            let arguments = "req -x509 -newkey rsa:2048 -nodes -keyout private.key -out public.crt -subj /CN=test \
                             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
            let mut openssl = crate::support::child::program("openssl");
            assert!(
                openssl
                    .args(arguments.split(' '))
                    .current_dir(&certificates)
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
        }
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let process = crate::support::child::program(
            std::env::var("NCFEED_MINIO").expect("NCFEED_MINIO names the server"),
        )
        .args(["server", "--address", &address, "--certs-dir"])
        .args([certificates, folder.join("objects")])
        .envs([("MINIO_ROOT_USER", "dummykey"), ("MINIO_ROOT_PASSWORD", "dummysecret")])
        .envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")))
        .env("MINIO_SITE_REGION", "eu-test-1")
        .env("HOME", folder.path())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
        let minio = Self { process, endpoint: format!("{scheme}://{address}"), folder };
        wait_until("MinIO makes a bucket", || minio.curl(&["--request", "PUT"], ""));
        minio
    }

    /// Whether a signed request for `rest` of the bucket's URL succeeds.
    fn curl(&self, arguments: &[&str], rest: &str) -> bool {
        let mut curl = crate::support::child::program("curl");
        curl.args([
            "--fail",
            "--insecure",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:eu-test-1:s3",
        ]);
        curl.args([
            "--user",
            "dummykey:dummysecret",
            "--header",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        ]);
        curl.args(arguments)
            .arg(format!("{}/bucket{rest}", self.endpoint))
            .output()
            .unwrap()
            .status
            .success()
    }

    fn put(&self, path: &Path, key: &str) {
        const RESERVED: &percent_encoding::AsciiSet =
            &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
        let rest = format!("/{}", percent_encoding::utf8_percent_encode(key, RESERVED));
        assert!(self.curl(&["--globoff", "--upload-file", path.to_str().unwrap()], &rest), "{key}");
    }

    /// Uploads all files below `folder` with one process. Their names must need no escaping.
    fn put_all(&self, folder: &Path) {
        let files = glob::glob(&format!("{}/**/*", folder.display())).unwrap().flatten();
        let upload = |file: PathBuf| {
            let key = file.strip_prefix(folder).unwrap().display();
            format!("upload-file = {file:?}\nurl = \"{}/bucket/{key}\"\n", self.endpoint)
        };
        let list = self.folder.join("uploads");
        std::fs::write(&list, files.filter(|path| path.is_file()).map(upload).collect::<String>())
            .unwrap();
        assert!(self.curl(&["--fail-early", "--parallel", "--config", list.to_str().unwrap()], ""));
    }

    fn builder(&self, pairs: &[&str]) -> SeriesBuilder {
        Series::builder().storage(storage(&self.endpoint, pairs))
    }

    fn assert_same_as_from_disk(&self, paths: &[PathBuf]) {
        for (number, path) in paths.iter().enumerate() {
            let key = format!("{number}/{}", path.file_name().unwrap().display());
            self.put(path, &key);
            let url = format!("s3://bucket/{key}");
            let expected = outcomes::of_local(path);
            assert_eq!(outcomes::of(self.builder(&KEYS).open([&url]), &url), expected, "{path:?}");

            let index = self.folder.join(&format!("{number}.ncfeed"));
            let indexed = self.builder(&KEYS).index([&url], &index);
            let reopened = indexed.and_then(|_| self.builder(&KEYS).open([&index]));
            assert_eq!(outcomes::of(reopened, &url), expected, "{path:?}");
        }
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

#[test]
#[ignore = "needs MinIO; run `make test-s3`"]
fn signed_requests_list_read_and_write_and_a_replaced_object_is_changed() {
    let (minio, folder) = (Minio::start("http"), Folder::new());
    let put = |key: &str, first_hour, steps| {
        upload(&folder, "a.nc", first_hour, steps);
        minio.put(&folder.join("a.nc"), key);
    };
    put("year=2020/a b+c%20é.nc", 0, 0..2);
    put("year=2021/d&e#.nc", 2, 2..4);
    // The region is found out.
    let series =
        minio.builder(&KEYS).index(["s3://bucket/year=*/*.nc"], "s3://bucket/all.ncfeed").unwrap();
    assert_eq!(read(&series).unwrap(), numbered(0..4));
    assert_eq!(
        read(&minio.builder(&KEYS).open(["s3://bucket/all.ncfeed"]).unwrap()).unwrap(),
        numbered(0..4)
    );

    put("year=2021/d&e#.nc", 2, 7..9);
    assert!(matches!(read(&series), Err(Error::Changed { .. })));
    assert_eq!(read(&series.refresh().unwrap()).unwrap(), numbered([0, 1, 7, 8]));
}

#[test]
#[ignore = "needs MinIO; run `make test-s3`"]
fn refusals_are_told_apart_and_a_public_bucket_needs_no_keys() {
    let (minio, folder) = (Minio::start("http"), Folder::with_series(&[2]));
    minio.put(&folder.join("0.nc"), "0.nc");
    let open = |pairs: &[&str], url: &str| minio.builder(pairs).open([url]);
    assert_refused(open(&["anonymous=true"], "s3://bucket/0.nc"), &["403", "credentials=instance"]);
    assert_refused(
        open(&[KEYS[0], "secret_access_key=wrong"], "s3://bucket/"),
        &["SignatureDoesNotMatch"],
    );
    assert_refused(open(&KEYS, "s3://bucket/1.nc"), &["NoSuchKey"]);
    assert_refused(open(&KEYS, "s3://other/"), &["NoSuchBucket"]);
    assert_refused(
        open(&[KEYS[0], KEYS[1], "region=us-west-2"], "s3://bucket/0.nc"),
        &["region=eu-test-1"],
    );

    let policy = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*",
        "Action":["s3:GetObject","s3:ListBucket"],"Resource":["arn:aws:s3:::bucket","arn:aws:s3:::bucket/*"]}]}"#;
    assert!(minio.curl(&["--request", "PUT", "--data", policy], "?policy="));
    // GCS's XML protocol is S3's, as far as anonymous reading goes.
    for url in ["s3://bucket/", "gs://bucket/", &format!("{}/bucket/0.nc", minio.endpoint)] {
        assert_eq!(
            read(&open(&["anonymous=true"], url).unwrap()).unwrap(),
            numbered(0..2),
            "{url}"
        );
    }
}

#[test]
#[ignore = "needs MinIO; run `make test-s3`"]
fn a_certificate_must_be_trusted() {
    let (minio, folder) = (Minio::start("https"), Folder::with_series(&[2]));
    minio.put(&folder.join("0.nc"), "0.nc");
    let [id, key] = KEYS;
    let line = format!(
        "stats s3://bucket/ --storage endpoint={} --storage {id} --storage {key}",
        minio.endpoint
    );
    let (status, _, stderr) = cli::outcome(&mut command(&line, folder.path()));
    assert!(status == 1 && stderr.contains("certificate"), "{stderr}");
    let certificate = minio.folder.join("certificates/public.crt");
    let (status, stdout, _) =
        cli::outcome(command(&line, folder.path()).env("SSL_CERT_FILE", certificate));
    assert_eq!((status, stdout), (0, cli::run(&format!("stats {}", folder.path().display())).1));
}

#[test]
#[ignore = "needs MinIO; run `make test-s3`"]
fn the_fixtures_give_what_they_give_from_disk() {
    Minio::start("http").assert_same_as_from_disk(&outcomes::sample_files());
}

#[test]
#[ignore = "needs MinIO, and the corpus in NCFEED_SUITE"]
fn the_corpus_gives_what_it_gives_from_disk() {
    let suite = std::env::var("NCFEED_SUITE").expect("NCFEED_SUITE names the suite");
    let mut paths: Vec<_> =
        glob::glob(&format!("{suite}/corpus/*/**/*")).unwrap().flatten().collect();
    paths.retain(|path| path.is_file());
    assert!(!paths.is_empty());
    Minio::start("http").assert_same_as_from_disk(&paths);
    println!("{} files", paths.len());
}

#[test]
#[ignore = "needs MinIO and zarr-python; run `make test-s3`"]
fn random_zarr_stores_give_zarr_pythons_bits() {
    let (minio, stores) = (Minio::start("http"), RandomStores::write());
    minio.put_all(stores.folder.path());
    stores.assert_same_bits(&minio.builder(&KEYS), "s3://bucket", &ncfeed::Device::host());
}
