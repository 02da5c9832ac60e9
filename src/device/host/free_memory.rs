//! How much more memory this process may take: the least of what the machine and its cgroups have left.
//!
//! A cgroup's usage includes the page cache of the files that it has read, so a streaming job soon seems
//! to be at its limit. The kernel drops that cache when memory is wanted, so it counts as free here.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use procfs_core::process::{MountInfo, MountInfos};
use procfs_core::{FromRead, ProcessCGroups};

/// Assumed if the system does not report its free memory.
const FALLBACK_FREE_BYTES: usize = 4 << 30;

/// What one version of cgroups calls the files of a group, and the keys of `memory.stat`.
struct Names {
    limits: &'static [&'static str],
    usage: &'static str,
    page_cache_keys: [&'static str; 2],
}

const V1: Names = Names {
    limits: &["memory.limit_in_bytes"],
    usage: "memory.usage_in_bytes",
    page_cache_keys: ["total_active_file", "total_inactive_file"],
};
/// A group that is over `memory.high` is not killed, but all but stopped.
const V2: Names = Names {
    limits: &["memory.max", "memory.high"],
    usage: "memory.current",
    page_cache_keys: ["active_file", "inactive_file"],
};

pub(crate) fn free_host_bytes() -> usize {
    free_bytes("/proc".as_ref())
}

fn free_bytes(proc: &Path) -> usize {
    let meminfo = read_to_string(proc.join("meminfo")).unwrap_or_default();
    let on_machine = value_of("MemAvailable:", &meminfo)
        .map_or(FALLBACK_FREE_BYTES, |kilobytes| kilobytes.saturating_mul(1024));
    free_in_cgroups(proc).map_or(on_machine, |in_cgroups| in_cgroups.min(on_machine))
}

/// The least that is free in the process's group, or in any group above it. `None` if none has a limit.
fn free_in_cgroups(proc: &Path) -> Option<usize> {
    let groups = ProcessCGroups::from_file(proc.join("self/cgroup")).ok()?.0;
    // Where both versions are mounted, the memory controller belongs to version 1 if that lists it.
    let in_v1 = groups.iter().find(|group| group.controllers.iter().any(|name| name == "memory"));
    let group = in_v1.or_else(|| groups.iter().find(|group| group.hierarchy == 0))?;
    let has_controller = |mount: &&MountInfo| match in_v1 {
        Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key("memory"),
        None => mount.fs_type == "cgroup2",
    };
    let folders_in = |mount: &MountInfo| -> Option<Vec<PathBuf>> {
        // A container may have only a part of the tree mounted.
        let below_root = Path::new(&group.pathname).strip_prefix(&mount.root).ok()?;
        Some(below_root.ancestors().map(|path| mount.mount_point.join(path)).collect())
    };
    let mounts = MountInfos::from_file(proc.join("self/mountinfo")).ok()?;
    let folders = mounts.iter().filter(has_controller).filter_map(folders_in).flatten();
    let names = if in_v1.is_some() { &V1 } else { &V2 };
    folders.filter_map(|folder| free_in_group(&folder, names)).min()
}

fn free_in_group(folder: &Path, names: &Names) -> Option<usize> {
    let read = |name: &str| read_to_string(folder.join(name)).unwrap_or_default();
    let number_in = |name: &str| read(name).trim().parse::<usize>().ok();
    let own_limit = names.limits.iter().filter_map(|name| number_in(name)).min()?;
    let stat = read("memory.stat");
    // Version 1 tells the limit of groups above, even of those that are not mounted.
    let limit = own_limit.min(value_of("hierarchical_memory_limit", &stat).unwrap_or(usize::MAX));
    let page_cache: usize =
        names.page_cache_keys.iter().filter_map(|key| value_of(key, &stat)).sum();
    let used = number_in(names.usage).unwrap_or(0).saturating_sub(page_cache);
    Some(limit.saturating_sub(used))
}

/// The number that follows `key`, in a table with one key on each line.
fn value_of(key: &str, table: &str) -> Option<usize> {
    let mut rows = table.lines().map(str::split_whitespace);
    rows.find_map(|mut words| (words.next()? == key).then(|| words.next()?.parse().ok())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const V1_MOUNT: &str = "cgroup cgroup rw,memory";
    const V2_MOUNT: &str = "cgroup2 cgroup2 rw";

    /// The free bytes on a machine with 10,240 available, where the group `root` is mounted with `files`.
    fn free_with(cgroup: &str, root: &str, mount: &str, files: &[(&str, &str)]) -> usize {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        };
        let mount_point = folder.path().join("groups");
        let other_mount = "37 36 0:33 / /nowhere rw - cgroup cgroup rw,cpu";
        let mount = format!("40 36 0:36 {root} {} rw - {mount}", mount_point.display());
        write("proc/meminfo", "MemTotal: 99 kB\nMemAvailable:   10 kB");
        write("proc/self/cgroup", cgroup);
        write("proc/self/mountinfo", &format!("{other_mount}\n{mount}"));
        files.iter().for_each(|(name, text)| write(&format!("groups/{name}"), text));
        free_bytes(&folder.path().join("proc"))
    }

    #[test]
    fn the_tightest_group_counts_and_its_page_cache_is_free() {
        let free = |job_max, task_high| {
            let files = [
                ("job/memory.max", job_max),
                ("job/memory.current", "4000"),
                ("job/memory.stat", "anon 900\nfile 3100\ninactive_file 2000\nactive_file 1000"),
                ("job/step/memory.max", "max"),
                ("job/step/task/memory.max", "max"),
                ("job/step/task/memory.high", task_high),
                ("job/step/task/memory.current", "100"),
                ("other/memory.max", "1"),
            ];
            free_with("0::/job/step/task", "/", V2_MOUNT, &files)
        };
        assert_eq!([free("4000", "max"), free("4000", "600"), free("500", "max")], [3000, 500, 0]);
        assert_eq!([free("max", "max"), free("99999", "max")], [10_240; 2]);
    }

    #[test]
    fn version_1_counts_where_it_has_the_memory_controller() {
        let files = [
            ("job/memory.limit_in_bytes", "4000"),
            ("job/memory.usage_in_bytes", "3500"),
            ("job/memory.stat", "inactive_file 7\ntotal_inactive_file 2000\ntotal_active_file 500"),
            ("job/task/memory.limit_in_bytes", "9223372036854771712"),
        ];
        assert_eq!(free_with("5:cpu:/\n4:memory:/job/task\n0::/", "/", V1_MOUNT, &files), 3000);
    }

    #[test]
    fn a_container_sees_its_own_group_at_the_mount_point() {
        assert_eq!(free_with("0::/", "/", V2_MOUNT, &[("memory.max", "2000")]), 2000);
        let files = [
            ("memory.limit_in_bytes", "9223372036854771712"),
            ("memory.stat", "hierarchical_memory_limit 700"),
        ];
        assert_eq!(free_with("4:memory:/pod/a", "/pod/a", V1_MOUNT, &files), 700);
    }

    #[test]
    fn a_system_that_reports_nothing_has_the_fallback() {
        assert_eq!(free_bytes("/nowhere".as_ref()), FALLBACK_FREE_BYTES);
    }
}
