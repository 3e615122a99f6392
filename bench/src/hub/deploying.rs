//! How long a promotion or a rollback takes to be served.

use reqwest::Method;
use roost_mocks::{GIT_TOKEN, Repository};
use serde_json::{Value, json};

use super::{Hub, field};
use crate::{
    Result,
    measure::{check, median, milliseconds, output, quantile},
    row::Row,
};

const TOOLS: usize = 20;
const RUNS: usize = 21;

pub fn measure(hub: &Hub) -> Result<[Row; 2]> {
    output(&mut hub.home.command("init deployed"))?;
    let dir = hub.home.dir.path().join("deployed");
    let (git, agent) = (Repository::serve(&dir), hub.post(&format!("orgs/{}/agents", hub.org), json!({"name": "a"}))?);
    let api = format!("orgs/{}/agents/{}", hub.org, field(&agent, "/id")?);
    let source = json!({"repository": git.url, "git_token": GIT_TOKEN});
    hub.request(Method::PATCH, &format!("{api}/deploy-settings")).json(&source).send()?.error_for_status()?;
    let deploy = |environment: &str| {
        for number in 0..TOOLS {
            let tool = format!("deployed/tools/which{number}");
            let declared =
                json!({"description": "Says which.", "execution": "durable", "triggers": [{"kind": "invoke"}]});
            hub.home.write(&format!("{tool}/tool.json"), declared)?;
            let handler = format!("export default async () => 'built for {environment}';");
            hub.home.write(&format!("{tool}/handler.ts"), handler)?;
        }
        git.commit(environment);
        let id = field(&hub.post(&format!("{api}/deployments"), json!({ "environment": environment }))?, "/id")?;
        hub.get(&format!("orgs/{}/deployments/{id}/await", hub.org))
    };
    let (first, _) = (deploy("production")?, deploy("preview")?);
    let host = field(&first, "/url")?.replace("http://", "");
    let change = |action: &str, body: &Value, wanted: &str| {
        milliseconds(|| {
            hub.post(&format!("{api}/{action}"), body.clone())?;
            let call = hub.http.post(format!("{}/api/tools/which0/run", hub.url())).header("host", &host);
            check(&call.bearer_auth(&hub.admin).send()?.text()?, wanted)
        })
    };
    let (back, mut rollbacks) = (json!({"deployment": first["id"]}), Vec::new());
    let promote = median(RUNS, || {
        let took = change("promote", &json!({}), "built for preview");
        rollbacks.push(change("rollback", &back, "built for production")?);
        took
    })?;
    let rollback = quantile(rollbacks, 0.5);
    Ok([
        Row::under("a promotion to its first answer, ms", promote, 100.0),
        Row::under("a rollback to its first answer, ms", rollback, 100.0),
    ])
}
