//! Decompresses fetched chunks on the CPU, into staging. Its threads never wait for a file.

mod buffers;
mod stage;
mod upload_builder;
mod workspace;

pub(super) use self::stage::CpuStage;
