//! Inflating on the device: the kernel by itself, and then within loads.

mod corpus;
mod kernel;
mod loads;
mod parts;
mod reads;
mod streams;
mod writer;
