//! Calls over HTTP to an upstream that answers at once: through roost, through `mcp-proxy`, and directly.

use std::{fs, path::Path, process::Command, time::Duration};

use reqwest::{Client, RequestBuilder, Response, header::HeaderMap};
use roost_mocks::{Revision, Upstream};
use serde_json::{Value, json};

use super::{as_owner, install};
use crate::{
    Result,
    measure::{calls_a_second, check, check_echo, interleaved, interleaved_times},
    roost::Roost,
    row::{Row, Target},
    subject::{Server, async_client, client, free_port},
};

const REVISION: &str = "2025-06-18";
const CLIENTS: usize = 32;
const ROUND: Duration = Duration::from_secs(1);
const ROUNDS: usize = 5;

pub fn measure(installed: &Path, roost: &Roost) -> Result<Vec<Row>> {
    let upstream = Upstream::start();
    // Without a session, mcp-proxy sends its calls one at a time.
    upstream.state().revision = Revision::WithSessions(REVISION);
    upstream.state().is_instant = true;
    let direct = format!("{}/mcp", upstream.url);
    install(roost, "up", &["--mcp", &direct])?;
    let key = as_owner(roost, "keys create bench")?;
    let console = roost.console()?;
    let (_proxy, proxy) = start_proxy(installed, roost.dir.path(), &direct)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let open = |url: &str, tool| runtime.block_on(Session::open(url, key.trim(), tool));
    let mcp = format!("{console}/mcp?integrations=up");
    let doors = [(&mcp, "echo"), (&proxy, "up/echo"), (&direct, "echo")];
    let crowd = |(url, tool): (&String, _)| (0..CLIENTS).map(|_| open(url, tool)).collect::<Result<Vec<_>>>();
    let [own, peer, floor] = doors.map(crowd);
    let mut crowds = [own?, peer?, floor?];
    let [own, peer, floor] = interleaved(ROUNDS, crowds.each_mut(), |crowd| {
        let call = async |session: &mut Session| session.call("hello").await;
        runtime.block_on(calls_a_second(ROUND, crowd.as_mut_slice(), call))
    })?;
    let row = Row::rate("`/mcp` calls a second, 32 clients", own).peer(peer, "mcp-proxy");
    let (mut rows, http) = (vec![row.floor(floor, "the upstream").target(Target::Ahead(2.0))], client()?);
    let [own, _, direct] = crowds.each_mut().map(|crowd| &mut crowd[0]);
    for (bytes, size, runs) in [(100, "100 B", 301), (1 << 20, "1 MB", 51), (10 << 20, "10 MB", 11)] {
        let message = "x".repeat(bytes);
        let by_rest = &mut || {
            let request = http.post(format!("{console}/api/tools/up/call")).header("x-api-key", key.trim());
            let answer = request.json(&json!({"tool_name": "echo", "args": {"message": message}})).send()?;
            check_echo(&answer.error_for_status()?.text()?, &message)
        };
        let [by_mcp, by_rest, floor] = interleaved_times(
            runs,
            [&mut || runtime.block_on(own.call(&message)), by_rest, &mut || runtime.block_on(direct.call(&message))],
        )?;
        rows.push(Row::new(format!("an `/mcp` call of {size}, ms"), by_mcp).floor(floor, "the upstream"));
        rows.push(Row::new(format!("a REST call of {size}, ms"), by_rest).floor(floor, "the upstream"));
    }
    Ok(rows)
}

fn start_proxy(installed: &Path, dir: &Path, upstream: &str) -> Result<(Server, String)> {
    let (port, config) = (free_port()?, dir.join("proxy.toml"));
    let text = format!(
        r#"proxy = {{ name = "bench", listen = {{ host = "127.0.0.1", port = {port} }} }}
        backends = [{{ name = "up", transport = "http", url = "{upstream}" }}]
        observability = {{ log_level = "warn" }}"#
    );
    fs::write(&config, text)?;
    let (mut command, url) = (Command::new(installed.join("bin/mcp-proxy")), format!("http://127.0.0.1:{port}/"));
    let http = client()?;
    Ok((Server::spawn(command.arg("-c").arg(config).env_clear(), || http.get(format!("{url}readyz")))?, url))
}

/// An MCP client that does the least it can, since it shares the processor with what it measures.
struct Session {
    client: Client,
    url: reqwest::Url,
    headers: HeaderMap,
    tool: &'static str,
    sent: u64,
}

impl Session {
    async fn open(url: &str, key: &str, tool: &'static str) -> Result<Self> {
        let mut headers = HeaderMap::new();
        headers.insert("accept", "application/json, text/event-stream".parse()?);
        headers.insert("x-api-key", key.parse()?);
        let mut session = Self { client: async_client()?, url: url.parse()?, headers, tool, sent: 0 };
        let about = json!({"name": "bench", "version": "1"});
        let params = json!({"protocolVersion": REVISION, "capabilities": {}, "clientInfo": about});
        if let Some(id) = session.request("initialize", params).await?.headers().get("mcp-session-id") {
            session.headers.insert("mcp-session-id", id.clone());
        }
        session.headers.insert("mcp-protocol-version", REVISION.parse()?);
        session.post(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).send().await?;
        Ok(session)
    }

    fn post(&self, message: &Value) -> RequestBuilder {
        self.client.post(self.url.clone()).headers(self.headers.clone()).json(message)
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<Response> {
        self.sent += 1;
        let message = json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params});
        Ok(self.post(&message).send().await?.error_for_status()?)
    }

    async fn call(&mut self, message: &str) -> Result {
        let params = json!({"name": self.tool, "arguments": {"message": message}});
        let answer = self.request("tools/call", params).await?.text().await?;
        check(&answer, &format!(r#""message":"{message:.5}"#)).and(check_echo(&answer, message))
    }
}
