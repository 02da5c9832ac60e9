//! S3, and servers that speak its protocol.

use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};

use super::aws_profile::Profile;
use super::bucket::{Bucket, INSTANCE, Setup, check_setting, no_retries};
use crate::store::options::{Credentials, StorageOptions};
use crate::store::remote::credentials::{Identity, TIMEOUTS_PER_RENEWAL, environment};
use crate::store::remote::fault::Fault;

const DEFAULT_REGION: &str = "us-east-1";
const KEYS: [&str; 2] = ["access_key_id", "secret_access_key"];
const VARIABLES: [(&str, &str); 3] = [
    ("access_key_id", "AWS_ACCESS_KEY_ID"),
    ("secret_access_key", "AWS_SECRET_ACCESS_KEY"),
    ("session_token", "AWS_SESSION_TOKEN"),
];
/// Kubernetes gives a pod its role through these two. The exchange is with STS.
const WEB_IDENTITY: [(Key, &str); 2] =
    [(Key::WebIdentityTokenFile, "AWS_WEB_IDENTITY_TOKEN_FILE"), (Key::RoleArn, "AWS_ROLE_ARN")];
/// Where a container finds its metadata service.
const CONTAINER: [(Key, &str); 3] = [
    (Key::ContainerCredentialsRelativeUri, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
    (Key::ContainerCredentialsFullUri, "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
    (Key::ContainerAuthorizationTokenFile, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
];
const METADATA_ENDPOINT: (Key, &str) = (Key::MetadataEndpoint, "AWS_EC2_METADATA_SERVICE_ENDPOINT");

pub(in crate::store::remote) fn connect(setup: &Setup<'_>) -> Result<Bucket, Fault> {
    let options = setup.options;
    let profile = Profile::read(options.get("profile"))?;
    let setting = |key: &str, variables: [&str; 2], profile_key: &str| {
        let given = options.get(key).map(String::from);
        given
            .or_else(|| variables.into_iter().find_map(environment))
            .or_else(|| profile.get(profile_key))
    };
    let region = setup.found_region.map(String::from);
    let region = region
        .or_else(|| setting("region", ["AWS_REGION", "AWS_DEFAULT_REGION"], "region"))
        .unwrap_or_else(|| DEFAULT_REGION.into());
    let endpoint = setting("endpoint", ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url");
    check_setting("region", &region)?;
    endpoint.iter().try_for_each(|endpoint| check_setting("endpoint", endpoint))?;
    let server = endpoint.clone().unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));

    let builder = AmazonS3Builder::new()
        .with_bucket_name(setup.bucket)
        .with_region(region)
        .with_endpoint(&server)
        .with_retry(no_retries())
        .with_http_connector(setup.transport(&server)?);
    let builder = with_variables(builder, &[METADATA_ENDPOINT]);
    let identity = identity(options, &profile)?;
    let builder = match &identity {
        Identity::Anonymous => builder.with_skip_signature(true),
        Identity::Own(renewed) => builder.with_credentials(renewed.provider(keys)),
        Identity::Delegated(_) if options.uses_instance() => with_variables(builder, &CONTAINER),
        Identity::Delegated(_) => with_variables(builder, &WEB_IDENTITY),
    };
    let api = Box::new(builder.build().map_err(|error| Fault::of(&error))?);
    Ok(Bucket { api, identity, endpoint: endpoint.unwrap_or_default() })
}

fn identity(options: &StorageOptions, profile: &Profile) -> Result<Identity, Fault> {
    if let Some(identity) = Identity::from_options(options, &KEYS) {
        return Ok(identity);
    }
    if options.uses_instance() {
        return Ok(INSTANCE);
    }
    // A profile that is named in the options comes before the environment.
    if options.get("profile").is_none() {
        if let Some(identity) = Identity::from_environment(&VARIABLES, &KEYS)? {
            return Ok(identity);
        }
        if WEB_IDENTITY.iter().all(|(_, variable)| environment(variable).is_some()) {
            return Ok(Identity::Delegated("the role in AWS_ROLE_ARN"));
        }
    }
    if profile.credentials()?.is_none() {
        return Ok(Identity::Anonymous);
    }
    // The files are read again for each renewal, because tools put new keys there.
    let name = profile.name.clone();
    let read_again = move || Ok(Profile::read(Some(&name))?.credentials()?.unwrap_or_default());
    Ok(Identity::renewed(
        &format!("the profile {}", profile.name),
        Arc::new(read_again),
        options.timeout() * TIMEOUTS_PER_RENEWAL,
    ))
}

fn with_variables(mut builder: AmazonS3Builder, variables: &[(Key, &str)]) -> AmazonS3Builder {
    for &(key, variable) in variables {
        if let Some(value) = environment(variable) {
            builder = builder.with_config(key, value);
        }
    }
    builder
}

fn keys(credentials: &Credentials) -> Result<AwsCredential, &'static str> {
    let [Some(key_id), Some(secret_key)] = KEYS.map(|key| credentials.get(key).map(String::from))
    else {
        return Err("S3 needs both access_key_id and secret_access_key");
    };
    Ok(AwsCredential {
        key_id,
        secret_key,
        token: credentials.get("session_token").map(Into::into),
    })
}
