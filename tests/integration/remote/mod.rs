//! Object stores and HTTP. Every request goes to a server that the test starts on loopback.

mod counts;
mod credentials;
mod disk_cache;
mod faults;
mod index;
mod minio;
mod reading;
mod secrets;
mod server;
mod support;
mod zarr;
