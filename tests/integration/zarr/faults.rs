//! What ncfeed lacks, and what is damaged, gets an error that names it.

use std::fs;
use std::path::Path;

use ncfeed::{Device, OnBadFile, Series};
use serde_json::{Value, json};

use super::{frames, open_and_read, play};
use crate::support::zarr::{StoreSpec, edit_bytes, edit_json, put};
use crate::support::{Folder, assert_refused, numbered};

fn sharded() -> StoreSpec {
    StoreSpec { chunks_per_shard: Some(2), ..StoreSpec::new(&[4, 4, 8]) }
}

/// With `value` at `pointer` of the document, the store opens, `v` is refused, and `time` is read.
#[track_caller]
fn assert_only_v_is_refused(spec: &StoreSpec, key: &str, pointer: &str, value: Value, words: &str) {
    let folder = Folder::new();
    let store = spec.write(&folder.join("a.zarr"), &numbered(0..4));
    edit_json(&store.join(key), |document| match document.pointer_mut(pointer) {
        Some(place) => *place = value,
        None => document[&pointer[1..]] = value,
    });
    assert_refused(open_and_read(&store), &["a.zarr", words]);
    assert_eq!(Series::open(&store).unwrap().steps("time").unwrap().len(), 4);
}

#[test]
fn an_unknown_codec_type_or_extension_is_named() {
    for (pointer, value, words) in [
        ("/compressor", json!({"id": "pcodec"}), "v cannot be read: it uses the codec pcodec"),
        ("/compressor", json!({"id": "blosc", "cname": "snappy"}), "snappy"),
        ("/filters", json!([{"id": "delta"}]), "the codec delta"),
        ("/dtype", json!("<c8"), "the type \"<c8\""),
        ("/dtype", json!("|f4"), "the type \"|f4\""),
        ("/dtype", json!([["a", "<f4"]]), "the type [["),
        ("/dtype", json!("<M8[fs]"), "the type \"<M8[fs]\""),
        ("/order", json!("K"), "neither C nor F"),
        ("/chunks", json!([1, 0, 8]), "chunk shape is impossible"),
        ("/chunks", json!([1, 4]), "chunk shape is impossible"),
        ("/fill_value", json!("none"), "no fill value \"none\""),
        ("/dimension_separator", json!("-"), "the separator \"-\""),
    ] {
        assert_only_v_is_refused(&StoreSpec::new(&[4, 4, 8]), "v/.zarray", pointer, value, words);
    }
    let shard = "/codecs/0/configuration";
    let nested = json!([{"name": "sharding_indexed"}]);
    for (pointer, value, words) in [
        ("/data_type".into(), json!("bfloat16"), "the type \"bfloat16\""),
        ("/geo".into(), json!({"must_understand": true}), "the extension geo"),
        ("/storage_transformers".into(), json!([{"name": "manifest"}]), "transformer manifest"),
        ("/chunk_grid/name".into(), json!("rectilinear"), "the chunk grid rectilinear"),
        ("/chunk_key_encoding".into(), json!("fanout"), "encoding fanout"),
        ("/codecs".into(), json!([{"name": "zfp"}]), "the codec zfp"),
        ("/codecs".into(), json!(["bytes"]), "no byte order"),
        ("/codecs".into(), json!([]), "lacks the codec bytes"),
        (format!("{shard}/codecs"), nested, "shards within shards"),
        (format!("{shard}/chunk_shape"), json!([1, 3, 8]), "do not divide"),
        (format!("{shard}/chunk_shape"), json!([1, 0, 8]), "do not divide"),
        (format!("{shard}/index_codecs/1"), json!("gzip"), "other codecs than bytes and crc32c"),
    ] {
        assert_only_v_is_refused(&sharded(), "v/zarr.json", &pointer, value, words);
    }
}

#[test]
fn an_extension_that_may_be_ignored_is_ignored() {
    let folder = Folder::new();
    let store = sharded().write(&folder.join("a.zarr"), &numbered(0..4));
    for key in ["zarr.json", "v/zarr.json"] {
        edit_json(&store.join(key), |node| node["geo"] = json!({"must_understand": false}));
    }
    assert_eq!(open_and_read(&store).unwrap(), numbered(0..4));
    edit_json(&store.join("zarr.json"), |group| group["geo"] = json!({}));
    assert_refused(Series::open(&store), &["a.zarr/zarr.json", "the extension geo"]);
}

