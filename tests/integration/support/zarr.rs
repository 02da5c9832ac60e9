//! Writes Zarr stores with a float array `v`, whose first axis is hourly time. c-blosc writes the Blosc frames.

use std::ffi::CString;
use std::fs;
use std::path::{Path, PathBuf};

use bytemuck::cast_slice;
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy)]
pub struct Blosc {
    pub compressor: &'static str,
    /// 0 for none, 1 for bytes, 2 for bits.
    pub shuffle: i32,
    pub width: usize,
    /// 0 leaves it to c-blosc, which also multiplies the size of a block that it splits by `width`.
    pub block_bytes: usize,
    pub level: i32,
    /// Several threads write their blocks in any order.
    pub threads: i32,
}

impl Blosc {
    /// Zarr 2's default, with blocks of 64 KiB.
    pub const LZ4: Self = Self {
        compressor: "lz4",
        shuffle: 1,
        width: 4,
        block_bytes: 16 << 10,
        level: 5,
        threads: 1,
    };

    pub fn compress(self, bytes: &[u8]) -> Vec<u8> {
        let mut frame = vec![0; bytes.len() + 16];
        let compressor = CString::new(self.compressor).unwrap();
        // SAFETY: both buffers are as long as is said.
        let len = unsafe {
            blosc_src::blosc_compress_ctx(
                self.level,
                self.shuffle,
                self.width,
                bytes.len(),
                bytes.as_ptr().cast(),
                frame.as_mut_ptr().cast(),
                frame.len(),
                compressor.as_ptr(),
                self.block_bytes,
                self.threads,
            )
        };
        frame.truncate(len.try_into().unwrap());
        frame
    }
}

/// Chunks divide only the time axis, and must divide it evenly.
#[derive(Clone)]
pub struct StoreSpec {
    pub shape: Vec<usize>,
    pub steps_per_chunk: usize,
    pub first_hour: usize,
    pub blosc: Option<Blosc>,
    /// For plain zstd, which needs `blosc` to be `None`.
    pub zstd_level: Option<i32>,
    /// With this, the store is of version 3, and else of version 2.
    pub chunks_per_shard: Option<usize>,
    pub is_consolidated: bool,
}

impl StoreSpec {
    pub fn new(shape: &[usize]) -> Self {
        Self {
            shape: shape.into(),
            steps_per_chunk: 1,
            first_hour: 0,
            blosc: Some(Blosc::LZ4),
            zstd_level: None,
            chunks_per_shard: None,
            is_consolidated: false,
        }
    }

    /// Writes over any store that is there, and keeps the chunks that it does not replace.
    pub fn write(&self, path: &Path, values: &[f32]) -> PathBuf {
        let steps = self.shape[0];
        let hours: Vec<f64> = (self.first_hour..).take(steps).map(|hour| hour as f64).collect();
        let chunk_len = values.len() / steps * self.steps_per_chunk;
        let compress = |chunk: &[f32]| match (self.blosc, self.zstd_level) {
            (Some(blosc), _) => blosc.compress(cast_slice(chunk)),
            (None, Some(level)) => zstd::bulk::compress(cast_slice(chunk), level).unwrap(),
            (None, None) => cast_slice(chunk).into(),
        };
        let mut objects: Vec<Vec<u8>> = values.chunks(chunk_len).map(compress).collect();
        if let Some(count) = self.chunks_per_shard {
            objects = objects.chunks(count).map(shard).collect();
        }
        for (number, object) in objects.iter().enumerate() {
            put(&path.join(self.key(number)), object);
        }
        for (number, hours) in hours.chunks(TIME_CHUNK).enumerate() {
            let mut padded = hours.to_vec();
            padded.resize(TIME_CHUNK, 0.0);
            put(&path.join(format!("time/{number}")), cast_slice(&padded));
        }
        let documents =
            if self.chunks_per_shard.is_some() { self.version_3() } else { self.version_2() };
        for (key, document) in documents.as_object().unwrap() {
            put(&path.join(key), document.to_string().as_bytes());
        }
        path.into()
    }

    /// Of the chunk, or the shard, with this number along time.
    pub fn key(&self, number: usize) -> String {
        format!("v/{number}{}", ".0".repeat(self.shape.len() - 1))
    }

