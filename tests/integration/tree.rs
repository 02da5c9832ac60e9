//! The source tree keeps to its layout, and the manual's links lead somewhere.

use std::collections::HashMap;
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

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|own| !own.is_empty())
}

/// The names that follow `crate::`, alone or in braces.
fn taken_from_the_root(code: &str) -> impl Iterator<Item = &str> {
    code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => words(list.split_once('}').unwrap().0).collect(),
        None => Vec::from_iter(words(rest).next()),
    })
}

#[test]
fn imports_point_down_the_list_of_modules() {
    let root = code(&read_to_string("src/lib.rs").unwrap());
    let (layers, _seams) = root.split_once("#[cfg(feature = \"testing\")]").unwrap();
    let layers: Vec<&str> =
        layers.split("mod ").skip(1).filter_map(|own| words(own).next()).collect();
    let mut homes: HashMap<&str, &str> = layers.iter().map(|&layer| (layer, layer)).collect();
    for export in root.split("pub use ").skip(1) {
        let (home, names) = export.split_once(';').unwrap().0.split_once("::").unwrap();
        homes.extend(words(names).map(|name| (name, home)));
    }
    let is_apart = |pair: (&str, &str)| matches!(pair, ("dataset" | "format", "device"));
    let mut wrong = Vec::new();
    for (path, source) in files("src/**/*.rs") {
        let own = words(path.to_str().unwrap()).nth(1).unwrap();
        let Some(depth) = layers.iter().position(|&layer| layer == own) else { continue };
        for name in taken_from_the_root(&code(&source)) {
            if layers[..depth].contains(&homes[name]) || is_apart((own, homes[name])) {
                wrong.push(format!("{} takes {name}", path.display()));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn each_vendor_is_named_in_one_folder() {
    let homes = [
        ("cust", "src/device/cuda"),
        ("netcdf", "src/format/libnetcdf"),
        ("hdf5_metno_sys", "src/format/libnetcdf"),
        ("hdf5_reader", "src/format/hdf5"),
    ];
    for (path, source) in files("src/**/*.rs") {
        for (vendor, home) in homes {
            let is_named = code(&source).contains(&format!("{vendor}::"));
            assert!(!is_named || path.starts_with(home), "{} names {vendor}", path.display());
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
