//! One server in a client's settings, in any of the clients' spellings.

use std::collections::HashMap;

use roost_proto::{AddRequest, Command, add_request::Origin};
use serde::Deserialize;
use serde_json::Value;

use super::Client;
use crate::caller;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    command: Option<Words>,
    args: Vec<Value>,
    #[serde(alias = "environment")]
    env: HashMap<String, Value>,
    /// Codex: variables to pass on from the shell.
    env_vars: Vec<String>,
    #[serde(rename = "envFile")]
    env_file: Option<String>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl")]
    url: Option<String>,
    #[serde(alias = "http_headers")]
    headers: HashMap<String, Value>,
    /// Codex: headers by the variable that holds them.
    env_http_headers: HashMap<String, String>,
    bearer_token_env_var: Option<String>,
    enabled: Option<bool>,
    disabled: bool,
    #[serde(alias = "disabledTools")]
    pub disabled_tools: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`command` must be a string or a list of strings")]
enum Words {
    One(String),
    All(Vec<String>),
}

fn variable(name: &str) -> Result<String, String> {
    caller::variable(name).ok_or_else(|| format!("it needs {name}, which is not set in this shell"))
}

impl Client {
    /// Fills in the references that this client would.
    fn expand(self, mut text: &str) -> Result<String, String> {
        let opening = match self {
            Self::Codex | Self::ClaudeDesktop => return Ok(text.into()),
            Self::Opencode => "{",
            Self::ClaudeCode | Self::Cursor | Self::Vscode => "${",
        };
        let mut filled = String::new();
        while let Some((before, (inner, after))) =
            text.split_once(opening).and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
        {
            let value = match (self, inner.split_once(':').unwrap_or((inner, ""))) {
                (_, ("env", name)) => variable(name)?,
                (Self::Opencode, ("file", _)) => return Err("it reads a file for a value".into()),
                (Self::Opencode, _) => format!("{{{inner}}}"),
                (_, ("input", name)) => return Err(format!("it asks for the input `{name}`")),
                (Self::ClaudeCode, (name, rest)) => {
                    variable(name).or_else(|unset| rest.strip_prefix('-').map(Into::into).ok_or(unset))?
                }
                (_, ("userHome", "")) => variable("HOME")?,
                (_, ("pathSeparator" | "/", "")) => "/".into(),
                _ => return Err(format!("it uses ${{{inner}}}, which only the editor knows")),
            };
            filled += before;
            filled += &value;
            text = after;
        }
        Ok(filled + text)
    }
}

impl Entry {
    pub fn is_off(&self) -> bool {
        self.disabled || self.enabled == Some(false)
    }

    /// The part of a request that says what to install, and the directory to run it in.
    pub fn into_request(self, client: Client) -> Result<(AddRequest, Option<String>), String> {
        let text = |value: &Value| client.expand(&value.as_str().map_or_else(|| value.to_string(), String::from));
        let texts = |values: &HashMap<String, Value>| {
            values
                .iter()
                .map(|(name, value)| Ok((name.clone(), text(value)?)))
                .collect::<Result<HashMap<_, _>, String>>()
        };
        let mut request = AddRequest::default();
        let words = match (self.command, &self.url) {
            _ if self.env_file.is_some() => return Err("it reads an envFile; add it by hand with --env".into()),
            (Some(Words::One(word)), _) => vec![word],
            (Some(Words::All(words)), _) => words,
            (None, None) => return Err("it has neither a command nor a URL".into()),
            (None, Some(url)) => {
                request.origin = Some(Origin::McpUrl(client.expand(url)?));
                request.headers = texts(&self.headers)?;
                for (header, name) in self.env_http_headers {
                    request.headers.insert(header, variable(&name)?);
                }
                // As a token it can be replaced later, without losing the rules.
                let is_bearer = |name: &String, value: &mut String| {
                    name.eq_ignore_ascii_case("authorization") && value.starts_with("Bearer ")
                };
                let bearer =
                    request.headers.extract_if(is_bearer).next().map(|(_, value)| value["Bearer ".len()..].to_owned());
                request.token = self.bearer_token_env_var.as_deref().map(variable).transpose()?.or(bearer);
                return Ok((request, None));
            }
        };
        let words =
            words.iter().map(|word| client.expand(word)).chain(self.args.iter().map(text)).collect::<Result<_, _>>()?;
        let mut env = texts(&self.env)?;
        env.extend(self.env_vars.into_iter().filter_map(|name| Some((name.clone(), caller::variable(&name)?))));
        request.origin = Some(Origin::Command(Command { words, env }));
        Ok((request, self.cwd.map(|cwd| client.expand(&cwd)).transpose()?))
    }
}
