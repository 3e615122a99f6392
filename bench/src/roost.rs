//! roost with its defaults, and the starter agent mounted.

use std::{env, fs, path::PathBuf, process::Command};

use reqwest::blocking::{Client, RequestBuilder};
use roost_mocks::MockModel;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Result,
    measure::{check, output},
    subject::{Subject, free_port},
};

pub struct Roost {
    pub dir: TempDir,
    pub url: String,
    programs: PathBuf,
}

impl Roost {
    pub fn new(model: &MockModel) -> Result<Self> {
        let (programs, port) = (env::current_exe()?.with_file_name(""), free_port()?);
        // Beside the build, since /tmp may be in memory, where a flush costs nothing.
        let roost = Self { dir: tempfile::tempdir_in(&programs)?, url: format!("http://127.0.0.1:{port}"), programs };
        for command in
            ["init agent", &format!("dev agent -d --port {port} --model m --base-url {}", model.url()), "daemon stop"]
        {
            output(&mut roost.command(command))?;
        }
        Ok(roost)
    }

    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name));
        command.env_clear().current_dir(&self.dir);
        command.env("HOME", self.dir.path().join("user")).env("ROOST_HOME", self.dir.path().join("home"));
        command
    }

    /// `path` is below the directory that its commands run in.
    pub fn write(&self, path: &str, content: impl ToString) -> Result {
        let path = self.dir.path().join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        Ok(fs::write(path, content.to_string())?)
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = self.program("roost");
        command.args(words.split(' '));
        command
    }

    pub fn json(&self, words: &str) -> Result<Value> {
        Ok(serde_json::from_str(&output(self.command(words).arg("--json"))?)?)
    }

    pub fn console(&self) -> Result<String> {
        Ok(self.json("daemon status")?["url"].as_str().ok_or("the daemon has no URL")?.into())
    }

    pub fn get(&self, client: &Client, path: &str) -> Result<String> {
        Ok(client.get(format!("{}{path}", self.url)).send()?.error_for_status()?.text()?)
    }

    pub fn post(&self, client: &Client, path: &str, body: &Value) -> Result<Value> {
        Ok(client.post(format!("{}{path}", self.url)).json(body).send()?.error_for_status()?.json()?)
    }
}

impl Subject for Roost {
    fn server(&self) -> Command {
        self.program("roostd")
    }

    fn health(&self, client: &Client) -> RequestBuilder {
        client.get(format!("{}/health", self.url))
    }

    fn turn(&self, client: &Client, session: &mut Option<String>) -> Result {
        let reply = self.post(client, "/chat/sync", &json!({"message": "ping", "session_id": session}))?;
        *session = reply["session_id"].as_str().map(Into::into);
        check(reply["response"].as_str().unwrap_or_default(), "pong")
    }

    fn verify(&self, client: &Client, session: &str) -> Result {
        check(&self.get(client, &format!("/sessions/history/{session}"))?, "pong")
    }

    fn one_shot(&self) -> Command {
        self.command("chat ping")
    }
}
