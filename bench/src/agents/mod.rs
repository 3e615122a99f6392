//! What an agent directory brings: scripts, stores and a corpus.

mod corpus;
mod rows;
mod scripts;

use reqwest::blocking::Client;
use roost_mocks::MockModel;
use serde_json::{Value, json};

use crate::{
    Result,
    measure::output,
    roost::Roost,
    row::Row,
    subject::{Server, Subject, client, free_port},
};

pub fn compare(model: &MockModel) -> Result<Vec<Row>> {
    let (http, roost) = (client()?, &Roost::new(model)?);
    let server = Server::start(roost, &http)?;
    roost.turn(&http, &mut None)?;
    let idle_engines = server.threads_named("script")?;
    let of_scripts = scripts::measure(roost)?;
    if idle_engines > 0 || server.threads_named("script")? == 0 {
        return Err("an engine should start for an agent with scripts, and for no other".into());
    }
    Ok([of_scripts, rows::measure(roost)?, corpus::measure(roost)?].into_iter().flatten().collect())
}

/// An agent directory, and its mount.
pub struct Agent<'a> {
    roost: &'a Roost,
    name: &'static str,
    port: u16,
    http: Client,
}

impl<'a> Agent<'a> {
    pub fn new(roost: &'a Roost, name: &'static str) -> Result<Self> {
        let agent = Self { roost, name, port: free_port()?, http: client()? };
        agent.write("amodal.json", json!({"name": name, "version": "1"}))?;
        Ok(agent)
    }

    pub fn write(&self, path: &str, content: impl ToString) -> Result {
        self.roost.write(&format!("{}/{path}", self.name), content)
    }

    /// A tool that can be invoked, and may call the one that it `uses`.
    pub fn tool(&self, name: &str, uses: &str, body: &str) -> Result {
        let about = json!({
            "description": name, "execution": "durable", "triggers": [{"kind": "invoke"}], "uses": {"tools": [uses]},
        });
        self.write(&format!("tools/{name}/tool.json"), about)?;
        self.write(&format!("tools/{name}/handler.ts"), format!("export default async (input, ctx) => {{ {body} }};"))
    }

    pub fn mount(&self) -> Result<String> {
        output(&mut self.roost.command(&format!("dev {} -d --port {}", self.name, self.port)))
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    fn get(&self, path: &str) -> Result<String> {
        Ok(self.http.get(self.url(path)).send()?.error_for_status()?.text()?)
    }

    pub fn invoke(&self, tool: &str, input: Value) -> Result<Value> {
        let request = self.http.post(self.url(&format!("/api/tools/{tool}/run"))).json(&json!({"input": input}));
        let mut ran: Value = request.send()?.error_for_status()?.json()?;
        if ran["outcome"]["kind"] == "complete" { Ok(ran["result"].take()) } else { Err(ran.to_string().into()) }
    }
}
