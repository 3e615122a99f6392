//! The editors and agents that speak MCP: where each keeps its servers, and how it spells one.

mod config;
mod entry;

use std::path::PathBuf;

use roost_proto::Home;
use serde_json::{Value, json};

pub use self::{config::Config, entry::Entry};
use crate::{
    caller,
    error::{Error, Result},
};

/// The name under which roost is registered.
pub const OWN_NAME: &str = "roost";

#[derive(Clone, Copy, PartialEq, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Vscode,
    Codex,
    Opencode,
}

impl Client {
    /// The file of the user's own settings.
    pub fn path(self) -> Result<PathBuf> {
        let home = Home::of_user().ok_or_else(|| Error::new("HOME is not set"))?;
        let xdg = Home::xdg("XDG_CONFIG_HOME", ".config")?;
        let applications =
            if cfg!(target_os = "macos") { home.join("Library/Application Support") } else { xdg.clone() };
        let moved = |variable| caller::variable(variable).map(PathBuf::from);
        Ok(match self {
            Self::ClaudeCode => moved("CLAUDE_CONFIG_DIR").unwrap_or(home).join(".claude.json"),
            Self::ClaudeDesktop => applications.join("Claude/claude_desktop_config.json"),
            Self::Cursor => home.join(".cursor/mcp.json"),
            Self::Vscode => applications.join("Code/User/mcp.json"),
            Self::Codex => moved("CODEX_HOME").unwrap_or(home.join(".codex")).join("config.toml"),
            Self::Opencode => Some(xdg.join("opencode/opencode.jsonc"))
                .filter(|path| path.exists())
                .unwrap_or(xdg.join("opencode/opencode.json")),
        })
    }

    /// The key that its servers are under.
    fn table(self) -> &'static str {
        match self {
            Self::ClaudeCode | Self::ClaudeDesktop | Self::Cursor => "mcpServers",
            Self::Vscode => "servers",
            Self::Codex => "mcp_servers",
            Self::Opencode => "mcp",
        }
    }

    /// The entry of a server that runs as a command.
    pub fn entry(self, words: &[String], variables: Value) -> Value {
        match self {
            Self::Opencode => json!({"type": "local", "command": words, "environment": variables}),
            Self::ClaudeCode | Self::Vscode => {
                json!({"type": "stdio", "command": words[0], "args": words[1..], "env": variables})
            }
            Self::ClaudeDesktop | Self::Cursor | Self::Codex => {
                json!({"command": words[0], "args": words[1..], "env": variables})
            }
        }
    }
}
