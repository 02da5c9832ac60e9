//! Reads one profile of `~/.aws/config` and `~/.aws/credentials`.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use ini::{Ini, ParseOption};

use crate::store::options::Credentials;
use crate::store::remote::credentials::environment;
use crate::store::remote::fault::Fault;

const DEFAULT_NAME: &str = "default";
/// Each starts a way to get keys that takes AWS's own tools.
const UNSUPPORTED_KEYS: [&str; 4] =
    ["role_arn", "sso_session", "sso_start_url", "credential_process"];

pub(super) struct Profile {
    pub name: String,
    values: HashMap<String, String>,
    /// Whether the options or the environment named the profile.
    is_named: bool,
}

impl Profile {
    /// The default profile may be absent, and is then empty.
    pub fn read(name: Option<&str>) -> Result<Self, Fault> {
        let named = name.map(String::from).or_else(|| environment("AWS_PROFILE"));
        let is_named = named.is_some();
        let name = named.unwrap_or_else(|| DEFAULT_NAME.into());
        let config = read_file("AWS_CONFIG_FILE", "config")?;
        let credentials = read_file("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        let sections = [
            config.section(Some(&*name)).filter(|_| name == DEFAULT_NAME),
            config.section(Some(format!("profile {name}"))),
            credentials.section(Some(&*name)),
        ];
        if name != DEFAULT_NAME && sections.iter().all(Option::is_none) {
            return Err(Fault::NoCredentials(format!("the AWS files have no profile {name}")));
        }
        let pairs = sections.into_iter().flatten().flat_map(|section| section.iter());
        let values = pairs.map(|(key, value)| (key.to_ascii_lowercase(), value.into())).collect();
        Ok(Self { name, values, is_named })
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.values.get(key).filter(|value| !value.is_empty()).cloned()
    }

    /// `None` if the profile has no keys.
    pub fn credentials(&self) -> Result<Option<Credentials>, Fault> {
        let name = &self.name;
        if self.get("aws_access_key_id").is_none() {
            let Some(key) = UNSUPPORTED_KEYS.iter().find(|key| self.get(key).is_some()) else {
                return Ok(None);
            };
            let cause = format!(
                "the profile {name} uses {key}, which ncfeed does not; \
                 `aws configure export-credentials` gives its keys"
            );
            if self.is_named {
                return Err(Fault::NoCredentials(cause));
            }
            log::warn!("requests are anonymous, because {cause}");
            return Ok(None);
        }
        let mut credentials = Credentials::default();
        for key in ["access_key_id", "secret_access_key", "session_token"] {
            let invalid =
                |_| Fault::NoCredentials(format!("the profile {name} has an invalid {key}"));
            let value = self.get(&format!("aws_{key}")).unwrap_or_default();
            credentials = credentials.set(key, value).map_err(invalid)?;
        }
        Ok(Some(credentials))
    }
}

/// The file that `variable` names, or else `~/.aws/{name}`. An absent file is empty.
fn read_file(variable: &str, name: &str) -> Result<Ini, Fault> {
    let in_home = || Some(std::env::home_dir()?.join(".aws").join(name));
    let Some(path) = environment(variable).map(PathBuf::from).or_else(in_home) else {
        return Ok(Ini::new());
    };
    let literal = ParseOption { enabled_quote: false, enabled_escape: false, ..Default::default() };
    let cause = match Ini::load_from_file_opt(&path, literal) {
        Ok(file) => return Ok(file),
        Err(ini::Error::Io(cause)) if cause.kind() == ErrorKind::NotFound => return Ok(Ini::new()),
        Err(ini::Error::Io(cause)) => cause.to_string(),
        Err(ini::Error::Parse(cause)) => format!("line {} is not valid", cause.line),
    };
    Err(Fault::NoCredentials(format!("{}: {cause}", path.display())))
}
