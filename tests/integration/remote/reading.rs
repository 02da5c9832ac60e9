//! Every kind of URL gives what the same files give from disk.

use std::fs;

use ncfeed::{Align, Device, Error, Frames, Inflate, Output, Reader, Series, Shuffle, Statistics};

use super::server::{Action, Server};
use super::support::{anonymous, command, frames, large_series, open, play, read};
use crate::support::{
    Folder, Spec, assert_refused, cli, load, numbered, on_both_back_ends, outcomes,
};

on_both_back_ends!(large_files_arrive_whoever_inflates_them);

#[test]
fn every_fixture_gives_the_bits_or_the_error_that_it_gives_from_disk() {
    let server = Server::new(".");
    let paths = outcomes::sample_files();
    for path in &paths {
        let url = format!("s3://bucket/{}", path.display());
        assert_eq!(outcomes::of(open(&server, &url), &url), outcomes::of_local(path), "{url}");
    }
}

#[test]
fn a_file_that_refers_to_others_is_refused_and_no_local_file_stands_in_for_them() {
    let server = Server::new(".");
    for path in outcomes::NOT_SELF_CONTAINED {
        assert_refused(
            open(&server, &format!("s3://bucket/{path}")),
            &[path, "refers to other files"],
        );
    }
    // The direct path reads this header, so the file is fetched only for the values.
    let raw = open(&server, "s3://bucket/tests/fixtures/tangled/external.h5").unwrap();
    assert_refused(load::<u8>(&raw, "w", Output::Raw, &Device::host()), &["refers to other files"]);
}

#[test]
fn each_scheme_reads_an_object_and_each_cloud_a_prefix() {
    let folder = Folder::with_series(&[2, 3]);
    let server = Server::new(folder.path());
    for scheme in ["s3", "gs", "az"] {
        for (key, steps) in [("", 0..5), ("1.nc", 2..5), ("?.nc", 0..5)] {
            let series =
                anonymous(&server, &["account=dummy"]).open([format!("{scheme}://bucket/{key}")]);
            assert_eq!(read(&series.unwrap()).unwrap(), numbered(steps), "{scheme} {key}");
        }
    }
    let series = Series::builder().open([server.url("1.nc"), server.url("0.nc")]).unwrap();
    assert_eq!(read(&series).unwrap(), numbered(0..5));
    assert_eq!(series.paths().next().unwrap().to_str().unwrap(), server.url("0.nc"));
}

#[test]
fn a_file_url_is_a_local_path() {
    let folder = Folder::new();
    Spec::at(0..2).write_in(&folder, "a b.nc");
    let root = folder.path().display();
    for url in [
        format!("file://{root}/a%20b.nc"),
        format!("file://localhost{root}"),
        format!("file://{root}/*.nc"),
    ] {
        assert_eq!(Series::open(url).unwrap().paths().next().unwrap(), folder.join("a b.nc"));
    }
}

#[test]
fn prefixes_and_globs_find_what_folders_and_globs_do() {
    let folder = Folder::new();
    let names =
        ["y=1/a.nc", "y=1/b 2+.nc", "y=1/bare", "y=1/m/c.nc", "y=1/.d.nc", "y=10/a.nc", "y=2/a.nc"];
    for (hour, name) in names.into_iter().chain([".y/a.nc", "[x]/e.nc"]).enumerate() {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        Spec::at([hour]).write_in(&folder, name);
    }
    fs::create_dir_all(folder.join("empty/below")).unwrap();
    fs::write(folder.join("y=1/notes.txt"), "text").unwrap();
    let server = Server::new(folder.path());
    let names_in = |series: Series, root: &str| -> Vec<String> {
        series.paths().map(|path| path.to_str().unwrap().replace(root, "")).collect()
    };
    let root = format!("{}/", folder.path().display());
    for given in [
        "y=1",
        "y=1/",
        "y=1/bare",
        "y=1/b*",
        "y=?/a.nc",
        "*/a.nc",
        "**/*.nc",
        "y=1/**",
        "y=[12]/**/c.nc",
        "[x]/e.nc",
    ] {
        let local = names_in(Series::open(format!("{root}{given}")).unwrap(), &root);
        let remote = open(&server, &format!("s3://bucket/{given}")).unwrap();
        assert_eq!(names_in(remote, "s3://bucket/"), local, "{given}");
    }
    for nothing in ["s3://bucket/y=3/", "s3://bucket/empty", "s3://bucket/*/z*"] {
        assert!(matches!(open(&server, nothing), Err(Error::NoFiles { .. })), "{nothing}");
    }
}

#[test]
fn a_listing_of_several_pages_is_read_to_its_end() {
    let folder = Folder::new();
    (0..2100).for_each(|number| fs::write(folder.join(&format!(".{number}")), "").unwrap());
    Spec::at(0..2).write_in(&folder, "last.nc");
    let server = Server::new(folder.path());
    assert_eq!(open(&server, "s3://bucket").unwrap().paths().len(), 1);
    assert_eq!(server.take_requests().iter().filter(|request| request.range.is_none()).count(), 3);
}

#[test]
fn an_object_opens_in_a_bucket_that_cannot_be_listed() {
    let folder = Folder::new();
    Spec::at(0..2).write_in(&folder, "wrfout");
    let server = Server::new(folder.path());
    server
        .steer(|request| if request.range.is_some() { Action::Serve } else { Action::status(403) });
    assert_eq!(open(&server, "s3://bucket/wrfout").unwrap().steps("v").unwrap().len(), 2);
    assert_refused(open(&server, "s3://bucket/"), &["s3://bucket/", "access denied"]);
}