#[test]
fn metadata_is_held_to_the_limits_of_a_header() {
    let spec = StoreSpec::new(&[4, 4, 8]);
    for (pointer, value, words) in [
        ("/chunks", json!([1 << 20, 1 << 20, 8]), "but the limit is 4294967295"),
        ("/shape", json!([4, 1u64 << 40, 1u64 << 40]), "the limit is 2^59 values"),
    ] {
        assert_only_v_is_refused(&spec, "v/.zarray", pointer, value, words);
    }
    let shard_shape = "/chunk_grid/configuration/chunk_shape";
    assert_only_v_is_refused(
        &sharded(),
        "v/zarr.json",
        shard_shape,
        json!([1 << 30, 4, 8]),
        "a shard of v",
    );

    let spec = StoreSpec { is_consolidated: true, ..spec };
    let refused_with = |edit: &dyn Fn(&mut Value), words: &str| {
        let folder = Folder::new();
        let store = spec.write(&folder.join("a.zarr"), &numbered(0..4));
        edit_json(&store.join(".zmetadata"), |document| edit(&mut document["metadata"]));
        assert_refused(Series::open(&store), &["a.zarr", words]);
    };
    let copy_to = |key: String| move |all: &mut Value| all[&key] = all["v/.zarray"].clone();
    refused_with(&copy_to("../other/.zarray".into()), "is no path in a store");
    refused_with(&copy_to("/etc/.zarray".into()), "is no path in a store");
    refused_with(&copy_to("a".repeat(300) + "/.zarray"), "the limit is 256");
    refused_with(&copy_to("a/".repeat(70) + ".zarray"), "the limit of 64");
    refused_with(&|all| all["v/.zarray"]["shape"] = json!(vec![1; 33]), "the limit is 32");
    refused_with(&|all| all["v/.zarray"]["shape"] = json!([-1]), "v has no shape");
    refused_with(&|all| all["v/.zattrs"]["a"] = json!(vec![0; 2 << 20]), "the limit of 128 MiB");
    refused_with(&|all| *all = json!(null), "lists no metadata");
}

#[test]
fn a_link_from_a_group_to_itself_ends_in_an_error() {
    let folder = Folder::new();
    let store = StoreSpec::new(&[4, 4, 8]).write(&folder.join("a.zarr"), &numbered(0..4));
    std::os::unix::fs::symlink(&store, store.join("again")).unwrap();
    assert_refused(Series::open(&store), &["a.zarr/again/again"]);
}

#[test]
fn a_document_that_is_no_json_is_named() {
    let folder = Folder::new();
    let store = StoreSpec::new(&[4, 4, 8]).write(&folder.join("a.zarr"), &numbered(0..4));
    edit_bytes(&store.join("v/.zattrs"), |text| _ = text.splice(0..0, *b"\xef\xbb\xbf\r\n"));
    assert_eq!(open_and_read(&store).unwrap(), numbered(0..4));
    edit_bytes(&store.join("v/.zattrs"), |text| _ = text.pop());
    assert_refused(Series::open(&store), &["a.zarr/v/.zattrs: damaged", "not JSON"]);
}

#[test]
fn icechunk_and_zipped_stores_are_named() {
    let folder = Folder::new();
    ["repo/snapshots/A", "repo/manifests/B"].iter().for_each(|key| put(&folder.join(key), b"?"));
    assert_refused(Series::open(folder.join("repo")), &["repo", "Icechunk"]);
    put(&folder.join("a.zarr.zip"), b"PK\x03\x04 and more");
    assert_refused(Series::open(folder.join("a.zarr.zip")), &["a zipped Zarr store"]);
    put(&folder.join("b.zip"), &[&b"PK\x03\x04"[..], &[0; 26], b".zgroup"].concat());
    assert_refused(Series::open(folder.join("b.zip")), &["a zipped Zarr store"]);
}

#[test]
fn a_bad_object_is_named_and_costs_only_its_own_frames() {
    type Damage = fn(&Path);
    let cut: Damage = |path| edit_bytes(path, |bytes| _ = bytes.pop());
    let empty: Damage = |path| put(path, b"");
    let to_folder: Damage =
        |path| fs::remove_file(path).and_then(|()| fs::create_dir(path)).unwrap();
    let to_broken_link: Damage = |path| {
        fs::remove_file(path).and_then(|()| std::os::unix::fs::symlink("gone", path)).unwrap()
    };
    let blosc = StoreSpec { steps_per_chunk: 2, ..StoreSpec::new(&[4, 4, 8]) };
    let plain = StoreSpec { blosc: None, ..blosc.clone() };
    let cases: [(&StoreSpec, Damage, &str); 9] = [
        (&blosc, cut, "its Blosc header says"),
        (&blosc, empty, "cannot be stored in 0"),
        (&blosc, |path| edit_bytes(path, |frame| frame[0] = 5), "Blosc 2"),
        (&blosc, to_folder, "not a regular file"),
        (&blosc, to_broken_link, "leads to nothing"),
        (&plain, cut, "a chunk of 256 bytes cannot be stored in 255"),
        (&plain, |path| edit_bytes(path, |bytes| bytes.push(0)), "cannot be stored in 257"),
        (&sharded(), cut, "fails its crc32c"),
        (&sharded(), empty, "the index of a shard takes 36"),
    ];
    for (spec, damage, words) in cases {
        let folder = Folder::new();
        let store = spec.write(&folder.join("a.zarr"), &numbered(0..4));
        damage(&store.join(spec.key(0)));
        assert_refused(open_and_read(&store), &["a.zarr/v/0.0.0: ", words]);
        let skipping = frames(&store, &Device::host()).on_bad_file(OnBadFile::Skip);
        assert_eq!(
            play(&mut skipping.build().unwrap()).unwrap(),
            (vec![2, 3], numbered(2..4)),
            "{words}"
        );
    }
}
