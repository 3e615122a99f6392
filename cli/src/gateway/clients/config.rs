//! A client's settings file, edited so that all but the entries in question stays as it was written.

use std::{
    fs,
    path::{Path, PathBuf},
};

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstRootNode},
};
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item};

use super::Client;
use crate::{
    error::{Context, Error, Result},
    files,
};

pub struct Config {
    pub path: PathBuf,
    table: &'static str,
    original: String,
    text: String,
}

impl Config {
    /// A file that is not there is read as an empty one.
    pub fn open(client: Client, path: &Path) -> Result<Self> {
        let text = if path.exists() { files::read_text(path)? } else { String::new() };
        let config = Self { path: path.to_owned(), table: client.table(), original: text.clone(), text };
        config.servers().map(|_| config)
    }

    fn is_toml(&self) -> bool {
        self.table == Client::Codex.table()
    }

    fn unreadable(&self, why: impl std::fmt::Display) -> Error {
        Error::new(format!("cannot read {}: {why}", self.path.display()))
    }

    fn toml(&self) -> Result<DocumentMut> {
        // The error's own text quotes the line, which may hold a secret.
        self.text.parse().map_err(|error: toml_edit::TomlError| {
            let line = self.text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
            self.unreadable(format_args!("{} on line {line}", error.message()))
        })
    }

    fn root(&self) -> Result<Value> {
        Ok(match self.is_toml() {
            true => toml_edit::de::from_document(self.toml()?).map_err(|error| self.unreadable(error.message()))?,
            false => jsonc_parser::parse_to_serde_value(&self.text, &ParseOptions::default())
                .map_err(|error| self.unreadable(error))?,
        })
    }

    /// Those that Claude Code keeps for single projects, each with its directory.
    pub fn project_servers(&self) -> Result<Vec<String>> {
        let root = self.root()?;
        let projects = root["projects"].as_object().into_iter().flatten();
        let of = |(dir, project): (&String, &Value)| {
            project[self.table]
                .as_object()
                .into_iter()
                .flat_map(Map::keys)
                .map(|name| format!("{name} ({dir})"))
                .collect::<Vec<_>>()
        };
        Ok(projects.flat_map(of).collect())
    }

    pub fn servers(&self) -> Result<Map<String, Value>> {
        let root = self.root()?;
        match (&root, &root[self.table]) {
            (Value::Null | Value::Object(_), Value::Null) => Ok(Map::new()),
            (_, Value::Object(servers)) => Ok(servers.clone()),
            _ => Err(self.unreadable(format_args!("`{}` is not a table of servers", self.table))),
        }
    }

    /// Adds or replaces a server's entry or, with `None`, removes it.
    pub fn set(&mut self, name: &str, entry: Option<&Value>) -> Result {
        if entry == self.servers()?.get(name) {
            return Ok(());
        }
        self.text = if self.is_toml() { self.set_in_toml(name, entry)? } else { self.set_in_json(name, entry)? };
        Ok(())
    }

    fn set_in_json(&self, name: &str, entry: Option<&Value>) -> Result<String> {
        let root = CstRootNode::parse(&self.text, &ParseOptions::default()).map_err(|error| self.unreadable(error))?;
        let servers = root.object_value_or_set().object_value_or_set(self.table);
        match (servers.get(name), entry) {
            (Some(old), Some(entry)) => old.set_value(node_of(entry)),
            (None, Some(entry)) => _ = servers.append(name, node_of(entry)),
            (old, None) => old.into_iter().for_each(|old| old.remove()),
        }
        Ok(root.to_string())
    }

    fn set_in_toml(&self, name: &str, entry: Option<&Value>) -> Result<String> {
        let mut document = self.toml()?;
        let servers = document.entry(self.table).or_insert_with(|| {
            let mut table = toml_edit::Table::new();
            table.set_implicit(true);
            table.into()
        });
        let servers = servers.as_table_like_mut().ok_or_else(|| self.unreadable("its servers are not a table"))?;
        match entry.map(toml_edit::ser::to_document).transpose().cannot("write TOML")? {
            Some(entry) => servers.insert(name, Item::Table(entry.as_table().clone())),
            None => servers.remove(name),
        };
        let text = document.to_string();
        Ok(if self.text.contains("\r\n") { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text })
    }

    /// Writes the file if it has changed, and returns the backup of what it held.
    pub fn save(&self) -> Result<Option<PathBuf>> {
        if self.text == self.original {
            return Ok(None);
        }
        let mut names = (1..).map(|number| self.path.with_added_extension(format!("roost-backup-{number}")));
        let backup = names.find(|name| name.symlink_metadata().is_err()).filter(|_| self.path.exists());
        if let Some(backup) = &backup {
            fs::copy(&self.path, backup).cannot(format_args!("write {}", backup.display()))?;
        }
        files::replace(&self.path, &self.text).map(|()| backup)
    }
}

fn node_of(value: &Value) -> CstInputValue {
    match value {
        Value::Array(items) => CstInputValue::Array(items.iter().map(node_of).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(name, field)| (name.clone(), node_of(field))).collect())
        }
        other => CstInputValue::String(other.as_str().unwrap_or_default().to_owned()),
    }
}
