//! Streamed completions from a mock: through the hub's model gateway, through the LiteLLM proxy, and directly.

use std::{fs, path::Path, process::Command, time::Duration};

use reqwest::{Client, Method};
use roost_mocks::MockModel;
use serde_json::json;

use super::{Hub, field};
use crate::{
    Result,
    measure::{calls_a_second, check, interleaved, milliseconds},
    row::{Row, Target},
    subject::{Server, async_client, free_port},
};

const CLIENTS: usize = 32;
const ROUND: Duration = Duration::from_secs(2);
const LITELLM_KEY: &str = "sk-0123456789abcdef0123456789abcdef0123456789abcdef";
const OFFLINE: [&str; 5] =
    ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"];

struct Door {
    client: Client,
    url: String,
    key: String,
}

impl Door {
    fn new(base: &str, key: &str) -> Result<Self> {
        Ok(Self { client: async_client()?, url: format!("{base}/chat/completions"), key: key.into() })
    }

    async fn call(&self) -> Result {
        let messages = json!([{"role": "user", "content": "ping"}]);
        let body =
            json!({"model": "m", "messages": messages, "stream": true, "stream_options": {"include_usage": true}});
        check(&self.client.post(&self.url).bearer_auth(&self.key).json(&body).send().await?.text().await?, "pong")
    }

    async fn calls_a_second(&self) -> Result<f64> {
        calls_a_second(ROUND, &mut [(); CLIENTS], async |_: &mut ()| self.call().await).await
    }
}

fn start_litellm(installed: &Path, hub: &Hub, model: &MockModel) -> Result<(Server, Door)> {
    let (port, dir) = (free_port()?, hub.home.dir.path());
    let route =
        json!({"model_name": "m", "litellm_params": {"model": "openai/m", "api_base": model.url(), "api_key": "x"}});
    fs::write(dir.join("litellm.yaml"), json!({ "model_list": [route] }).to_string())?;
    let workers = std::thread::available_parallelism()?;
    let mut command = Command::new(installed.join("litellm/bin/litellm"));
    command.args(format!("--config litellm.yaml --host 127.0.0.1 --port {port} --num_workers {workers}").split(' '));
    command
        .current_dir(dir)
        .env_clear()
        .env("HOME", dir)
        .envs(OFFLINE.map(|name| (format!("LITELLM_LOCAL_{name}"), "True")));
    let settings =
        [("MASTER_KEY", LITELLM_KEY), ("MODE", "PRODUCTION"), ("LOG", "ERROR"), ("TELEMETRY_DISABLED", "true")];
    command.envs(settings.map(|(name, value)| (format!("LITELLM_{name}"), value)));
    let url = format!("http://127.0.0.1:{port}");
    Ok((
        Server::spawn(&mut command, || hub.http.get(format!("{url}/health/liveliness")))?,
        Door::new(&format!("{url}/v1"), LITELLM_KEY)?,
    ))
}

pub fn measure(installed: &Path, hub: &Hub, model: &MockModel) -> Result<Vec<Row>> {
    let put = |path: &str, body| {
        let request = hub.request(Method::PUT, &format!("orgs/{}/{path}", hub.org));
        request.json(&body).send()?.error_for_status()
    };
    put("providers/openai", json!({"key": "x"}))?;
    put("models", json!({"allowed": ["m"], "org_tokens": 1_u64 << 50, "member_tokens": 1_u64 << 50}))?;
    let key = field(&hub.post(&format!("orgs/{}/gateway-keys", hub.org), json!({}))?, "/key")?;
    let (own, direct) = (Door::new(&format!("{}/gateway/openai/v1", hub.url()), &key)?, Door::new(&model.url(), "x")?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let [latency, floor] = interleaved(2001, [&own, &direct], |door| milliseconds(|| runtime.block_on(door.call())))?;
    let (_server, litellm) = start_litellm(installed, hub, model)?;
    let rates = |runs| interleaved(runs, [&own, &litellm], |door| runtime.block_on(door.calls_a_second()));
    // The first rounds are for its workers to load what they load on first use.
    let [own, peer] = rates(3).and(rates(5))?;
    Ok(vec![
        Row::new("a call through the model gateway, ms", latency).floor(floor, "the model").target(Target::Plus(0.2)),
        Row::rate("model calls a second, 32 clients", own).peer(peer, "LiteLLM").target(Target::Ahead(50.0)),
    ])
}
