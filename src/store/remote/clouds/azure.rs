//! Azure Blob Storage.

use object_store::azure::{AzureAccessKey, AzureCredential, MicrosoftAzureBuilder, split_sas};

use super::bucket::{Bucket, INSTANCE, Setup, check_setting, no_retries};
use crate::store::options::Credentials;
use crate::store::remote::credentials::{Identity, environment};
use crate::store::remote::fault::Fault;

const KEYS: [&str; 3] = ["token", "sas_token", "account_key"];
/// Azure's own tools use the short names, and fsspec the long ones.
const VARIABLES: [(&str, &str); 3] = [
    ("account_key", "AZURE_STORAGE_KEY"),
    ("account_key", "AZURE_STORAGE_ACCOUNT_KEY"),
    ("sas_token", "AZURE_STORAGE_SAS_TOKEN"),
];
const ACCOUNT_VARIABLES: [&str; 2] = ["AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"];

pub(in crate::store::remote) fn connect(setup: &Setup<'_>) -> Result<Bucket, Fault> {
    let options = setup.options;
    let account = options.get("account").map(String::from);
    let Some(account) = account.or_else(|| ACCOUNT_VARIABLES.into_iter().find_map(environment))
    else {
        let cause = "az:// names only the container; give the storage option account too";
        return Err(Fault::Unusable(cause.into()));
    };
    check_setting("account", &account)?;
    let server = options.get("endpoint").map(String::from);
    let server = server.unwrap_or_else(|| format!("https://{account}.blob.core.windows.net"));
    let builder = MicrosoftAzureBuilder::new()
        .with_account(account)
        .with_container_name(setup.bucket)
        .with_endpoint(server.trim_end_matches('/').into())
        .with_retry(no_retries())
        .with_http_connector(setup.transport(&server)?);

    let identity = match Identity::from_options(options, &KEYS) {
        Some(identity) => identity,
        None if options.uses_instance() => INSTANCE,
        None => Identity::from_environment(&VARIABLES, &KEYS)?.unwrap_or(Identity::Anonymous),
    };
    let builder = match &identity {
        Identity::Anonymous => builder.with_skip_signature(true),
        Identity::Own(renewed) => builder.with_credentials(renewed.provider(credential)),
        Identity::Delegated(_) => builder,
    };
    let api = Box::new(builder.build().map_err(|error| Fault::of(&error))?);
    Ok(Bucket { api, identity, endpoint: server })
}

fn credential(credentials: &Credentials) -> Result<AzureCredential, &'static str> {
    match KEYS.map(|key| credentials.get(key)) {
        [Some(token), _, _] => Ok(AzureCredential::BearerToken(token.into())),
        [_, Some(sas), _] => {
            split_sas(sas).map(AzureCredential::SASToken).map_err(|_| "the sas_token is no query")
        }
        [_, _, Some(key)] => AzureAccessKey::try_new(key)
            .map(AzureCredential::AccessKey)
            .map_err(|_| "the account_key is not base64"),
        _ => Err("Azure needs a token, a sas_token or an account_key"),
    }
}
