//! What the header of one group or dataset says.

use hdf5_reader::io::Cursor;
use hdf5_reader::messages::dataspace::DataspaceMessage;
use hdf5_reader::messages::fill_value::FillTime;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::messages::link::LinkMessage;
use hdf5_reader::messages::symbol_table_msg::SymbolTableMessage;
use hdf5_reader::messages::{self as kinds, HdfMessage, parse_message};

use super::failure::{Failure, Gaps, unrecognised};
use super::fractal_heap::DenseStorage;
use super::messages::{self, AttributeMessage};
use super::object_header::{Message, for_each_message};
use super::source::Source;
use super::types::ValueType;
use crate::codec::CodecChain;
use crate::format::filters::codec_of_filter;

/// What the crate calls `H5D_FILL_TIME_NEVER`: it has the names of the fill times mixed up.
const FILL_NEVER: FillTime = FillTime::Always;

#[derive(Default)]
pub(super) struct Object {
    pub space: Option<DataspaceMessage>,
    pub value_type: Option<ValueType>,
    pub layout: Option<DataLayout>,
    pub fill: Option<Vec<u8>>,
    pub is_never_filled: bool,
    pub codecs: CodecChain,
    pub has_external_data: bool,

    pub attributes: Vec<AttributeMessage>,
    pub dense_attributes: Option<DenseStorage>,

    pub is_group: bool,
    pub tracks_link_order: bool,
    pub links: Vec<LinkMessage>,
    pub dense_links: Option<DenseStorage>,
    /// The links of a group in the style of HDF5 1.6.
    pub symbol_table: Option<SymbolTableMessage>,
}

impl Object {
    /// The messages after one that is not recognised are still checked for damage.
    pub fn read(source: Source<'_>, address: u64) -> Result<Self, Failure> {
        let mut object = Self::default();
        let mut gaps = Gaps::default();
        for_each_message(source, address, |message| {
            gaps.pass_over(object.add(source, message)).map(drop)
        })?;
        gaps.check().map(|()| object)
    }

    fn add(&mut self, source: Source<'_>, message: Message<'_>) -> Result<(), Failure> {
        let Message { kind, is_shared, body } = message;
        match kind {
            kinds::MSG_DATATYPE => {
                self.value_type = Some(messages::datatype(source, body, is_shared)?.0);
            }
            _ if is_shared => return unrecognised("it has a table of shared messages"),
            kinds::MSG_DATASPACE => self.space = Some(messages::space(source, body)?),
            kinds::MSG_DATA_LAYOUT => self.layout = Some(messages::layout(source, body)?),
            kinds::MSG_ATTRIBUTE => self.attributes.push(messages::attribute(source, body)?),
            kinds::MSG_NIL | kinds::MSG_COMMENT => {}
            _ => {
                let Source { offset_size, length_size, .. } = source;
                let mut cursor = Cursor::new(body);
                let parsed =
                    parse_message(kind, body.len(), &mut cursor, offset_size, length_size)?;
                self.add_parsed(source, parsed);
            }
        }
        Ok(())
    }

    fn add_parsed(&mut self, source: Source<'_>, message: HdfMessage) {
        let dense = |heap, index| source.is_defined(heap).then_some(DenseStorage { heap, index });
        match message {
            HdfMessage::FillValue(fill) => {
                self.is_never_filled |= fill.fill_time == FILL_NEVER;
                self.fill = fill.value.or(self.fill.take());
            }
            HdfMessage::FilterPipeline(pipeline) => {
                let filters = pipeline.filters.iter();
                self.codecs =
                    filters.map(|filter| codec_of_filter(filter.id, &filter.client_data)).collect();
            }
            HdfMessage::ExternalFiles(_) => self.has_external_data = true,
            HdfMessage::AttributeInfo(info) => {
                self.dense_attributes =
                    dense(info.fractal_heap_address, info.btree_name_index_address);
            }
            HdfMessage::Link(link) => self.links.push(link),
            HdfMessage::LinkInfo(info) => {
                self.is_group = true;
                self.tracks_link_order = info.creation_order_tracked;
                self.dense_links = dense(info.fractal_heap_address, info.btree_name_index_address);
            }
            HdfMessage::SymbolTable(table) => {
                self.is_group = true;
                self.symbol_table = Some(table);
            }
            _ => {}
        }
    }
}
