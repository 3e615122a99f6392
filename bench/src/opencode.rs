//! OpenCode, with everything turned off that it can do without.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use reqwest::{
    Method,
    blocking::{Client, RequestBuilder},
};
use roost_mocks::MockModel;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Result,
    measure::check,
    subject::{Subject, free_port},
};

const TURNED_OFF: [&str; 7] =
    ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE", "EXTERNAL_SKILLS", "FREE_MODELS"];

#[derive(Clone, Copy)]
pub enum Version {
    One,
    Two,
}

pub struct OpenCode {
    version: Version,
    program: PathBuf,
    dir: TempDir,
    port: u16,
}

impl OpenCode {
    pub fn new(installed: &Path, version: Version, model: &MockModel) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let provider = json!({
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": model.url(), "apiKey": "x"},
            "models": {"m": {"limit": {"context": 200_000, "output": 4096}}},
        });
        let config = json!({
            "autoupdate": false, "share": "disabled", "snapshot": false, "lsp": false, "formatter": false,
            "enabled_providers": ["mock"], "model": "mock/m", "small_model": "mock/m", "provider": {"mock": provider},
        });
        fs::write(dir.path().join("opencode.json"), config.to_string())?;
        fs::create_dir(dir.path().join("work"))?;
        Ok(Self {
            version,
            program: installed.join(["opencode-v1", "opencode-v2"][version as usize]),
            dir,
            port: free_port()?,
        })
    }

    fn command(&self, words: &str) -> Command {
        let (mut command, dir) = (Command::new(&self.program), self.dir.path());
        command.args(words.split(' ')).current_dir(dir.join("work")).env_clear();
        command.envs([("HOME", dir), ("TMPDIR", dir), ("OPENCODE_CONFIG", &dir.join("opencode.json"))]);
        command.envs([
            ("PATH", "/usr/bin:/bin"),
            ("OPENCODE_PURE", "1"),
            ("npm_config_offline", "true"),
            ("OPENCODE_SERVER_PASSWORD", "pw"),
        ]);
        command.envs(TURNED_OFF.map(|feature| (format!("OPENCODE_DISABLE_{feature}"), "1")));
        command
    }

    /// Points `roost run` at this server.
    pub fn attach<'a>(&self, run: &'a mut Command) -> &'a mut Command {
        run.args(["--port", &self.port.to_string(), "--opencode-version", ["v1", "v2"][self.version as usize]]);
        run.current_dir(self.dir.path().join("work")).env("HOME", self.dir.path()).env("OPENCODE_SERVER_PASSWORD", "pw")
    }

    pub fn events(&self, client: &Client) -> Result<reqwest::blocking::Response> {
        Ok(self
            .request(client, Method::GET, ["/event", "/api/event"][self.version as usize])
            .send()?
            .error_for_status()?)
    }

    fn request(&self, client: &Client, method: Method, path: &str) -> RequestBuilder {
        client.request(method, format!("http://127.0.0.1:{}{path}", self.port)).basic_auth("opencode", Some("pw"))
    }

    fn post(&self, client: &Client, path: &str, body: Value) -> Result<String> {
        Ok(self.request(client, Method::POST, path).json(&body).send()?.error_for_status()?.text()?)
    }

    /// It has a title, so that no request goes to making one.
    fn create(&self, client: &Client) -> Result<String> {
        let (path, place) = [("/session", "/id"), ("/api/session", "/data/id")][self.version as usize];
        let created: Value = serde_json::from_str(&self.post(client, path, json!({"title": "bench"}))?)?;
        Ok(created.pointer(place).and_then(Value::as_str).ok_or("no session id")?.into())
    }
}

impl Subject for OpenCode {
    fn server(&self) -> Command {
        self.command(&format!("serve --hostname 127.0.0.1 --port {}", self.port))
    }

    fn health(&self, client: &Client) -> RequestBuilder {
        self.request(client, Method::GET, ["/global/health", "/api/info"][self.version as usize])
    }

    fn turn(&self, client: &Client, session: &mut Option<String>) -> Result {
        let id = match session {
            Some(id) => id,
            None => session.insert(self.create(client)?),
        };
        match self.version {
            Version::One => check(
                &self.post(
                    client,
                    &format!("/session/{id}/message"),
                    json!({"parts": [{"type": "text", "text": "ping"}]}),
                )?,
                "pong",
            ),
            Version::Two => {
                self.post(client, &format!("/api/session/{id}/prompt"), json!({"text": "ping"}))?;
                self.post(client, &format!("/api/experimental/session/{id}/wait"), json!({})).map(drop)
            }
        }
    }

    fn verify(&self, client: &Client, session: &str) -> Result {
        let path = format!("{}/session/{session}/message?limit=2", ["", "/api"][self.version as usize]);
        check(&self.request(client, Method::GET, &path).send()?.text()?, "pong")
    }

    fn one_shot(&self) -> Command {
        let flag = ["--attach", "--server"][self.version as usize];
        self.command(&format!("run {flag} http://127.0.0.1:{} --title bench ping", self.port))
    }

    /// v1 exits without printing an answer that came at once, so only its call to the model shows its turn.
    fn one_shot_answer(&self) -> &'static str {
        ["", "pong"][self.version as usize]
    }
}
