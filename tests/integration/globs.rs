//! Globs on the folders of a real cluster: links, circles, and places that may not be entered.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use ncfeed::{Allow, Series};

use crate::support::cli::{command, outcome, run};
use crate::support::{Folder, Spec};

const NOBODY: u32 = 65534;

/// `2020/a.nc` and `2021/b.nc`, of two steps each.
fn archive(spec: fn(Spec) -> Spec) -> Folder {
    let folder = Folder::new();
    for (year, name, hours) in [("2020", "2020/a.nc", 0..2), ("2021", "2021/b.nc", 2..4)] {
        fs::create_dir(folder.join(year)).unwrap();
        spec(Spec::at(hours)).write_in(&folder, name);
    }
    folder
}

fn undated(spec: Spec) -> Spec {
    Spec { time_attributes: vec![], ..spec }
}

fn found(folder: &Folder, globs: &[&str]) -> Vec<PathBuf> {
    let series = Series::builder().open(globs.iter().map(|glob| folder.join(glob))).unwrap();
    series.check("v").unwrap();
    series.paths().map(|path| path.strip_prefix(folder.path()).unwrap().into()).collect()
}

#[test]
fn links_in_a_circle_are_followed_once() {
    for spec in [|spec| spec, undated] {
        let folder = archive(spec);
        symlink("..", folder.join("2020/up")).unwrap();
        symlink("..", folder.join("2021/up")).unwrap();
        symlink("2021", folder.join("0-latest")).unwrap();
        symlink("itself", folder.join("itself")).unwrap();
        for glob in ["**", "**/*.nc", "**/**/?.nc"] {
            assert_eq!(found(&folder, &[glob]), ["2020/a.nc", "2021/b.nc"].map(PathBuf::from));
        }
    }
}

#[test]
fn a_link_to_a_hidden_or_outside_folder_is_followed() {
    let folder = archive(|spec| spec);
    fs::rename(folder.join("2021"), folder.join(".store")).unwrap();
    assert_eq!(found(&folder, &["**/*.nc"]).len(), 1);
    assert_eq!(found(&folder, &[".*/*.nc"]), [PathBuf::from(".store/b.nc")]);
    symlink(".store", folder.join("2021")).unwrap();
    assert_eq!(found(&folder, &["**/*.nc"]), ["2020/a.nc", "2021/b.nc"].map(PathBuf::from));
}

#[test]
fn a_file_that_is_reached_twice_counts_once() {
    for spec in [|spec| spec, undated] {
        let folder = archive(spec);
        symlink("2021", folder.join("latest")).unwrap();
        for globs in [&["*/*.nc"][..], &["2020", "2021", "*/b.nc", "2021/../2020/a.nc"]] {
            assert_eq!(found(&folder, globs), ["2020/a.nc", "2021/b.nc"].map(PathBuf::from));
        }
    }
}

#[test]
fn a_second_name_for_a_file_is_another_step_only_without_times() {
    for (spec, files) in [((|spec| spec) as fn(Spec) -> Spec, 2), (undated, 4)] {
        let folder = archive(spec);
        symlink("b.nc", folder.join("2021/latest.nc")).unwrap();
        fs::hard_link(folder.join("2020/a.nc"), folder.join("2020/copy.nc")).unwrap();
        assert_eq!(found(&folder, &["**"]).len(), files);
    }
}

#[test]
fn a_caller_can_still_repeat_a_file() {
    let folder = archive(|spec| spec);
    let twice = [folder.join("2020/a.nc"), folder.join("2020/a.nc")];
    for builder in [Series::builder().keep_order(true), Series::builder().allow(Allow::Overlap)] {
        assert_eq!(builder.open(&twice).unwrap().paths().len(), 2);
    }
}

#[test]
fn a_folder_that_may_not_be_entered_is_left_out_unless_it_was_named() {
    let folder = archive(|spec| spec);
    fs::create_dir(folder.join("lost+found")).unwrap();
    for (path, mode) in [("", 0o755), ("lost+found", 0o000)] {
        fs::set_permissions(folder.join(path), fs::Permissions::from_mode(mode)).unwrap();
    }
    // Root may enter anything, and another user may not reach the command where it was built.
    let program = folder.join(".ncfeed");
    let copied =
        crate::support::child::program("cp").arg(command("").get_program()).arg(&program).status();
    assert!(copied.unwrap().success());
    let info = |glob: &str| {
        let mut info = crate::support::child::program(&program);
        // SAFETY: `geteuid` has no preconditions.
        if unsafe { libc::geteuid() } == 0 {
            info.uid(NOBODY);
        }
        outcome(info.arg("info").arg(folder.join(glob)).env_remove("RUST_LOG"))
    };
    for glob in ["**/*.nc", "*/*.nc"] {
        let (status, stdout, stderr) = info(glob);
        assert!(status == 0 && stdout.starts_with("2 files"), "{stdout}{stderr}");
        assert!(
            stderr.contains("lost+found is left out") && stderr.lines().count() == 1,
            "{stderr}"
        );
    }
    let (status, _, stderr) = info("lost+found/*.nc");
    assert!(status == 1 && stderr.contains("lost+found: Permission denied"), "{stderr}");
}

#[test]
fn the_command_names_and_takes_skip_bad_files() {
    let folder = archive(|spec| spec);
    let bad = folder.join("2021/c.nc");
    fs::write(&bad, "<html>").unwrap();
    let info = format!("info {} --json", folder.join("**").display());
    let (status, _, stderr) = run(&info);
    assert!(
        status == 1 && stderr.contains("c.nc: ") && stderr.contains("--skip-bad-files"),
        "{stderr}"
    );
    assert!(!run(&format!("info {}", bad.display())).2.contains("--skip-bad-files"));

    let (status, stdout, stderr) = run(&format!("{info} --skip-bad-files"));
    assert!(status == 0 && stderr.contains("c.nc: "), "{stderr}");
    let report: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(report["files"].as_array().unwrap().len(), 2);
    assert_eq!(report["skipped"], serde_json::json!([bad]));
}
