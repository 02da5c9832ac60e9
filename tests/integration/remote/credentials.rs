//! Where credentials come from, and when they are renewed. All keys are dummies.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use ncfeed::{Credentials, Series, StorageOptions};

use super::server::{Action, Request, Server};
use super::support::{command, read, storage};
use crate::support::{Folder, assert_refused, cli, numbered};

/// The access key that signed a request, or nothing.
fn key_of(request: &Request) -> &str {
    let credential = request.header("authorization").split_once("Credential=");
    credential.map_or("", |(_, rest)| rest.split('/').next().unwrap())
}

fn home_with_profiles() -> Folder {
    let home = Folder::new();
    fs::create_dir(home.join(".aws")).unwrap();
    let credentials = "# As an editor on Windows saves it\r\n[default]\r\naws_access_key_id = ofdefault\r\n\
                       aws_secret_access_key = dummy/a+b=\r\n\r\n\
                       [work]\r\naws_access_key_id=ofwork\r\naws_secret_access_key=dummy\r\n";
    fs::write(home.join(".aws/credentials"), format!("\u{feff}{credentials}")).unwrap();
    let config = "[profile work]\nregion = eu-west-7\ns3 =\n  max_concurrent_requests = 20\n\
                  [profile single]\nsso_session = corp\n";
    fs::write(home.join(".aws/config"), config).unwrap();
    home
}

#[test]
fn options_come_before_the_environment_and_that_before_the_profile_files() {
    let (folder, home, empty_home) =
        (Folder::with_series(&[1]), home_with_profiles(), Folder::new());
    let server = Server::new(folder.path());
    let keys = [("AWS_ACCESS_KEY_ID", "ofenvironment"), ("AWS_SECRET_ACCESS_KEY", "dummy")];
    let given = "--storage access_key_id=ofoptions --storage secret_access_key=dummy";
    let cases: [(&Folder, &[_], &str, &str); 7] = [
        (&empty_home, &[], "", ""),
        (&home, &[], "", "ofdefault"),
        (&home, &[("AWS_PROFILE", "work")], "", "ofwork"),
        (&home, &keys, "", "ofenvironment"),
        (&home, &keys, "--storage profile=work", "ofwork"),
        (&home, &keys, given, "ofoptions"),
        (&home, &keys, "--storage anonymous=true", ""),
    ];
    for (home, variables, flags, key) in cases {
        let line = format!(
            "info s3://bucket/ --storage hedge=false --storage endpoint={} {flags}",
            server.endpoint()
        );
        let (status, _, stderr) =
            cli::outcome(command(&line, home.path()).envs(variables.iter().copied()));
        assert_eq!((status, &*stderr), (0, ""));
        let requests = server.take_requests();
        assert!(requests.iter().all(|request| key_of(request) == key), "{key}: {requests:?}");
        assert_eq!(requests[0].header("authorization").contains("eu-west-7"), key == "ofwork");
    }
}

#[test]
fn a_profile_that_gives_no_keys_says_why() {
    let (home, server) = (home_with_profiles(), Server::new("data"));
    for (profile, words) in [("absent", "no profile absent"), ("single", "uses sso_session")] {
        let line = format!(
            "info s3://bucket/storm --storage endpoint={} --storage profile={profile}",
            server.endpoint()
        );
        let (status, _, stderr) = cli::outcome(&mut command(&line, home.path()));
        assert!(status == 1 && stderr.contains(words), "{stderr}");
    }
    assert!(server.take_requests().is_empty());
}

