//! Turns an array's codecs into a chain, an order of axes, a byte order and any sharding.
//!
//! Each error is the reason why the array cannot be read.

use serde_json::Value;

use super::json::{self, Object};
use crate::codec::Codec;
use crate::layout::{Sharding, is_permutation};

/// How the elements of one object are stored.
pub(super) struct Encoding {
    /// The shape of a chunk, which is less than the object's only with sharding.
    pub chunk_shape: Vec<usize>,
    pub axis_order: Vec<usize>,
    pub is_big_endian: bool,
    pub codecs: Vec<Codec>,
    pub sharding: Option<Sharding>,
}

impl Encoding {
    fn plain(chunk_shape: Vec<usize>) -> Self {
        let axis_order = (0..chunk_shape.len()).collect();
        Self { chunk_shape, axis_order, is_big_endian: false, codecs: Vec::new(), sharding: None }
    }

    pub fn of_version_2(
        array: &Object,
        chunk_shape: Vec<usize>,
        is_big_endian: bool,
    ) -> Result<Self, String> {
        let mut encoding = Self { is_big_endian, ..Self::plain(chunk_shape) };
        match json::field(array, "order").as_str() {
            Some("C") => {}
            Some("F") => encoding.axis_order.reverse(),
            _ => return Err("its order is neither C nor F".into()),
        }
        let filters = match json::field(array, "filters") {
            Value::Null => &[][..],
            filters => filters.as_array().ok_or("its filters are no list")?,
        };
        let compressor = Some(json::field(array, "compressor")).filter(|codec| !codec.is_null());
        for codec in filters.iter().chain(compressor) {
            let name = codec["id"].as_str().unwrap_or("without an id");
            if !only_rounds(name) {
                encoding.codecs.extend(bytes_codec(name, codec)?);
            }
        }
        Ok(encoding)
    }

    pub fn of_version_3(
        codecs: &Value,
        chunk_shape: Vec<usize>,
        element_bytes: usize,
    ) -> Result<Self, String> {
        let mut encoding = Self::plain(chunk_shape);
        encoding.apply(codecs, element_bytes)?;
        Ok(encoding)
    }

    /// Takes any transposes, then the one codec that makes bytes of the elements, and then the rest.
    fn apply(&mut self, codecs: &Value, element_bytes: usize) -> Result<(), String> {
        let codecs = codecs.as_array().ok_or("its codecs are no list")?;
        let mut codecs = codecs.iter().map(json::extension);
        loop {
            match codecs.next().ok_or("it lacks the codec bytes")? {
                ("transpose", configuration) => self.transpose(&configuration["order"])?,
                (name, _) if only_rounds(name) => {}
                ("bytes", configuration) => {
                    self.is_big_endian = match configuration["endian"].as_str() {
                        Some("big") => true,
                        Some("little") => false,
                        None if element_bytes == 1 => false,
                        _ => return Err("its codec bytes states no byte order".into()),
                    };
                    break;
                }
                ("sharding_indexed", _) if self.sharding.is_some() => {
                    return Err("it has shards within shards, which ncfeed does not read".into());
                }
                ("sharding_indexed", configuration) => {
                    if let Some((name, _)) = codecs.next() {
                        return Err(format!(
                            "its shards go through {name} whole, which ncfeed does not read"
                        ));
                    }
                    self.shard(configuration)?;
                    return self.apply(&configuration["codecs"], element_bytes);
                }
                (name, _) => return Err(lacking(name)),
            }
        }
        for (name, configuration) in codecs {
            self.codecs.extend(bytes_codec(name, configuration)?);
        }
        Ok(())
    }

    fn transpose(&mut self, order: &Value) -> Result<(), String> {
        let order = json::as_indices(order)
            .filter(|order| is_permutation(order, self.axis_order.len()))
            .ok_or("its codec transpose has no order of its axes")?;
        self.axis_order = order.iter().map(|&position| self.axis_order[position]).collect();
        Ok(())
    }

    /// The configuration describes the array as the transposes before it have left it.
    fn shard(&mut self, configuration: &Value) -> Result<(), String> {
        const MISFIT: &str = "its chunks do not divide its shards";
        let ndim = self.axis_order.len();
        let inner_shape = json::as_indices(&configuration["chunk_shape"]);
        let inner_shape = inner_shape.filter(|shape| shape.len() == ndim).ok_or(MISFIT)?;
        let mut chunk_counts = vec![0; ndim];
        for (&axis, inner_len) in self.axis_order.iter().zip(inner_shape) {
            let shard_len = std::mem::replace(&mut self.chunk_shape[axis], inner_len);
            if !shard_len.is_multiple_of(inner_len) {
                return Err(MISFIT.into());
            }
            chunk_counts[axis] = shard_len / inner_len;
        }

        let index =
            Self::of_version_3(&configuration["index_codecs"], Vec::new(), size_of::<u64>())
                .map_err(|reason| format!("the index of its shards cannot be read: {reason}"))?;
        let has_index_checksum = match (&index.codecs[..], &index.sharding) {
            ([], None) => false,
            ([Codec::Crc32c], None) => true,
            _ => {
                return Err("the index of its shards has other codecs than bytes and crc32c".into());
            }
        };
        let is_index_at_start = match &configuration["index_location"] {
            location if location == "start" => true,
            location if location == "end" || location.is_null() => false,
            location => return Err(format!("the index of its shards lies at {location}")),
        };
        self.sharding = Some(Sharding {
            chunk_counts,
            axis_order: self.axis_order.clone(),
            is_index_at_start,
            is_index_big_endian: index.is_big_endian,
            has_index_checksum,
        });
        Ok(())
    }
}

/// Version 3 has the codecs of numcodecs under a prefix.
fn without_prefix(name: &str) -> &str {
    name.strip_prefix("numcodecs.").unwrap_or(name)
}

/// Whether the codec rounds values when they are written, and leaves nothing to undo.
fn only_rounds(name: &str) -> bool {
    without_prefix(name) == "bitround"
}

/// A codec from bytes to bytes. `None` if it changes nothing.
fn bytes_codec(name: &str, configuration: &Value) -> Result<Option<Codec>, String> {
    const DEFAULT_SHUFFLE_WIDTH: u64 = 4;
    Ok(Some(match without_prefix(name) {
        "blosc" if configuration["cname"] == "snappy" => return Err(lacking("blosc with snappy")),
        "blosc" => Codec::Blosc,
        "zstd" => Codec::Zstd,
        "gzip" => Codec::Gzip,
        "zlib" => Codec::Deflate,
        "lz4" => Codec::Lz4,
        "bz2" => Codec::Bzip2,
        "fletcher32" => Codec::Fletcher32,
        "crc32c" if configuration["location"] == "start" => {
            return Err(lacking("crc32c at the start"));
        }
        "crc32c" => Codec::Crc32c,
        "shuffle" => match configuration["elementsize"].as_u64().unwrap_or(DEFAULT_SHUFFLE_WIDTH) {
            0 | 1 => return Ok(None),
            width => Codec::Shuffle { width: width as usize },
        },
        _ => return Err(lacking(name)),
    }))
}

fn lacking(name: &str) -> String {
    format!("it uses the codec {name}, which ncfeed lacks")
}
