//! The hub: its tunnel beside bore's, a connector's message, its model gateway beside LiteLLM, deployments,
//! and a crowd of idle runners.

mod crowd;
mod deploying;
mod models;
mod origin;
mod tunnel;

use std::{
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use reqwest::{
    Method,
    blocking::{Client, RequestBuilder},
};
use ring::hmac;
use roost_mocks::MockModel;
use serde_json::{Value, json};

use crate::{
    Result,
    measure::{check, median_time, output},
    roost::Roost,
    row::Row,
    subject::{Server, client, free_port},
};

struct Hub {
    port: u16,
    org: String,
    admin: String,
    http: Client,
    daemon: Server,
    home: Roost,
}

fn field(value: &Value, pointer: &str) -> Result<String> {
    Ok(value.pointer(pointer).and_then(Value::as_str).ok_or_else(|| format!("{value} has no {pointer}"))?.into())
}

impl Hub {
    fn start(model: &MockModel) -> Result<Self> {
        let (home, http, port) = (Roost::new(model)?, client()?, free_port()?);
        let daemon = Server::start(&home, &http)?;
        let run = |words: &str| {
            Result::<Value>::Ok(serde_json::from_str(&output(
                home.command(words).arg("--json").env("ROOST_OPENAI_URL", model.url()),
            )?)?)
        };
        run(&format!("hub start --listen {port} --allow-private 127.0.0.1"))?;
        let org = field(&run("hub users add bench@example.test")?, "/orgs/0/id")?;
        let admin = field(&run("hub tokens create --user bench@example.test --kind admin")?, "/token")?;
        Ok(Self { port, org, admin, http, daemon, home })
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// To its API, as the admin.
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/v1/{path}", self.url())).bearer_auth(&self.admin)
    }

    fn get(&self, path: &str) -> Result<Value> {
        Ok(self.request(Method::GET, path).send()?.error_for_status()?.json()?)
    }

    fn post(&self, path: &str, body: Value) -> Result<Value> {
        Ok(self.request(Method::POST, path).json(&body).send()?.error_for_status()?.json()?)
    }

    /// Its id and its key.
    fn runner(&self, name: &str) -> Result<(String, String)> {
        let id = field(&self.post(&format!("orgs/{}/runners", self.org), json!({ "name": name }))?, "/id")?;
        Ok((id.clone(), field(&self.post(&format!("runners/{id}/key"), json!({}))?, "/key")?))
    }
}

pub fn compare(installed: &Path, model: &MockModel) -> Result<Vec<Row>> {
    let hub = Hub::start(model)?;
    let mut rows = tunnel::measure(installed, &hub, model)?;
    rows.push(Row::under("a message to its stored reply, ms", message(&hub, model)?, 10.0));
    rows.extend(models::measure(installed, &hub, model)?);
    rows.extend(deploying::measure(&hub)?);
    drop(hub);
    let hub = Hub::start(model)?;
    rows.push(Row::under("the hub with 2,000 idle runners, MB", crowd::megabytes(&hub, 2000)?, 200.0));
    Ok(rows)
}

fn message(hub: &Hub, model: &MockModel) -> Result<f64> {
    let (runner, (id, key)) = (Roost::new(model)?, hub.runner("agent")?);
    let _daemon = Server::start(&runner, &hub.http)?;
    let share = format!("dev agent -d --share --endpoint {} --model m --base-url {}", hub.url(), model.url());
    output(runner.command(&share).env("ROOST_RUNNER_KEY", key))?;
    let hook =
        hub.post(&format!("runners/{id}/connectors"), json!({"name": "hook", "kind": "webhook", "allow": ["me"]}))?;
    let (secret, mut number) = (hmac::Key::new(hmac::HMAC_SHA256, field(&hook, "/signing_secret")?.as_bytes()), 0);
    median_time(101, || {
        number += 1;
        let body = json!({"id": number.to_string(), "conversation": number.to_string(), "user": "me", "text": "ping"});
        let time = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
        let signature = hex::encode(hmac::sign(&secret, format!("v0:{time}:{body}").as_bytes()));
        let request = hub.http.post(field(&hook, "/url")?).header("accept", "text/event-stream").json(&body);
        let request = request.header("x-roost-timestamp", time).header("x-roost-signature", format!("v0={signature}"));
        check(&request.send()?.text()?, r#""text":"pong","asks":null,"done":true"#)
    })
}
