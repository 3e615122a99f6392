//! Another roost, or an AgentPort server, through its REST API.

use std::time::Duration;

use reqwest::{Client, Method, StatusCode};
use roost_gateway::{
    Failure, Result,
    integrations::{ToolDef, ToolList},
    policy::Mode,
    rest::Answer,
};
use roost_model::network::Network;
use roost_proto::{Decision, Installed, Integration};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::Url;

use super::{Found, Searched};

/// Longer than a server holds a wait for a decision.
const DEADLINE: Duration = Duration::from_secs(600);
const MAX_REPLY_BYTES: usize = 128 << 20;
const LOGIN_POLL: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub struct Remote {
    base: Url,
    key: Option<String>,
    client: Client,
}

#[derive(Deserialize)]
struct Offered {
    id: String,
    name: String,
    r#type: String,
    auth: Vec<Auth>,
    description: Option<String>,
}

#[derive(Deserialize)]
struct Auth {
    method: String,
}

#[derive(Deserialize)]
struct Install {
    integration_id: String,
    r#type: String,
    auth_method: String,
    connected: bool,
    problem: Option<String>,
}

#[derive(Deserialize)]
struct Tool {
    integration_id: Option<String>,
    execution_mode: Option<Mode>,
    #[serde(flatten)]
    spec: rmcp::model::Tool,
}

