//! An output that is not finished leaves the earlier one as it was, and nothing else.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use super::{Cap, capped, unwritten};
use crate::support::cli::{command, outcome};
use crate::support::{Folder, PATIENCE};

/// A folder with an earlier output, and the command that replaces it.
fn replacing(name: &str, input: &str) -> (Folder, Command) {
    let (folder, subcommand) =
        (Folder::new(), if name.contains(".n") { "export" } else { "render --range 0:300" });
    let out = folder.join(name);
    fs::write(&out, "earlier").unwrap();
    (folder, command(&format!("{subcommand} {input} --device host --out {}", out.display())))
}

#[track_caller]
fn assert_untouched(folder: &Folder, name: &str) {
    let names: Vec<_> =
        fs::read_dir(folder.path()).unwrap().map(|own| own.unwrap().file_name()).collect();
    assert_eq!(names, [name]);
    assert_eq!(fs::read(folder.join(name)).unwrap(), b"earlier");
}

/// Starts a command that would run for long, and waits until it has written some of its output.
fn started(name: &str, hang_ups: libc::sighandler_t) -> (Folder, Folder, Child) {
    let inputs = Folder::new();
    drop(unwritten(&inputs.join("long.nc"), [20_000, 100, 100], [1, 100, 100]));
    let (folder, mut command) = replacing(name, inputs.path().to_str().unwrap());
    // With small blocks, it starts to write at once.
    command.args(["--memory", "2M"]);
    // SAFETY: the calls are safe between fork and exec. Whoever runs the tests may ignore signals.
    unsafe {
        command.pre_exec(move || {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            libc::signal(libc::SIGHUP, hang_ups);
            Ok(())
        })
    };
    let (mut child, start) = (command.spawn().unwrap(), Instant::now());
    let is_written = |entry: fs::DirEntry| entry.metadata().is_ok_and(|about| about.len() > 1000);
    while !fs::read_dir(folder.path()).unwrap().flatten().any(is_written) {
        assert!(start.elapsed() < PATIENCE && child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(2));
    }
    (inputs, folder, child)
}

fn send(child: &Child, signal: i32) {
    // SAFETY: the child has not been waited for, so its number is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

#[test]
fn a_signal_ends_the_command_and_leaves_no_trace() {
    for name in ["a.npy", "a.nc", "a.gif"] {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            let (_inputs, folder, mut child) = started(name, libc::SIG_DFL);
            send(&child, signal);
            assert_eq!(child.wait().unwrap().signal(), Some(signal));
            assert_untouched(&folder, name);
        }
    }
}

#[test]
fn a_signal_that_is_ignored_stays_so() {
    let (_inputs, _folder, mut child) = started("a.npy", libc::SIG_IGN);
    send(&child, libc::SIGHUP);
    send(&child, libc::SIGTERM);
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn a_write_that_fails_early_or_at_the_last_byte_leaves_no_trace() {
    let input = "data/storm --var T --steps :3";
    for name in ["a.npy", "a.nc", "a.png", "a.gif"] {
        let (folder, mut whole) = replacing(name, input);
        assert_eq!(outcome(&mut whole).0, 0);
        let len = fs::metadata(folder.join(name)).unwrap().len();
        for max_bytes in [0, len / 2, len - 1] {
            let (folder, command) = replacing(name, input);
            let (status, stdout, stderr) =
                outcome(&mut capped(command, &[Cap::FileBytes(max_bytes)]));
            assert_eq!((status, &*stdout, stderr.lines().count()), (1, "", 1), "{stderr}");
            assert!(stderr.contains(&format!("{name}: File too large")), "{stderr}");
            assert_untouched(&folder, name);
        }
    }
}

#[test]
fn an_output_keeps_the_permissions_of_the_one_that_it_replaces() {
    let (folder, mut export) = replacing("a.npy", "data/packed --steps :1");
    fs::set_permissions(folder.join("a.npy"), Permissions::from_mode(0o600)).unwrap();
    assert_eq!(outcome(&mut export).0, 0);
    let about = fs::metadata(folder.join("a.npy")).unwrap();
    assert_eq!((about.len(), about.permissions().mode() & 0o777), (128 + 4 * 37 * 60, 0o600));
}
