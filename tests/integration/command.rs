//! The `ncfeed` command, run as a user runs it.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::ptr::null_mut;

use ncfeed::Device;
use serde_json::json;

use crate::support::cli::{command, json_lines, run};
use crate::support::{Folder, Format, Spec, numbered, on_both_back_ends};

on_both_back_ends!(
    stats_prints_a_json_line_for_each_step,
    export_writes_selected_steps_through_a_small_ring,
    export_warns_once_of_values_too_large_for_the_output,
    export_writes_the_sentinel_for_missing_values,
    bench_reports_a_rate_and_the_same_checksum_on_both_paths,
    a_budget_that_divides_chunks_is_warned_of_once_and_the_hint_works,
);

fn stats_prints_a_json_line_for_each_step(device: Device) {
    let folder = Folder::new();
    let path = Spec::new(&[2, 3])
        .with("_FillValue", -1)
        .write(&folder.join("a.nc"), &[1, -1, 16_777_217, -1, -1, -1]);
    let expected = [
        json!({"step": 0, "time": "2020-01-01T00:00:00", "min": 1.0, "mean": 8_388_609.0, "max": 16_777_217.0, "missing": 1}),
        json!({"step": 1, "time": "2020-01-01T01:00:00", "min": null, "mean": null, "max": null, "missing": 3}),
    ];
    assert_eq!(json_lines(&format!("stats {} --json --device {device}", path.display())), expected);
}

fn export_writes_selected_steps_through_a_small_ring(device: Device) {
    let folder = Folder::with_series(&[40, 3, 50]);
    let (input, out) = (folder.path().display(), folder.join("out.npy"));
    let options = format!("--steps 1:-2:7 --select d1=-3: --memory 165000 --device {device}");
    assert!(json_lines(&format!("export {input} --out {} {options}", out.display())).is_empty());

    let bytes = fs::read(out).unwrap();
    let (header, data) = bytes.split_at(10 + usize::from(bytes[8]));
    assert!(
        header.starts_with(b"\x93NUMPY\x01\x00")
            && header.ends_with(b"\n")
            && header.len() % 64 == 0
    );
    let text = str::from_utf8(&header[10..]).unwrap().trim_end();
    assert_eq!(text, "{'descr': '<f4', 'fortran_order': False, 'shape': (13, 3, 8, ), }");
    let expected: Vec<f32> =
        (1..91).step_by(7).flat_map(|step| numbered([step]).split_off(8)).collect();
    assert_eq!(bytemuck::pod_collect_to_vec::<u8, f32>(data), expected);
}

fn export_warns_once_of_values_too_large_for_the_output(device: Device) {
    let folder = Folder::new();
    let export = |what| {
        run(&format!(
            "export {what} --dtype f16 --device {device} --out {}",
            folder.join("a.npy").display()
        ))
    };
    let (status, _, stderr) = export("data/packed");
    assert_eq!((status, stderr.lines().count()), (0, 1), "{stderr}");
    assert!(stderr.contains("msl has values too large for f16"), "{stderr}");
    // Its fill is too large as well, but is missing rather than a value.
    assert_eq!(export("data/storm --var T").2, "");
}

fn bench_reports_a_rate_and_the_same_checksum_on_both_paths(device: Device) {
    let folder = Folder::with_series(&[2, 3]);
    for reader in ["direct", "library"] {
        let line = format!(
            "bench {} --passes 3 --json --reader {reader} --device {device}",
            folder.path().display()
        );
        let report = &json_lines(&line)[0];
        assert_eq!(report["checksum"], f64::from(numbered(0..5).iter().sum::<f32>()));
        assert_eq!(
            [&report["bytes"], &report["reader"], &report["device"]],
            [&json!(3 * 5 * 128), &json!(reader), &json!(device.to_string())]
        );
        assert_eq!([&report["launch_per"], &report["launches"]], [&json!("run"), &json!(3 * 2)]);
        let per_frame = &json_lines(&format!("{line} --launch-per-frame"))[0];
        assert_eq!(
            [&per_frame["launch_per"], &per_frame["launches"], &per_frame["checksum"]],
            [&json!("frame"), &json!(3 * 5), &report["checksum"]]
        );
        for key in ["gb_per_s", "setup_ms", "first_frame_ms", "stall_ms"] {
            assert!(report[key].as_f64().unwrap() > 0.0, "{key}");
        }
    }
}

