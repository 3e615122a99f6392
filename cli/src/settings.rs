//! The few choices that the command itself remembers: its output format, and which gateway it talks to.

use std::{fs, io, path::Path};

use roost_proto::{Home, Instance};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    caller,
    error::{Context, Result},
    files,
    output::Format,
};

/// Stands for this machine's daemon where a URL is expected.
pub const LOCAL: &str = "local";

#[derive(Default, Serialize, Deserialize)]
pub struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_format: Option<Format>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_url: Option<String>,
    /// Kept for the release that wrote them.
    #[serde(flatten)]
    others: serde_json::Map<String, serde_json::Value>,
}

/// AgentPort's own file, which is only ever read.
#[derive(Deserialize)]
struct AgentPort {
    url: Option<String>,
    auth_mode: Option<String>,
    api_key: Option<String>,
    output_format: Option<Format>,
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let cannot = format_args!("read {}", path.display());
    match fs::read(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        bytes => serde_json::from_str(&caller::decode(&bytes.cannot(cannot)?).cannot(cannot)?).cannot(cannot),
    }
}

fn agentport() -> Result<Option<AgentPort>> {
    match Home::of_user().filter(|_| caller::is_named(&["ap", "agentport"])) {
        Some(home) => read(&home.join(".config/agent-port/config.json")),
        None => Ok(None),
    }
}

impl Settings {
    pub fn load() -> Result<Self> {
        Ok(read(&Home::from_env()?.config.join("cli.json"))?.unwrap_or_default())
    }

    pub fn change(edit: impl FnOnce(&mut Self)) -> Result {
        let (home, mut settings) = (Home::from_env()?, Self::load()?);
        home.create()?;
        edit(&mut settings);
        files::replace(&home.config.join("cli.json"), &format!("{:#}\n", serde_json::json!(settings)))
    }

    pub fn default_format() -> Result<Format> {
        match Self::load()?.output_format {
            _ if caller::is_named(&["amodal", "evident"]) => Ok(Format::Human),
            Some(format) => Ok(format),
            None => Ok(agentport()?.and_then(|theirs| theirs.output_format).unwrap_or(Format::Human)),
        }
    }

    /// The gateway in the variable, else in these settings, else in AgentPort's under its names, else the local one.
    pub fn instance() -> Result<Instance> {
        let (mut url, mut key) = (Self::load()?.instance_url, None);
        let named = caller::variable("ROOST_URL").or_else(|| caller::variable("AGENT_PORT_URL"));
        if url.is_none()
            && let Some(theirs) = agentport()?
        {
            url = theirs.url.or(named.clone()).or(Some("https://app.agentport.sh".into()));
            key = theirs.api_key.filter(|_| theirs.auth_mode.as_deref() == Some("api_key"));
        }
        if let Some(named) = named
            .filter(|named| Some(named.trim_end_matches('/')) != url.as_deref().map(|url| url.trim_end_matches('/')))
        {
            (url, key) = (Some(named), None);
        }
        let url = url.filter(|url| url != LOCAL);
        Ok(Instance { env: url.iter().flat_map(|_| caller::variables()).collect(), url, key })
    }
}
