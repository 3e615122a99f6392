//! Writing and finding a connection's directory.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::{
    error::{Context, Error, Result},
    files, output,
};

const HOMES: [&str; 2] = ["amodal/connections", "connections"];
const MAX_NAME_LEN: usize = 40;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).multiple(true))]
pub struct Args {
    /// The connection's directory name
    name: String,
    /// The base URL of a REST API
    #[arg(long, value_name = "URL", group = "source")]
    rest: Option<String>,
    /// The URL of an MCP server
    #[arg(long, value_name = "URL", group = "source", conflicts_with_all = ["rest", "provider"])]
    mcp: Option<String>,
    /// The id of a managed OAuth provider
    #[arg(long, value_name = "ID", group = "source")]
    provider: Option<String>,
    /// How it logs in [default: bearer for --rest alone, else oauth2]
    #[arg(long, value_name = "KIND")]
    auth: Option<Auth>,
    /// The header that carries the token
    #[arg(long, value_name = "NAME", required_if_eq("auth", "header"))]
    header: Option<String>,
    /// The variable that holds the token [default: NAME_API_KEY, NAME_BASIC_AUTH or, for MCP, NAME_TOKEN]
    #[arg(long, value_name = "VARIABLE")]
    secret_name: Option<String>,
    /// An oauth.json to copy, for your own OAuth application
    #[arg(long, value_name = "FILE")]
    oauth: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
enum Auth {
    Bearer,
    ApiKey,
    Basic,
    Header,
    Oauth2,
}

/// The directories of that name, in either root.
pub fn find(root: &Path, name: &str) -> Result<Vec<PathBuf>> {
    if !root.join("amodal.json").exists() {
        return Err(Error::new(format!("there is no amodal.json in {}", root.display()))
            .hint("name an agent directory with --path"));
    }
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if !is_plain || name.len() > MAX_NAME_LEN || name == "store" {
        return Err(Error::new(format!(
            "`{name:.80}` cannot name a connection: use up to {MAX_NAME_LEN} letters, digits, `_`, `-` and `.`"
        )));
    }
    Ok(HOMES.iter().map(|home| root.join(home).join(name)).filter(|dir| dir.exists()).collect())
}

fn variable_name(text: &str) -> String {
    let name = text.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name }
}

/// At any depth, since Google's file for a client has its fields one level down.
fn holds_secret(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.iter().any(|(name, value)| name.to_lowercase().contains("secret") || holds_secret(value))
        }
        Value::Array(items) => items.iter().any(holds_secret),
        _ => false,
    }
}

pub fn add(root: &Path, Args { name, rest, mcp, provider, auth, header, secret_name, oauth }: Args) -> Result<Value> {
    if let Some(taken) = find(root, &name)?.first() {
        return Err(Error::new(format!("{} exists already, and nothing was written", taken.display())));
    }
    let auth = auth.unwrap_or(if mcp.is_some() || provider.is_some() || oauth.is_some() {
        Auth::Oauth2
    } else {
        Auth::Bearer
    });
    let is_web =
        |url: &String| url.parse::<http::Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")));
    let misfit = match auth {
        _ if !rest.iter().chain(&mcp).all(|url| is_web(url) || url.starts_with("env:")) => {
            Some("the URL must start with https:// or http://")
        }
        Auth::Oauth2 if header.is_some() || secret_name.is_some() => {
            Some("--header and --secret-name do not go with OAuth")
        }
        Auth::Oauth2 => None,
        _ => (provider.is_some() || oauth.is_some()).then_some("--provider and --oauth go with --auth oauth2"),
    };
    misfit.map_or(Ok(()), |why| Err(Error::new(why)))?;

    let ending = match auth {
        Auth::Basic => "BASIC_AUTH",
        _ if mcp.is_some() => "TOKEN",
        _ => "API_KEY",
    };
    let variable = (auth != Auth::Oauth2).then(|| variable_name(&secret_name.unwrap_or(format!("{name}_{ending}"))));
    let set = |fields: Value| -> Value {
        fields
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name, value.clone()))
            .collect()
    };
    let login = set(
        json!({"type": auth, "provider": provider, "header": header, "token": variable.as_ref().map(|name| format!("env:{name}"))}),
    );
    let mut written = match mcp {
        Some(url) => vec![("spec.json", json!({"protocol": "mcp", "transport": "http", "url": url, "auth": login}))],
        None => vec![
            ("spec.json", set(json!({"protocol": "rest", "baseUrl": rest, "auth": login}))),
            ("policy.json", json!({"endpoints": {}})),
        ],
    };
    if let Some(file) = oauth {
        let application: Value =
            serde_json::from_str(&files::read_text(&file)?).cannot(format_args!("read {}", file.display()))?;
        if holds_secret(&application) {
            return Err(Error::new(format!(
                "{} holds a secret, which must not go into the agent's files",
                file.display()
            ))
            .hint("take it out, and give it to `roost connections configure --secret-stdin`"));
        }
        if ["clientId", "client_id"].iter().all(|field| !application[field].is_string()) {
            return Err(Error::new(format!("{} has no `clientId`", file.display())));
        }
        written.push(("oauth.json", application));
    }

    let is_in_use = fs::read_dir(root.join(HOMES[0])).is_ok_and(|mut entries| entries.next().is_some());
    let dir = root.join(HOMES[usize::from(!is_in_use)]).join(&name);
    fs::create_dir_all(&dir).cannot(format_args!("create {}", dir.display()))?;
    // A running agent finds the connection by its spec.json, so that comes last.
    written.iter().rev().try_for_each(|(file, json)| {
        fs::write(dir.join(file), format!("{json:#}\n")).cannot(format_args!("write {file}"))
    })?;
    let next = variable
        .as_ref()
        .map_or(format!("log in with `roost connections connect {name}`"), |name| format!("put {name} in .env"));
    output::note(format_args!("Next, {next}, and list \"{name}\" under `connections` in an agent.json."));
    Ok(
        json!({"connection": name, "dir": dir, "files": written.iter().map(|(file, _)| file).collect::<Vec<_>>(), "variable": variable}),
    )
}