#[test]
fn exit_status_tells_a_failure_from_a_wrong_call() {
    for (line, expected, word) in [
        ("stats nowhere.nc", 1, "nowhere.nc"),
        ("stats data/storm --var t2m", 1, "T, U, V"),
        ("stats data/storm", 2, "T, U, V"),
        ("stats data/packed --steps 1:2:0", 2, "stride"),
        ("stats data/packed --memory lots", 2, "512M"),
        ("stats data/packed --from yesterday", 2, "2020-01-31"),
        ("stats data/packed --from 2020-08-02 --to 2020-08-01", 2, "later"),
        ("stats data/packed --step-dim none --from 2020", 1, "no times"),
        ("export data/packed --out /nowhere/a.npy --dtype f16 --sentinel -9999", 2, "f16"),
        ("stats data/packed --memory 0.1", 2, "512M"),
        ("stats data/packed --select time=0:1", 2, "--steps"),
        ("stats data/packed --select latitude=0:1 --select latitude=2:3", 2, "twice"),
        ("info data/storm --select level=0:1", 2, "lat, lev, lon"),
        ("export data/packed --out -", 2, ".npy"),
        ("export data/packed --out /nowhere/a.txt", 2, ".npy or .nc"),
        ("stats data/packed --device tpu", 2, "tpu"),
        ("stats data/packed --device cuda:99", 1, "cuda:99"),
    ] {
        // The GPU belongs to one test at a time.
        let chooses = line.starts_with("info") || line.contains("--device");
        let device = if chooses { "" } else { "--device host" };
        let (status, stdout, stderr) = run(&format!("{line} {device}"));
        assert!(
            status == expected && stdout.is_empty() && stderr.contains(word),
            "{line}: {status} {stderr}"
        );
    }
}

#[test]
fn failed_export_leaves_inputs_and_earlier_output_as_they_were() {
    let folder = Folder::new();
    let (input, out) = (folder.join("in.npy"), folder.join("out.npy"));
    let original = fs::read("tests/fixtures/missing_filter.nc").unwrap();
    fs::write(&input, &original).unwrap();
    fs::write(&out, "earlier").unwrap();
    let export = |var, out: &std::path::Path| {
        run(&format!(
            "export {} --device host --var {var} --out {}",
            input.display(),
            out.display()
        ))
    };
    let links = Folder::new();
    fs::hard_link(&input, links.join("hard.npy")).unwrap();
    std::os::unix::fs::symlink(&input, links.join("soft.npy")).unwrap();
    for same_file in [input.clone(), links.join("hard.npy"), links.join("soft.npy")] {
        assert_eq!(export("contiguous", &same_file).0, 2);
    }
    let (status, _, stderr) = export("zfp", &out);
    assert!(status == 1 && !stderr.contains("HDF5-DIAG"), "{stderr}");
    assert_eq!(
        (fs::read(&input).unwrap(), fs::read(&out).unwrap()),
        (original, b"earlier".to_vec())
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn closed_pipe_ends_the_command_quietly() {
    for line in [
        "info data/storm",
        "stats data/packed --device host",
        "bench data/packed --device host --passes 1",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command(line).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
    }
}

#[test]
fn progress_bar_is_drawn_on_a_terminal() {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the two descriptors are places for the results, which nothing else owns.
    let (mut screen, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), null_mut()), 0);
        (File::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
    };
    let mut stats = command("stats data/packed --device host");
    let mut child =
        stats.env("TERM", "xterm").stdout(Stdio::null()).stderr(terminal).spawn().unwrap();
    drop(stats);
    let mut drawn = Vec::new();
    // Reading ends in an error when the terminal closes.
    drop(screen.read_to_end(&mut drawn));
    assert!(child.wait().unwrap().success());
    assert!(String::from_utf8_lossy(&drawn).contains("/72 steps"));
}