#[test]
fn the_metadata_service_is_asked_only_under_credentials_instance() {
    let folder = Folder::with_series(&[1]);
    let [server, metadata] = [(); 2].map(|()| Server::new(folder.path()));
    server.steer(
        |request| if key_of(request) == "ofrole" { Action::Serve } else { Action::status(403) },
    );
    metadata.steer(|request| {
        let body = match request.key.rsplit('/').next().unwrap() {
            "token" => "session",
            "" => "role",
            _ => r#"{"AccessKeyId":"ofrole","SecretAccessKey":"dummy","Token":"dummy","Expiration":"2999-01-01T00:00:00Z"}"#,
        };
        Action::Answer(200, String::new(), body.into())
    });
    let run = |flags: &str| {
        let line = format!(
            "info s3://bucket/ --storage hedge=false --storage endpoint={} {flags}",
            server.endpoint()
        );
        cli::outcome(
            command(&line, folder.path())
                .env("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.endpoint()),
        )
    };
    let (status, _, stderr) = run("");
    assert!(status == 1 && stderr.contains("credentials=instance"), "{stderr}");
    assert!(metadata.take_requests().is_empty());

    let (status, _, stderr) = run("--storage credentials=instance --storage header=X-Own:secret");
    assert_eq!((status, &*stderr), (0, ""));
    let asked = metadata.take_requests();
    assert!(!asked.is_empty() && asked.iter().all(|request| request.header("x-own").is_empty()));
}

#[test]
fn each_service_gets_its_kind_of_credentials() {
    let folder = Folder::with_series(&[2]);
    let server = Server::new(folder.path());
    let http = server.url("0.nc");
    let cases: [(&str, &[&str], &str); 9] = [
        (
            "s3://bucket/",
            &["access_key_id=a", "secret_access_key=b", "session_token=dummy"],
            "x-amz-security-token\": \"dummy",
        ),
        ("gs://bucket/", &["token=dummy"], "Bearer dummy"),
        ("az://bucket/", &["account=me", "token=dummy"], "Bearer dummy"),
        ("az://bucket/", &["account=me", "account_key=ZHVtbXk="], "SharedKey me:"),
        ("az://bucket/?sv=1&sig=dummy", &["account=me"], "\"sig\": \"dummy"),
        (&http, &["token=dummy\n"], "Bearer dummy"),
        (&http, &["header=Cookie: a=dummy", "header=X-Other:1"], "a=dummy"),
        (&http, &["query=?sig=dummy"], "\"sig\": \"dummy"),
        (&http.replace("//", "//me:dummy@"), &[], "Basic bWU6ZHVtbXk="),
    ];
    for (url, pairs, expected) in cases {
        let series =
            Series::builder().storage(storage(&server.endpoint(), pairs)).open([url]).unwrap();
        assert_eq!(read(&series).unwrap(), numbered(0..2));
        for request in server.take_requests() {
            assert!(format!("{request:?}").contains(expected), "{url}: {request:?}");
        }
    }
}

/// Each call gives the next key, which lasts for `life`. Also returns the number of calls.
fn numbered_keys(server: &Server, life: Duration) -> (StorageOptions, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    let options = storage(&server.endpoint(), &[]).credentials(move || {
        let key = (counter.fetch_add(1, SeqCst) + 1).to_string();
        let keys =
            Credentials::default().set("access_key_id", key)?.set("secret_access_key", "dummy")?;
        Ok(keys.expires(SystemTime::now() + life))
    });
    (options, calls)
}

#[test]
fn a_callback_is_called_once_and_again_when_its_keys_are_refused() {
    let folder = Folder::with_series(&[1; 6]);
    let server = Server::new(folder.path());
    let (options, calls) = numbered_keys(&server, Duration::from_secs(3600));
    let series = Series::builder().storage(options).open(["s3://bucket/"]).unwrap();
    assert_eq!((read(&series).unwrap(), calls.load(SeqCst)), (numbered(0..6), 1));

    server.steer(|request| {
        if key_of(request) == "1" { Action::error(400, "ExpiredToken", "") } else { Action::Serve }
    });
    assert_eq!((read(&series).unwrap(), calls.load(SeqCst)), (numbered(0..6), 2));

    server.steer(|_| Action::status(403));
    assert_refused(read(&series), &["access denied", "from the callback"]);
}

#[test]
fn keys_that_have_expired_are_renewed_before_a_server_refuses_them() {
    let folder = Folder::with_series(&[1]);
    let server = Server::new(folder.path());
    let (options, calls) = numbered_keys(&server, Duration::ZERO);
    let series = Series::builder().storage(options).open(["s3://bucket/"]).unwrap();
    let calls_of_scan = calls.load(SeqCst);
    server.take_requests();
    read(&series).unwrap();
    let requests = server.take_requests();
    assert!(!requests.is_empty());
    assert!(
        requests.iter().all(|request| key_of(request).parse::<usize>().unwrap() > calls_of_scan)
    );
}

#[test]
fn a_callback_that_fails_or_gives_the_wrong_kind_is_reported() {
    let server = Server::new("data");
    let open = |options| Series::builder().storage(options).open(["s3://bucket/storm"]);
    let options = || storage(&server.endpoint(), &[]);
    assert_refused(
        open(options().credentials(|| Err("the vault is shut".into()))),
        &["callback", "vault is shut"],
    );
    let token = || Ok(Credentials::default().set("token", "dummy")?);
    assert_refused(open(options().credentials(token)), &["callback", "access_key_id"]);
    assert!(server.take_requests().is_empty());
}

#[test]
fn a_callback_that_blocks_is_given_up_on() {
    let server = Server::new("data");
    let (_keeps_waiting, never) = crossbeam_channel::unbounded();
    let options =
        storage(&server.endpoint(), &["timeout=0.05"]).credentials(move || Ok(never.recv()?));
    assert_refused(
        Series::builder().storage(options).open(["s3://bucket/storm"]),
        &["callback", "no answer"],
    );
}

#[test]
fn a_stray_character_in_a_setting_is_dropped_or_refused() {
    let (home, server) = (Folder::new(), Server::new("data"));
    let run = |region: &str| {
        let mut command = command("info s3://bucket/storm --storage", home.path());
        cli::outcome(
            command.arg(format!("endpoint={} ", server.endpoint())).env("AWS_REGION", region),
        )
    };
    assert_eq!(run("us-west-2\r").0, 0);
    let (status, _, stderr) = run("us west 2");
    assert!(status == 1 && stderr.contains("invalid region"), "{stderr}");
}
