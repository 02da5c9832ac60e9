//! Google Cloud Storage.

use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};

use super::bucket::{Bucket, INSTANCE, Setup, no_retries};
use crate::store::options::Credentials;
use crate::store::remote::credentials::{Identity, environment};
use crate::store::remote::fault::Fault;

const SERVER: &str = "https://storage.googleapis.com";
/// What `gcloud auth application-default login` writes, under the home folder.
const GCLOUD_FILE: &str = ".config/gcloud/application_default_credentials.json";

pub(in crate::store::remote) fn connect(setup: &Setup<'_>) -> Result<Bucket, Fault> {
    let options = setup.options;
    let server = options.get("endpoint").unwrap_or(SERVER).trim_end_matches('/');
    let builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name(setup.bucket)
        .with_base_url(server)
        .with_retry(no_retries())
        .with_http_connector(setup.transport(server)?);

    let (identity, builder) =
        match (Identity::from_options(options, &["token"]), credentials_file()) {
            (Some(Identity::Own(renewed)), _) => {
                let builder = builder.with_credentials(renewed.provider(token));
                (Identity::Own(renewed), builder)
            }
            (None, _) if options.uses_instance() => (INSTANCE, builder),
            (None, Some(path)) => {
                let identity = Identity::Delegated("the application default credentials");
                (identity, builder.with_application_credentials(path))
            }
            _ => {
                // Without a provider, the builder would read gcloud's file, and might fail on it.
                let unused = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
                (
                    Identity::Anonymous,
                    builder.with_credentials(Arc::new(unused)).with_skip_signature(true),
                )
            }
        };
    // The crate's message could quote the file.
    let invalid = |_| {
        let cause =
            "the application default credentials are no readable key of a user or service account";
        Fault::NoCredentials(cause.into())
    };
    Ok(Bucket {
        api: Box::new(builder.build().map_err(invalid)?),
        identity,
        endpoint: server.into(),
    })
}

fn credentials_file() -> Option<String> {
    environment("GOOGLE_APPLICATION_CREDENTIALS").or_else(|| {
        let path = std::env::home_dir()?.join(GCLOUD_FILE);
        path.to_str().filter(|_| path.exists()).map(String::from)
    })
}

fn token(credentials: &Credentials) -> Result<GcpCredential, &'static str> {
    Ok(GcpCredential { bearer: credentials.get("token").ok_or("GCS needs a token")?.into() })
}
