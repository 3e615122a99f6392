//! A mixed load on one daemon, with a record of all that it has acknowledged.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Turn,
    Message,
    Row,
    Tool,
    /// With a refresh of the login, every other time.
    Approval,
    Reload,
}

/// Something that the daemon has said is done.
#[derive(Clone, Debug)]
pub struct Promise {
    pub work: Work,
    /// The text that is in it, and in nothing else.
    pub mark: String,
    /// Of its session or its request.
    id: String,
}

pub struct Load {
    pub world: World,
    pub upstream: Upstream,
    pub agent: Api,
    console_port: u16,
    keyed: Api,
    owner: Api,
    begun: AtomicU64,
    /// What the tool `send` answers once the latest edit is served.
    edit: AtomicU64,
    pub promises: Mutex<Vec<Promise>>,
    /// A session for turns, and one for messages.
    sessions: Mutex<[Value; 2]>,
}

fn post(api: &Api, path: &str, body: Value) -> Option<Value> {
    let answer = api.request(&format!("POST {path}")).json(&body).send().ok()?;
    let (status, body) = (answer.status(), answer.json::<Value>().ok()?);
    assert!(status.is_success() || body["error"] == "approval_required", "{path}: {status} {body}");
    Some(body)
}

impl Load {
    pub const ALL: [Work; 6] = [Work::Turn, Work::Message, Work::Row, Work::Tool, Work::Approval, Work::Reload];

    /// Its daemon is stopped, for the caller to start.
    pub fn new() -> Self {
        let (world, upstream, console_port) = (World::scripted(), Upstream::start(), free_port());
        world.as_owner("owner set");
        world.loans();
        world.put("connections/api/spec.json", json!({"baseUrl": upstream.url}));
        (upstream.state().tokens, upstream.state().has_grace) = (Some(Vec::new()), true);
        oauth::log_in(&world, &format!("integrations add mail --mcp {}/mcp", upstream.url));
        world.write("server", upstream.script());
        world.ok("integrations add local --stdio -- bash server");
        world.as_owner("tools allow --integration local");
        let (key, token) = (
            world.keyed_console().1,
            world.console().ok("POST /api/owner/session", json!({ "passphrase": PASSPHRASE })),
        );
        let console = || Api::at(&format!("http://127.0.0.1:{console_port}"));
        let agent = Api::at(text(&world.json(&format!("dev a -d --port {}", free_port()))["url"]));
        let (keyed, owner) = (console().with("x-api-key", &key), console().bearing(text(&token["token"])));
        let (begun, edit, promises, sessions) = Default::default();
        let load = Self { world, upstream, agent, console_port, keyed, owner, begun, edit, promises, sessions };
        load.world.ok("daemon stop");
        load.world.handler("send", json!({}), "");
        load.attempt(Work::Reload);
        load
    }

    /// `wrapper` is a program that runs the daemon, with its arguments.
    pub fn spawn(&self, wrapper: &str) -> Running {
        Running::start(
            &mut self.world.program("env", &format!("{wrapper} {ROOSTD} --console-port {}", self.console_port)),
        )
    }

    pub fn start(&self, wrapper: &str) -> Running {
        let daemon = self.spawn(wrapper);
        eventually(|| match self.agent.is_up() && self.world.daemon_pid().is_some() {
            true => Ok(()),
            false => Err(format!("the daemon is not ready: {}{}", daemon.stderr(), self.last_logged())),
        });
        daemon
    }

    pub fn last_logged(&self) -> String {
        let log = std::fs::read_to_string(self.world.path("home/logs/roostd.log")).unwrap_or_default();
        log.lines().rev().take(5).collect::<Vec<_>>().join("\n")
    }

    fn call(&self, integration: &str, mark: &str) -> Option<Value> {
        post(
            &self.keyed,
            &format!("/api/tools/{integration}/call"),
            json!({"tool_name": "echo", "args": {"text": mark}}),
        )
    }

