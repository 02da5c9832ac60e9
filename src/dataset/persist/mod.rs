//! The saved forms of a file's metadata.

use crate::Reader;
use crate::codec::{Codec, CodecChain};
use crate::format::{FileMetadata, codec_of_filter};
use crate::layout::{Attribute, Dimension, Format, Header, Route, Variable};
use crate::saved::{Saved, Sink, Tape, saved};
use crate::store::FileVersion;

saved!(enum Reader { 0: Auto, 1: Direct, 2: Library });
saved!(struct FileVersion { inode, born, len, modified_seconds, modified_nanos });
saved!(enum Format { 0: Classic(version), 1: Netcdf4 });
saved!(struct Header { format, variables });
saved!(struct Variable {
    name, dimensions, dtype, is_chars, attributes, extent, stored_fill, chunks, codecs, route
} if Variable::is_sound);
saved!(struct Dimension { name, len, unlimited });
saved!(enum Attribute { 0: Text(text), 1: Numbers(dtype, values) });
saved!(enum Route {
    0: Classic { offset, record_stride }, 1: Hdf5 { dataset }, 2: Library { reason }
});

impl Saved for FileMetadata {
    fn save(&self, to: &mut Sink) {
        self.path.save(to);
        self.absolute.save(to);
        self.header.save(to);
        self.reader.save(to);
        self.version.save(to);
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        let (path, absolute) = Saved::load(from)?;
        let (header, reader) = Saved::load(from)?;
        Some(Self::restored(path, absolute, header, reader, Saved::load(from)?))
    }
}

impl Saved for CodecChain {
    fn save(&self, to: &mut Sink) {
        to.list(self);
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        Vec::load(from).map(Self::from_iter)
    }
}

impl Saved for Codec {
    fn save(&self, to: &mut Sink) {
        match *self {
            Self::Deflate => 0u8.save(to),
            Self::Shuffle { width } => (1u8, width).save(to),
            Self::Fletcher32 => 2u8.save(to),
            Self::Zstd => 3u8.save(to),
            Self::Unsupported { number, .. } => (4u8, number).save(to),
        }
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        Some(match u8::load(from)? {
            0 => Self::Deflate,
            1 => Self::Shuffle { width: Saved::load(from)? },
            2 => Self::Fletcher32,
            3 => Self::Zstd,
            4 => codec_of_filter(Saved::load(from)?, &[]),
            _ => return None,
        })
    }
}