fn large_files_arrive_whoever_inflates_them(device: Device) {
    let (folder, values) = large_series(3);
    let server = Server::new(folder.path());
    let series = open(&server, "s3://bucket/").unwrap();
    for inflate in [Inflate::Cpu, Inflate::Gpu] {
        let builder = frames(&series).device(device.clone()).inflate(inflate);
        assert!(play(builder.clone().shuffle(Shuffle::Auto, 1).memory(8 << 20)).unwrap() == values);
        assert!(play(builder.reads(1)).unwrap() == values);
    }
}

#[test]
fn local_and_remote_files_mix_in_a_series_and_in_a_join() {
    let folder = Folder::with_series(&[2, 3]);
    let server = Server::new(folder.path());
    let mixed =
        anonymous(&server, &[]).open([folder.join("1.nc"), "s3://bucket/0.nc".into()]).unwrap();
    let local = Series::open(folder.path()).unwrap();
    let joined = Series::join([("a", &mixed), ("b", &local)], Align::Identical).unwrap();
    for window in Frames::builder(&joined).variables(["a/v", "b/v"]).build().unwrap() {
        let frame = &window.unwrap()[0];
        for name in ["a/v", "b/v"] {
            assert_eq!(
                frame.field(name).unwrap().to_vec::<f32>().unwrap(),
                numbered([frame.step()])
            );
        }
    }
}

#[test]
fn libnetcdf_gets_a_small_file_whole_and_a_large_one_is_refused() {
    let folder = Folder::with_series(&[2, 3]);
    let server = Server::new(folder.path());
    let by_library = || anonymous(&server, &[]).reader(Reader::Library);
    assert_eq!(read(&by_library().open(["s3://bucket/"]).unwrap()).unwrap(), numbered(0..5));

    fs::File::options().write(true).open(folder.join("0.nc")).unwrap().set_len(129 << 20).unwrap();
    server.take_bytes_sent();
    assert_refused(
        by_library().open(["s3://bucket/0.nc"]),
        &["0.nc", "libnetcdf", "it was asked for", "download"],
    );
    assert!(server.take_bytes_sent() < 1 << 20);
}

#[test]
fn copies_for_libnetcdf_are_removed() {
    let (folder, temporary) = (Folder::with_series(&[2, 3]), Folder::new());
    let server = Server::new(folder.path());
    let line = format!(
        "stats --reader library --device host {} {}",
        server.url("0.nc"),
        server.url("1.nc")
    );
    let (status, stdout, _) =
        cli::outcome(command(&line, folder.path()).env("TMPDIR", temporary.path()));
    assert!(status == 0 && stdout.lines().count() > 5, "{stdout}");
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
}

#[test]
fn a_restored_series_reads_from_the_same_server_with_no_new_scan() {
    let folder = Folder::with_series(&[2, 3]);
    let server = Server::new(folder.path());
    let bytes = open(&server, "s3://bucket/").unwrap().to_bytes();
    server.take_requests();
    let restored = Series::from_bytes(&bytes).unwrap();
    restored.check("v").unwrap();
    assert!(server.take_requests().is_empty());
    assert_eq!(load::<f32>(&restored, "v", Output::F32, &Device::host()).unwrap(), numbered(0..5));
}

#[test]
fn urls_that_differ_only_in_their_query_are_different_files() {
    let folder = Folder::new();
    for hour in [0, 1] {
        Spec::new(&[1, 4, 8])
            .first_hour(hour)
            .write(&folder.join(&format!("{hour}.nc")), &numbered([hour]));
    }
    let server = Server::new(folder.path());
    server.steer(|request| match request.query.get("id") {
        Some(id) => Action::redirect(&format!("/bucket/{id}.nc")),
        None => Action::NoValidators,
    });
    let series = Series::builder().open([server.url("get?id=0"), server.url("get?id=1")]).unwrap();
    assert_eq!(read(&series).unwrap(), numbered(0..2));
    assert_eq!(read(&series.refresh().unwrap()).unwrap(), numbered(0..2));
}

#[test]
fn statistics_load_from_a_url() {
    let folder = Folder::with_series(&[2]);
    let statistics = frames(&Series::open(folder.path()).unwrap()).statistics().compute().unwrap();
    statistics.save(folder.join("statistics")).unwrap();
    let server = Server::new(folder.path());
    assert_eq!(Statistics::load(server.url("statistics")).unwrap().mean(), statistics.mean());
}

#[test]
fn reading_works_within_another_runtime() {
    let folder = Folder::with_series(&[2]);
    let server = Server::new(folder.path());
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let values = runtime.block_on(async { read(&open(&server, "s3://bucket/").unwrap()) });
    assert_eq!(values.unwrap(), numbered(0..2));
}

#[test]
fn the_command_takes_urls_and_storage_options() {
    let server = Server::new("data");
    let home = Folder::new();
    let run = |line: &str| cli::outcome(&mut command(line, home.path()));
    let options = format!("--var T --device host --storage endpoint={}", server.endpoint());
    let (status, stdout, stderr) = run(&format!("stats s3://bucket/storm {options}"));
    assert_eq!((status, stdout, stderr), run("stats data/storm --var T --device host"));
    let (status, _, stderr) =
        run(&format!("export s3://bucket/storm {options} --out s3://bucket/a.npy"));
    assert!(status == 2 && stderr.contains("local file"), "{stderr}");
}
