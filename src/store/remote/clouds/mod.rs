//! Sets the `object_store` crate up for each cloud.
//!
//! Without credentials, that crate asks the cloud's metadata service. So each builder is either given
//! credentials or told not to sign, unless the caller has asked for `credentials=instance`.

mod aws_profile;
mod azure;
mod bucket;
mod gcs;
mod s3;

pub(super) use azure::connect as connect_azure;
pub(super) use bucket::{Bucket, BucketApi, Setup};
pub(super) use gcs::connect as connect_gcs;
pub(super) use s3::connect as connect_s3;
