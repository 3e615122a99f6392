//! A home that has been used hard.

use roost_mocks::{MockModel, Upstream};
use serde_json::json;

use crate::{
    Result,
    gateway::{as_owner, install, tool},
    measure::{check, output, together},
    roost::Roost,
    subject::{Subject, client},
};

const CLIENTS: usize = 20;

pub struct Size {
    mounts: usize,
    integrations: usize,
    tools_each: usize,
    sessions: usize,
    turns_of_longest: usize,
    calls: usize,
}

/// With one of everything, so that each read has something to check.
pub const EMPTY: Size =
    Size { mounts: 1, integrations: 1, tools_each: 10, sessions: 0, turns_of_longest: 1, calls: CLIENTS };
pub const HEAVY: Size =
    Size { mounts: 20, integrations: 50, tools_each: 100, sessions: 100_000, turns_of_longest: 5000, calls: 1_000_000 };

pub struct Home {
    pub key: String,
    /// The longest session's id.
    pub session: String,
    _upstream: Upstream,
}

/// Its daemon is running.
pub fn fill(roost: &Roost, model: &MockModel, size: &Size) -> Result<Home> {
    let (http, upstream) = (client()?, Upstream::start());
    for number in 1..size.mounts {
        output(&mut roost.command(&format!("init other-{number}")))?;
        output(&mut roost.command(&format!("dev other-{number} -d --port 0 --model m --base-url {}", model.url())))?;
    }
    as_owner(roost, "owner set")?;
    upstream.state().tools = (0..size.tools_each).map(tool).collect();
    upstream.state().is_instant = true;
    for number in 0..size.integrations {
        // So that the daemon comes to rest without a wait of ten minutes.
        install(roost, &format!("up-{number}"), &["--mcp", &format!("{}/mcp", upstream.url), "--idle-timeout", "1m"])?;
    }
    let (key, url) =
        (as_owner(roost, "keys create bench")?.trim().to_owned(), roost.console()? + "/api/tools/up-0/call");
    let call = json!({"tool_name": "list_record_0", "args": {"id": "seven"}});
    together(CLIENTS, || {
        let call = |_| check(&http.post(&url).header("x-api-key", &key).json(&call).send()?.text()?, "seven");
        (0..size.calls / CLIENTS).try_for_each(call)
    })?;
    together(CLIENTS, || (0..size.sessions / CLIENTS).try_for_each(|_| roost.turn(&http, &mut None)))?;
    roost.post(&http, "/api/stores/notes", &json!({"slug": "first", "text": "x"}))?;
    let mut session = None;
    (0..size.turns_of_longest).try_for_each(|_| roost.turn(&http, &mut session))?;
    Ok(Home { key, session: session.unwrap_or_default(), _upstream: upstream })
}