#[test]
fn times_that_cannot_be_decoded_are_null_with_a_warning() {
    let folder = Folder::new();
    let path = Spec::new(&[1]).write(&folder.join("a.nc"), &[5]);
    let mut file = netcdf::append(&path).unwrap();
    file.variable_mut("time").unwrap().put_attribute("units", "ticks since 2000-1-1").unwrap();
    drop(file);
    let (status, stdout, stderr) = run(&format!("stats {} --json --device host", path.display()));
    assert!(status == 0 && stdout.contains(r#""time":null,"min":5.0"#), "{stdout}");
    assert!(stderr.contains("a.nc") && stderr.contains("ticks since 2000-1-1"), "{stderr}");
}

fn export_writes_the_sentinel_for_missing_values(device: Device) {
    let folder = Folder::new();
    let path = Spec::new(&[1, 2]).with("_FillValue", 7i16).write(&folder.join("a.nc"), &[7i16, 8]);
    let out = folder.join("a.npy");
    json_lines(&format!(
        "export {} --sentinel -999 --device {device} --out {}",
        path.display(),
        out.display()
    ));
    assert!(fs::read(out).unwrap().ends_with(bytemuck::cast_slice(&[-999f32, 8.0])));
}

#[test]
fn from_and_to_are_inclusive_and_keep_the_numbers_of_steps() {
    let folder = Folder::new();
    Spec::at((0..60).step_by(6)).write_in(&folder, "a.nc");
    Spec::at([42, 48, 66]).write_in(&folder, "b.nc");
    let stats = |options| {
        format!("stats {} --json --device host --allow overlap {options}", folder.path().display())
    };
    for (options, expected) in [
        ("--from 2020-01-01T06:00 --to 2020-01-01T18:00:00", &[1, 2, 3][..]),
        ("--to 2020-01-01", &[0, 1, 2, 3]),
        ("--from 2020-01-03", &[8, 9, 11, 12]),
        ("--from 2020-01-02 --to 2020-01-02 --steps ::2", &[4, 6, 10]),
    ] {
        let steps: Vec<_> =
            json_lines(&stats(options)).iter().map(|row| row["step"].clone()).collect();
        assert_eq!(json!(steps), json!(expected), "{options}");
    }
    let (status, stdout, stderr) = run(&stats("--from 2021"));
    assert!(status == 0 && stdout.is_empty() && stderr.contains("no step is selected"), "{stderr}");
}

#[test]
fn a_selection_that_leaves_nothing_is_warned_of() {
    let (status, _, stderr) = run("stats data/storm --var T --select lev=9: --device host");
    assert_eq!((status, &*stderr), (0, "warning: --select lev=9: leaves none of its 6 indices\n"));
}

#[test]
fn one_repeated_time_is_a_warning_and_both_steps_are_kept() {
    let folder = Folder::new();
    Spec::at(0..3).write_in(&folder, "a.nc");
    Spec::at(2..4).write_in(&folder, "b.nc");
    let (status, stdout, stderr) =
        run(&format!("stats {} --json --device host", folder.path().display()));
    assert_eq!((status, stdout.lines().count(), stderr.lines().count()), (0, 5, 1));
    assert!(
        ["a.nc", "b.nc", "2020-01-01T02:00:00"].iter().all(|word| stderr.contains(word)),
        "{stderr}"
    );
}

#[test]
fn file_that_another_program_writes_is_refused() {
    let folder = Folder::new();
    for format in [Format::Netcdf4, Format::Cdf2] {
        let path = Spec::at(0..2).format(format).write_in(&folder, "busy.nc");
        // As libhdf5 holds a file that it writes.
        let writer = File::options().write(true).open(&path).unwrap();
        // SAFETY: the descriptor is open.
        assert_eq!(unsafe { libc::flock(writer.as_raw_fd(), libc::LOCK_EX) }, 0);
        for reader in ["direct", "library"] {
            let mut stats = command(&format!("stats {} --reader {reader}", path.display()));
            let output = stats.env_remove("HDF5_USE_FILE_LOCKING").output().unwrap();
            let stderr = String::from_utf8_lossy(&output.stderr);
            assert_eq!((output.status.code(), stderr.lines().count()), (Some(1), 1));
            assert!(stderr.contains("busy.nc: open for writing"), "{stderr}");
        }
        fs::remove_file(path).unwrap();
    }
}

#[test]
fn series_may_have_more_files_than_the_process_may_open() {
    let folder = Folder::with_series(&[1; 100]);
    for options in ["--reader direct", "--reader library", "--reads 64 --inflate gpu"] {
        let mut stats = command(&format!(
            "stats {} --json --device host --threads 2 {options}",
            folder.path().display()
        ));
        let limit = libc::rlimit { rlim_cur: 32, rlim_max: 32 };
        // SAFETY: both calls are safe between fork and exec. The first drops other tests' files.
        unsafe {
            stats.pre_exec(move || {
                (3..32).for_each(|descriptor| {
                    _ = libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC)
                });
                assert_eq!(libc::setrlimit(libc::RLIMIT_NOFILE, &limit), 0);
                Ok(())
            })
        };
        let output = stats.output().unwrap();
        assert!(output.stderr.is_empty(), "{output:?}");
        assert_eq!(str::from_utf8(&output.stdout).unwrap().lines().count(), 100);
    }
}

#[test]
fn files_of_different_bands_get_a_warning() {
    let folder = Folder::new();
    for (hour, band) in [8, 13, 8].into_iter().enumerate() {
        let path =
            Spec::at([hour]).with("coordinates", "band").write_in(&folder, &format!("{hour}.nc"));
        netcdf::append(path)
            .unwrap()
            .add_variable::<i32>("band", &[])
            .unwrap()
            .put_value(band, ())
            .unwrap();
    }
    let line = format!("stats {} --json --device host", folder.path().display());
    let (status, _, stderr) = run(&line);
    assert!(status == 0 && stderr.contains("1.nc: band is 13, but 8 in"), "{stderr}");
    assert_eq!(json_lines(&format!("{line} --allow coordinates")).len(), 3);
}

fn a_budget_that_divides_chunks_is_warned_of_once_and_the_hint_works(device: Device) {
    let folder = Folder::new();
    let spec = Spec::new(&[36, 128, 128]).deflate(&[12, 64, 64]);
    let path = spec.write(&folder.join("a.nc"), &vec![1f32; 36 << 14]);
    let stats = |memory: &str| {
        run(&format!("stats {} --memory {memory} --device {device}", path.display()))
    };
    let (status, rows, warning) = stats("1200K");
    assert_eq!((status, warning.lines().count()), (0, 1), "{warning}");
    assert!(warning.contains("v are decoded about 2.0 times") && warning.contains("12 steps deep"));
    let advised = warning.split("budget to ").nth(1).unwrap().split(' ').next().unwrap();
    assert_eq!(stats(&format!("{advised}MiB")), (0, rows, String::new()));
}
