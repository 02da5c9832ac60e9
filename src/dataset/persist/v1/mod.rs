//! Version 1 of the saved series: its schema and its wire encoding.
//!
//! **Frozen.** Released payloads must stay readable, so a change to the bytes needs a new version
//! beside this one. The folder imports nothing from the rest of the crate, so no change to a runtime
//! type can reach the bytes. `tests/fixtures/series_v1` pins them.
//!
//! A payload is one [`Payload`], with nothing after it. `schema.rs` lists the records and their
//! fields in stored order. Values are encoded as follows:
//!
//! | value | encoding |
//! |---|---|
//! | integer of any width | zigzag (sign in the lowest bit), then 7 bits per byte, lowest first; the high bit means that more follow |
//! | `bool` | the integer 0 or 1 |
//! | `f64` | its bits, as an unsigned integer |
//! | `Vec` | the length, then the items |
//! | `String`, `PathBuf` | a `Vec` of bytes, each encoded as an integer; only a `String` must be UTF-8 |
//! | `Option` | 0, or 1 and the value |
//! | struct | its fields in order |
//! | enum | the variant's tag, then its fields in order |
//! | `Rc` | 0 and the value where it first occurs; after that, only its number |
//!
//! Shared values (`Rc`) of all types are numbered in one sequence from 1, in the order in which
//! their encodings *end*. Thousands of files with equal headers or coordinates thus store, and
//! restore, one copy. Serde would write and restore a copy per file.

mod schema;
mod wire;

pub(super) use schema::*;
pub(super) use wire::{Reader, Wire, Writer, deserialize, serialize, wire_enums, wire_structs};
