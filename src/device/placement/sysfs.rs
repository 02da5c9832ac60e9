//! Reads a device's NUMA node, and that node's CPUs, from sysfs.

use std::fs::read_to_string;
use std::path::Path;

use super::affinity::MAX_CPUS;

/// The `allowed` CPUs that are on the NUMA node of the device at a PCI address. `None` if the node is
/// unknown, or has none or all of the allowed CPUs.
pub(super) fn cpus_near(sysfs: &Path, address: &str, allowed: &[usize]) -> Option<Vec<usize>> {
    let node = read_to_string(sysfs.join(format!("bus/pci/devices/{address}/numa_node"))).ok()?;
    // A system without nodes says -1.
    let node: u32 = node.trim().parse().ok()?;
    let list =
        read_to_string(sysfs.join(format!("devices/system/node/node{node}/cpulist"))).ok()?;
    let mut cpus = parse_list(&list)?;
    cpus.retain(|cpu| allowed.contains(cpu));
    (1..allowed.len()).contains(&cpus.len()).then_some(cpus)
}

/// Parses numbers and inclusive ranges, such as `0-3,8`.
pub(super) fn parse_list(text: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first: usize = first.trim().parse().ok()?;
        let last: usize = last.trim().parse().ok()?;
        if first > last || last >= MAX_CPUS {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two nodes of eight CPUs, one with memory alone, and a device for each case.
    fn fake_sysfs() -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("devices/system/node/node0/cpulist", "0-3,8-11"),
            ("devices/system/node/node1/cpulist", "4-7,12-15"),
            ("devices/system/node/node2/cpulist", ""),
            ("bus/pci/devices/0000:1b:00.0/numa_node", "0"),
            ("bus/pci/devices/0000:9d:00.0/numa_node", "1"),
            ("bus/pci/devices/0000:a0:00.0/numa_node", "2"),
            ("bus/pci/devices/0000:b0:00.0/numa_node", "-1"),
            ("bus/pci/devices/0000:c0:00.0/numa_node", "7"),
        ] {
            let path = root.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        }
        root
    }

    #[test]
    fn a_device_gets_the_allowed_cpus_of_its_own_node() {
        let root = fake_sysfs();
        let all = Vec::from_iter(0..16);
        let near = |address, allowed| cpus_near(root.path(), address, allowed).unwrap();
        assert_eq!(near("0000:1b:00.0", &all), [0, 1, 2, 3, 8, 9, 10, 11]);
        assert_eq!(near("0000:9d:00.0", &all), [4, 5, 6, 7, 12, 13, 14, 15]);
        assert_eq!(near("0000:9d:00.0", &all[..6]), [4, 5]);
    }

    #[test]
    fn threads_are_left_alone_where_the_node_is_unknown_or_of_no_use() {
        let root = fake_sysfs();
        let all = Vec::from_iter(0..16);
        for address in ["0000:a0:00.0", "0000:b0:00.0", "0000:c0:00.0", "0000:d0:00.0"] {
            assert_eq!(cpus_near(root.path(), address, &all), None, "{address}");
        }
        // The process is restricted to the other node, or to this one already.
        assert_eq!(cpus_near(root.path(), "0000:9d:00.0", &all[..4]), None);
        assert_eq!(cpus_near(root.path(), "0000:1b:00.0", &all[..4]), None);
    }
}