    /// `None` if the daemon did not answer.
    pub fn attempt(&self, work: Work) -> Option<()> {
        let number = self.begun.fetch_add(1, SeqCst);
        let mark = format!("mark-{number}.");
        let promise = |id: &Value| {
            self.promises.lock().unwrap().push(Promise {
                work,
                mark: mark.clone(),
                id: id.as_str().unwrap_or_default().into(),
            })
        };
        match work {
            Work::Turn | Work::Message => {
                let (place, path) = if work == Work::Turn { (0, "/chat/sync") } else { (1, "/sessions/messages") };
                let session =
                    if number.is_multiple_of(7) { Value::Null } else { self.sessions.lock().unwrap()[place].clone() };
                let session =
                    post(&self.agent, path, json!({"message": mark, "session_id": session}))?["session_id"].take();
                promise(&session);
                self.sessions.lock().unwrap()[place] = session;
            }
            Work::Row => {
                let size = if number.is_multiple_of(5) { 9000 } else { 10 };
                promise(&post(
                    &self.agent,
                    "/api/stores/loans",
                    json!({"id": mark, "who": "x", "more": "x".repeat(size)}),
                )?)
            }
            Work::Tool => {
                promise(&post(&self.agent, "/api/tools/send/run", json!({"input": {"mark": mark}}))?["sessionId"])
            }
            Work::Approval => {
                let request = self.call("mail", &mark)?["approval_request_id"].take();
                promise(&post(&self.owner, &format!("/api/approvals/{}/approve", text(&request)), json!({}))?["id"]);
                self.upstream.state().tokens.iter_mut().filter(|_| number.is_multiple_of(2)).for_each(Vec::clear);
                self.call("mail", &mark)?;
                self.call("local", "anything")?;
            }
            Work::Reload => {
                let body = format!("await ctx.request('api', input.mark ?? 'none'); return {number};");
                self.world.write("unsaved", format!("export default async (input: any, ctx: any) => {{ {body} }};"));
                std::fs::rename(self.world.path("unsaved"), self.world.path("a/tools/send/handler.ts")).unwrap();
                self.edit.store(number, SeqCst);
                post(&self.agent, "/chat/sync", json!({"message": "in between"}))?;
            }
        }
        Some(())
    }

    /// Every kind of work at once, for as long as `meanwhile` runs and the daemon answers.
    pub fn during(&self, meanwhile: impl FnOnce()) {
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            for work in Self::ALL {
                let is_over = &is_over;
                scope.spawn(move || while !is_over.load(SeqCst) && self.attempt(work).is_some() {});
            }
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
            is_over.store(true, SeqCst);
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        });
    }

    pub fn begun(&self) -> u64 {
        self.begun.load(SeqCst)
    }

    /// Drops all that is kept for [`Self::faults`]. Of an hour, that would be tens of gigabytes.
    pub fn forget(&self) {
        self.promises.lock().unwrap().clear();
        self.world.model.forget();
        let mut upstream = self.upstream.state();
        (upstream.calls, upstream.received) = Default::default();
    }

    /// What is wrong after a restart: promises that are not kept, and anything that has run twice.
    pub fn faults(&self, promises: &[Promise], goes_on: bool) -> Vec<String> {
        let (mut faults, mut histories) = (Vec::new(), HashMap::new());
        for Promise { work, mark, id } in promises {
            let mut has = |text: &str| {
                let history = histories.entry(id).or_insert_with(|| {
                    self.agent.send(&format!("GET /sessions/history/{id}"), Value::Null).1.to_string()
                });
                history.matches(text).count()
            };
            let is_kept = match work {
                Work::Turn => has(&format!("{mark}\"")) >= 2,
                Work::Message | Work::Tool => has(mark) > 0,
                Work::Row => self.agent.send(&format!("GET /api/stores/loans/{mark}"), Value::Null).0 == 200,
                Work::Approval => {
                    let state = self.owner.send(&format!("GET /api/approvals/{id}"), Value::Null).1["state"].take();
                    // As an agent would, which has heard nothing back.
                    goes_on.then(|| self.call("mail", mark).unwrap());
                    state == "approved" || state == "consumed"
                }
                Work::Reload => true,
            };
            faults.extend((!is_kept).then(|| format!("lost: {work:?} {mark} of {id}")));
        }
        // Calls that were cut off have left requests, of which only so many may wait.
        for id in column(&self.world.json("approvals list"), "id").iter().filter(|_| goes_on) {
            self.owner.ok(&format!("POST /api/approvals/{}/deny", text(id)), json!({}));
        }
        let chats = promises.iter().filter(|promise| goes_on && matches!(promise.work, Work::Turn | Work::Message));
        for id in chats.map(|promise| &promise.id).collect::<BTreeSet<_>>() {
            let (_, answer) = self.agent.send("POST /chat/sync", json!({"message": "go on", "session_id": id}));
            // Messages that were waiting go to the model with this one, and it repeats only the start of them all.
            let is_answered = answer["response"].as_str().is_some_and(|said| said.starts_with("echo: "))
                && self.world.model.last().last_user_text().ends_with("go on");
            faults.extend((!is_answered || answer["reason"] != "model_stop").then(|| format!("stuck: {id}: {answer}")));
        }
        wait_until("the last edit is served", || {
            self.agent.result("send", json!({}))["result"] == self.edit.load(SeqCst)
        });
        let (state, mut seen) = (self.upstream.state(), BTreeSet::new());
        let calls = state.calls.iter().filter_map(|(_, arguments)| arguments["text"].as_str());
        let runs =
            calls.chain(state.received.iter().map(|request| request.line.as_str())).filter(|run| run.contains("mark-"));
        faults.extend(runs.filter(|run| !seen.insert(*run)).map(|run| format!("run twice: {run}")));
        faults
    }
}

/// A number from the environment, with which `make soak` makes a test run for longer.
pub fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |text| text.parse().unwrap())
}
