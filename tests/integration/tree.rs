//! Each dependency is named in one folder, each kernel is listed, and the manual's links lead somewhere.

use std::fs::read_to_string;
use std::path::PathBuf;

fn files(pattern: &str) -> Vec<(PathBuf, String)> {
    let read = |path: PathBuf| (path.clone(), read_to_string(path).unwrap());
    let found: Vec<_> = glob::glob(pattern).unwrap().map(|path| read(path.unwrap())).collect();
    assert!(!found.is_empty(), "nothing matches {pattern}");
    found
}

/// Without its comments and its tests.
fn code(source: &str) -> String {
    let lines = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

#[test]
fn each_vendor_is_named_in_one_folder() {
    let folders = [
        ("cust", "src/device/cuda"),
        ("netcdf", "src/format/libnetcdf"),
        ("hdf5_metno_sys", "src/format/libnetcdf"),
        ("hdf5_reader", "src/format/hdf5"),
    ];
    for (path, source) in files("src/**/*.rs") {
        for (vendor, folder) in folders {
            let is_named =
                code(&source).replace("libnetcdf::", "").contains(&format!("{vendor}::"));
            assert!(!is_named || path.starts_with(folder), "{} names {vendor}", path.display());
        }
    }
}

/// Launching a kernel that is not in the list would panic, and only on a GPU.
#[test]
fn every_kernel_is_looked_up() {
    let context = read_to_string("src/device/cuda/context.rs").unwrap();
    for (path, source) in files("kernels/**/*.cuh") {
        for line in source.lines().filter(|line| line.starts_with("extern \"C\" __global__")) {
            let name = line.rsplit_once('(').unwrap().0.rsplit_once(' ').unwrap().1;
            assert!(context.contains(&format!("\"{name}\",")), "{}: {name}", path.display());
        }
    }
}

#[test]
fn every_link_of_the_manual_has_its_file_and_its_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        kept.replace(|letter: char| !letter.is_alphanumeric() && letter != '-' && letter != '_', "")
    };
    for (page, text) in [files("README.md"), files("docs/*.md")].concat() {
        for link in text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            let is_there = target.exists()
                && (heading.is_empty() || read_to_string(&target).is_ok_and(has_heading));
            assert!(is_there || link.starts_with("https://"), "{}: {link}", page.display());
        }
    }
}
