use std::sync::Arc;

use ncfeed::testing::{self, FaultInjectingBackend};
use ncfeed::{Device, Fold, GpuBuffer, GpuBufferBuilder, Placement, Series};
use parking_lot::Mutex;

use crate::support::{Folder, assert_refused, on_both_back_ends};

on_both_back_ends!(
    fetch_threads_run_on_the_cpus_that_are_given,
    a_folds_threads_run_on_the_cpus_that_are_given,
    the_default_number_of_threads_follows_the_affinity,
);

/// The CPUs that a thread may run on, as the system tells it.
fn cpus_of(task: impl AsRef<std::path::Path>) -> Option<Vec<usize>> {
    let status = std::fs::read_to_string(task.as_ref().join("status")).ok()?;
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    let Ok(Placement::Cpus(cpus)) = list.parse() else { panic!("{list}") };
    Some(cpus)
}

fn this_threads_cpus() -> Vec<usize> {
    cpus_of("/proc/thread-self").unwrap()
}

fn options(device: &Device) -> GpuBufferBuilder {
    GpuBuffer::builder(&Series::open("data/packed").unwrap()).device(device.clone())
}

/// The number of threads, and the CPUs on which the fetch threads that read a file may run.
fn threads_and_cpus(options: GpuBufferBuilder) -> (usize, Vec<Vec<usize>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let note = Arc::clone(&seen);
    let options = testing::steer_reads(options, move |_| {
        note.lock().push(this_threads_cpus());
        Ok(())
    });
    let buffer = options.build().unwrap();
    buffer.load_file(0, 0).unwrap().handle().unwrap();
    let mut seen = seen.lock().clone();
    seen.dedup();
    (buffer.threads(), seen)
}

fn fetch_threads_run_on_the_cpus_that_are_given(device: Device) {
    let all = this_threads_cpus();
    let last = vec![*all.last().unwrap()];
    let placed = options(&device).placement(Placement::Cpus(last.repeat(2)));
    assert_eq!(threads_and_cpus(placed.clone()), (1, vec![last.clone()]));
    assert_eq!(threads_and_cpus(placed.threads(3)), (3, vec![last]));
    assert_eq!(threads_and_cpus(options(&device).placement(Placement::Anywhere)).1, [&all[..]]);
    assert_eq!(this_threads_cpus(), all);
}

fn a_folds_threads_run_on_the_cpus_that_are_given(device: Device) {
    let last = vec![*this_threads_cpus().last().unwrap()];
    let mut fold = Fold::builder(&device).placement(Placement::Cpus(last.clone())).build().unwrap();
    let run = fold.run(&[0u8][..], &device.stream().unwrap(), vec![], |_, _, _| {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
        let name = |task: &std::path::PathBuf| std::fs::read(task.join("comm")).unwrap_or_default();
        let fillers = tasks.filter(|task| name(task) == b"ncfeed-filler\n");
        ncfeed::Result::<_>::Ok(fillers.filter_map(cpus_of).collect())
    });
    assert!(run.unwrap().0.contains(&last));
}

fn the_default_number_of_threads_follows_the_affinity(device: Device) {
    let confined = std::thread::spawn(move || {
        let first = this_threads_cpus()[0];
        // SAFETY: zeros are an empty set, and the call reads no more than the set.
        let status = unsafe {
            let mut set = std::mem::zeroed();
            libc::CPU_SET(first, &mut set);
            libc::sched_setaffinity(0, size_of_val(&set), &set)
        };
        assert_eq!((status, threads_and_cpus(options(&device))), (0, (1, vec![vec![first]])));
    });
    confined.join().unwrap();
}

#[test]
fn fetch_threads_and_staging_go_to_the_node_of_the_device() {
    let sysfs = Folder::new();
    let last = *this_threads_cpus().last().unwrap();
    for (file, text) in [
        ("bus/pci/devices/0000:9d:00.0/numa_node", "1\n".into()),
        ("devices/system/node/node1/cpulist", format!("{last},8000-8100\n")),
    ] {
        std::fs::create_dir_all(sysfs.join(file).parent().unwrap()).unwrap();
        std::fs::write(sysfs.join(file), text).unwrap();
    }
    let (note, pinned_from) = std::sync::mpsc::channel();
    let device = FaultInjectingBackend::default().at_pci_address(sysfs.path(), "0000:9d:00.0");
    let options =
        options(&device.on_pinning(move || note.send(this_threads_cpus()).unwrap()).open());
    assert_eq!(threads_and_cpus(options.clone()), (1, vec![vec![last]]));
    assert_eq!(threads_and_cpus(options.placement(Placement::Anywhere)).1, [this_threads_cpus()]);
    assert_eq!(Vec::from_iter(pinned_from.try_iter()), [vec![last], this_threads_cpus()]);
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs the `cuda` feature and a GPU")]
fn cuda_gives_the_address_that_sysfs_knows_the_gpu_by() {
    crate::support::with_gpu(|device| {
        let (sysfs, address) = testing::pci_location(&device).unwrap();
        let vendor = std::fs::read(sysfs.join(format!("bus/pci/devices/{address}/vendor")));
        assert_eq!(vendor.unwrap(), b"0x10de\n");
    });
}

#[test]
fn cpus_that_cannot_be_had_are_refused() {
    let on =
        |cpus: &[usize]| options(&Device::host()).placement(Placement::Cpus(cpus.into())).build();
    assert_refused(on(&[this_threads_cpus()[0], 8000]), &["CPU 8000", "may not run"]);
    assert_refused(on(&[usize::MAX]), &["does not exist"]);
    assert_refused(on(&[]), &["empty"]);
    assert_eq!("0-2,8".parse::<Placement>().unwrap(), Placement::Cpus(vec![0, 1, 2, 8]));
    for text in ["", "3-1", "0-99999999999", "1,", "far"] {
        assert_refused(text.parse::<Placement>(), &["near, any, or CPUs"]);
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_command_places_its_threads() {
    let line = format!(
        "bench data/packed --device host --json --passes 1 --placement {}",
        this_threads_cpus()[0]
    );
    assert_eq!(crate::support::cli::json_lines(&line)[0]["threads"], 1);
}
