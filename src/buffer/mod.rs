//! [`GpuBuffer`]: a ring of device buffers that one IO worker fills.

mod axis;
mod block_cache;
mod block_request;
mod budget;
mod builder;
mod client;
mod field;
mod gpu_buffer;
mod handle;
mod job;
mod layout;
mod methods;
mod plan;
mod size;
mod slot;
mod slot_memory;
mod statics;
mod switch;
mod ticket;
mod worker;

pub use self::axis::Axis;
pub(crate) use self::block_request::BlockRequest;
pub use self::builder::GpuBufferBuilder;
pub use self::field::Field;
pub use self::gpu_buffer::GpuBuffer;
pub use self::handle::DataHandle;
pub(crate) use self::handle::SlotFrame;
pub(crate) use self::layout::{Ring, lead_channel, step_bytes};
pub(crate) use self::plan::BufferPlan;
pub use self::size::Size;
pub(crate) use self::switch::PreparedSwitch;
pub use self::ticket::Ticket;