impl From<Install> for Installed {
    fn from(Install { integration_id, r#type, auth_method, connected, .. }: Install) -> Self {
        Self { integration_id, r#type, auth_method, connected, ..Default::default() }
    }
}

impl Remote {
    pub fn new(base: Url, key: Option<String>, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        Ok(Self { client: Network::to(&base, variable).client().map_err(Failure::Invalid)?, base, key })
    }

    async fn send<T: DeserializeOwned>(&self, method: Method, path: &[&str], body: Option<Value>) -> Result<T> {
        let (mut url, base) = (self.base.clone(), roost_model::without_secrets(&self.base));
        if path.iter().any(|segment| matches!(*segment, "" | "." | "..")) {
            return Err(Failure::Invalid("an id cannot be empty, `.` or `..`".into()));
        }
        let _ = url.path_segments_mut().map(|mut segments| _ = segments.pop_if_empty().push("api").extend(path));
        let mut request = self.client.request(method, url).header("accept", "application/json").timeout(DEADLINE);
        request = self.key.iter().fold(request, |request, key| request.header("x-api-key", key));
        request = body.iter().fold(request, |request, body| request.json(body));
        let Answer { status, body: bytes, .. } =
            Answer::up_to(MAX_REPLY_BYTES, request).await.map_err(|why| unanswered(&base, &why.to_string()))?;
        if !status.is_success() {
            return Err(failure(status, &serde_json::from_slice(&bytes).unwrap_or_default()));
        }
        serde_json::from_slice(if bytes.is_empty() { b"null" } else { &bytes })
            .map_err(|why| Failure::Upstream(format!("{base} does not answer as a gateway: {why}")))
    }

    async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.send(Method::GET, path, None).await
    }

    pub async fn email(&self) -> Option<String> {
        let me = tokio::time::timeout(Duration::from_secs(5), self.get::<Value>(&["users", "me"])).await.ok()?.ok()?;
        me["email"].as_str().map(Into::into)
    }

    pub(super) async fn integrations(&self) -> Result<Vec<Integration>> {
        let (offered, mut installs): (Vec<Offered>, Vec<Install>) =
            tokio::try_join!(self.get(&["integrations"]), self.get(&["installed"]))?;
        let mut all = Vec::new();
        for Offered { id, name, r#type, auth, description } in offered {
            let install = installs.extract_if(.., |install| install.integration_id == id).next();
            all.push(Integration {
                id,
                name,
                r#type,
                auth_methods: auth.into_iter().map(|auth| auth.method).collect(),
                installed: install.is_some(),
                connected: install.as_ref().is_some_and(|install| install.connected),
                description: description.unwrap_or_default(),
                problem: install.and_then(|install| install.problem),
            });
        }
        all.extend(installs.into_iter().map(
            |Install { integration_id: id, r#type, auth_method, connected, problem }| Integration {
                name: id.clone(),
                id,
                r#type,
                auth_methods: vec![auth_method],
                installed: true,
                connected,
                description: String::new(),
                problem,
            },
        ));
        Ok(all)
    }

    pub(super) async fn installed(&self, id: &str) -> Result<Installed> {
        let found =
            self.get::<Vec<Install>>(&["installed"]).await?.into_iter().find(|install| install.integration_id == id);
        found.map(Into::into).ok_or_else(|| Failure::NotFound(format!("Integration '{id}' is not installed.")))
    }

    pub async fn add(&self, id: &str, method: Option<String>, token: Option<String>) -> Result<Installed> {
        let method = match method.or(token.as_ref().map(|_| "token".into())) {
            Some(method) => method,
            None => {
                let mut methods: Vec<_> = self
                    .get::<Offered>(&["integrations", id])
                    .await?
                    .auth
                    .into_iter()
                    .map(|auth| auth.method)
                    .collect();
                methods.dedup();
                if methods.len() > 1 {
                    return Err(Failure::Invalid(format!(
                        "Missing --auth. Integration '{id}' supports: {}.",
                        methods.join(", ")
                    )));
                }
                methods.pop().unwrap_or_else(|| "none".into())
            }
        };
        let mut body = json!({"integration_id": id, "auth_method": method});
        match token {
            Some(token) => body["token"] = token.into(),
            None if method == "token" => return Err(Failure::NeedsToken(id.into())),
            None => {}
        }
        let installed: Installed = self.send::<Install>(Method::POST, &["installed"], Some(body)).await?.into();
        if installed.connected { Ok(installed) } else { self.start_login(id).await }
    }

    pub async fn start_login(&self, id: &str) -> Result<Installed> {
        let started: Value = self.send(Method::POST, &["auth", id, "start"], None).await?;
        let url = roost_gateway::integrations::web_url(started["authorization_url"].as_str().unwrap_or_default())?;
        Ok(Installed { authorization_url: Some(url.into()), connected: false, ..self.installed(id).await? })
    }

    pub async fn await_login(&self, id: &str) -> Result<Installed> {
        loop {
            match self.installed(id).await? {
                installed if installed.connected => return Ok(installed),
                _ => tokio::time::sleep(LOGIN_POLL).await,
            }
        }
    }

    pub async fn remove(&self, id: &str) -> Result<()> {
        self.send::<Value>(Method::DELETE, &["installed", id], None).await.map(drop)
    }

    pub(super) async fn tools(&self, only: Option<&str>, words: &[String]) -> Result<Found> {
        let mut found = Found::default();
        let all: Vec<Tool> = self.get(&["tools"].into_iter().chain(only).collect::<Vec<_>>()).await?;
        for tools in all.chunk_by(|a, b| a.integration_id == b.integration_id) {
            let id = tools[0].integration_id.as_deref().or(only).unwrap_or_default();
            let list = ToolList::foreign(tools.iter().map(|tool| tool.spec.clone()));
            let modes = tools.iter().map(|tool| tool.execution_mode.unwrap_or(Mode::Ask)).collect();
            found.integrations.push(Searched::new(id, list.into(), modes, words));
        }
        // AgentPort leaves a failing integration out without a word, and says why only when asked for that one.
        for install in if only.is_none() { self.get::<Vec<Install>>(&["installed"]).await? } else { Vec::new() } {
            let id = &install.integration_id;
            if found.integrations.iter().all(|listed| *listed.id != **id) {
                found.problems.extend(
                    self.get::<Value>(&["tools", id])
                        .await
                        .err()
                        .map(|why| format!("{id}: {}", why.to_string().trim_start_matches(&format!("{id}: ")))),
                );
            } else {
                found.problems.extend(install.problem);
            }
        }
        Ok(found)
    }

    pub(super) async fn describe(&self, integration: &str, tool: &str) -> Result<Value> {
        let found =
            self.get::<Vec<Value>>(&["tools", integration]).await?.into_iter().find(|listed| listed["name"] == tool);
        found.ok_or_else(|| ToolDef::unknown(integration, tool))
    }

    pub(super) async fn call(
        &self,
        integration: &str,
        tool: &str,
        arguments: &Value,
        info: Option<&str>,
    ) -> Result<Value> {
        let mut body = json!({"tool_name": tool, "args": arguments});
        if let Some(info) = info {
            body["additional_info"] = info.into();
        }
        self.send(Method::POST, &["tools", integration, "call"], Some(body)).await
    }

    pub(super) async fn wait(&self, id: &str, patience: Option<Duration>) -> Result<Decision> {
        let body = patience.map(|patience| json!({"timeout_seconds": patience.as_secs().max(1)}));
        let answer: Value = self.send(Method::POST, &["tool-approvals", "requests", id, "await"], body).await?;
        let field = |name: &str| answer[name].as_str().map(String::from);
        Ok(Decision {
            approval_request_id: id.into(),
            integration_id: field("integration_id").unwrap_or_default(),
            tool_name: field("tool_name").unwrap_or_default(),
            status: field("status").unwrap_or_default(),
            message: field("message").unwrap_or_default(),
            expires_at: field("expires_at").unwrap_or_default(),
            decision_mode: field("decision_mode"),
        })
    }
}

/// A server that cannot be reached is reported in the words of AgentPort's CLI.
fn unanswered(base: &str, why: &str) -> Failure {
    Failure::Upstream(match why.strip_prefix("cannot connect to ").and_then(|rest| rest.split_once(": ")) {
        Some((_, cause)) => format!("Could not connect to server at {base} — is it running?\n{cause}"),
        None => format!("{base}: {why}"),
    })
}

fn failure(status: StatusCode, body: &Value) -> Failure {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let located = |problem: &Value| {
        let path: Vec<_> = problem["loc"].as_array().into_iter().flatten().skip(1).map(text).collect();
        format!("{}: {}", if path.is_empty() { "body".into() } else { path.join(".") }, text(&problem["msg"]))
    };
    let detail = match &body["detail"] {
        Value::Null => format!("HTTP {}: {}", status.as_u16(), status.canonical_reason().unwrap_or_default()),
        Value::Array(problems) => problems.iter().map(located).collect::<Vec<_>>().join("; "),
        other => text(other),
    };
    match (status.as_u16(), body["error"].as_str()) {
        (403, Some("approval_required")) => {
            Failure::NeedsApproval { id: text(&body["approval_request_id"]), url: text(&body["approval_url"]) }
        }
        (403, Some("denied")) => Failure::Denied(text(&body["message"])),
        (401, _) => {
            Failure::Upstream(format!("{detail}\nSave a key for this server with `roost auth login --api-key KEY`."))
        }
        (404, _) => Failure::NotFound(detail),
        _ => Failure::Upstream(detail),
    }
}