    fn compressor(&self) -> Option<&str> {
        self.blosc.map(|_| "blosc").or(self.zstd_level.map(|_| "zstd"))
    }

    fn dimensions(&self) -> Vec<&str> {
        [&["time"], &["lev", "y", "x"][4 - self.shape.len()..]].concat()
    }

    fn chunk_shape(&self, chunks: usize) -> Vec<usize> {
        [&[chunks * self.steps_per_chunk], &self.shape[1..]].concat()
    }

    fn version_2(&self) -> Value {
        let array = |shape: &[usize], chunks: &[usize], dtype: &str, compressor: Value| {
            json!({"zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": dtype, "order": "C",
                   "fill_value": "NaN", "filters": null, "compressor": compressor})
        };
        let compressor = json!(self.compressor().map(|name| json!({"id": name})));
        let mut documents = json!({
            "time/.zarray": array(&self.shape[..1], &[TIME_CHUNK], "<f8", Value::Null),
            "time/.zattrs": {"_ARRAY_DIMENSIONS": ["time"], "units": TIME_UNITS},
            "v/.zarray": array(&self.shape, &self.chunk_shape(1), "<f4", compressor),
            "v/.zattrs": {"_ARRAY_DIMENSIONS": self.dimensions()},
            ".zgroup": {"zarr_format": 2},
        });
        if self.is_consolidated {
            documents[".zmetadata"] = json!({"zarr_consolidated_format": 1, "metadata": documents});
        }
        documents
    }

    fn version_3(&self) -> Value {
        let bytes = json!({"name": "bytes", "configuration": {"endian": "little"}});
        let array = |shape: &[usize],
                     chunks: &[usize],
                     data_type: &str,
                     codec: &Value,
                     names: &[&str]| {
            json!({"zarr_format": 3, "node_type": "array", "shape": shape, "data_type": data_type,
                   "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
                   "chunk_key_encoding": {"name": "v2"}, "fill_value": "NaN", "codecs": [codec],
                   "dimension_names": names})
        };
        let codecs: Vec<_> =
            [bytes.clone()].into_iter().chain(self.compressor().map(|name| json!(name))).collect();
        let sharding = json!({"name": "sharding_indexed", "configuration": {
            "chunk_shape": self.chunk_shape(1), "codecs": codecs, "index_codecs": [bytes, "crc32c"]}});
        let shard_shape = self.chunk_shape(self.chunks_per_shard.unwrap());
        let v = array(&self.shape, &shard_shape, "float32", &sharding, &self.dimensions());
        let mut time = array(&self.shape[..1], &[TIME_CHUNK], "float64", &bytes, &["time"]);
        time["attributes"] = json!({"units": TIME_UNITS});
        let mut root = json!({"zarr_format": 3, "node_type": "group"});
        if self.is_consolidated {
            root["consolidated_metadata"] = json!({"kind": "inline", "must_understand": false, "metadata": {"time": time, "v": v}});
        }
        json!({"time/zarr.json": time, "v/zarr.json": v, "zarr.json": root})
    }
}

const TIME_CHUNK: usize = 16;
const TIME_UNITS: &str = "hours since 2000-01-01";

fn shard(chunks: &[Vec<u8>]) -> Vec<u8> {
    let mut index = Vec::new();
    let mut offset = 0;
    for chunk in chunks {
        index.extend([offset, chunk.len() as u64].map(u64::to_le_bytes).as_flattened());
        offset += chunk.len() as u64;
    }
    [&chunks.concat(), &index, &crc32c::crc32c(&index).to_le_bytes()[..]].concat()
}

/// Replaces a file as Zarr's libraries do: all at once.
pub fn put(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let partial = path.with_file_name(".partial");
    fs::write(&partial, bytes).unwrap();
    fs::rename(partial, path).unwrap();
}

pub fn edit_json(path: &Path, edit: impl FnOnce(&mut Value)) {
    let mut document = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    edit(&mut document);
    put(path, document.to_string().as_bytes());
}

pub fn edit_bytes(path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    edit(&mut bytes);
    put(path, &bytes);
}
