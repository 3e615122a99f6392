//! One outside service: an MCP server over HTTP and stdio, its OAuth server, embeddings, Slack, and a REST API that
//! answers as told.

mod embeddings;
mod mcp;
mod oauth;
mod slack;

use std::{
    collections::{BTreeMap, VecDeque},
    net::TcpListener,
    sync::Arc,
};

use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::{get, post},
    serve::ListenerExt,
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::broadcast;

pub use self::{
    embeddings::embedding,
    mcp::Revision,
    oauth::TokenReply,
    slack::{APP_TOKEN, BOT, BOT_TOKEN},
};
use crate::background::{Background, adopt};

type Shared = Arc<Mutex<Service>>;

/// What a test sets, and what it looks at afterwards.
#[derive(Default)]
pub struct Service {
    pub revision: Revision,
    pub tools: Vec<Value>,
    /// What tools answer, by name. Any other repeats its arguments.
    pub results: BTreeMap<String, Value>,
    /// The calls that ran, by name with their arguments.
    pub calls: Vec<(String, Value)>,
    /// How often its command was started, and how many are running.
    pub starts: usize,
    pub running: usize,
    pub sessions: Vec<String>,
    /// The bearer tokens that it takes. `None` asks for none.
    pub tokens: Option<Vec<String>>,
    pub token_seconds: Option<u64>,
    /// How the next refreshes go; after these, they rotate the refresh token.
    pub refresh_script: VecDeque<TokenReply>,
    /// A refresh token works again until a call has been made, as at servers that allow for a lost answer.
    pub has_grace: bool,
    pub refreshes: usize,
    pub registrations: usize,
    /// The REST API's answers by method and path: a status and a body. Any other gets 200 and `{}`.
    pub answers: BTreeMap<String, (u16, String)>,
    /// Answers that are not JSON, by method and path: a content type and a body.
    pub documents: BTreeMap<String, (&'static str, &'static [u8])>,
    pub received: Vec<Received>,
    /// How many texts were embedded.
    pub embedded: usize,
    pub limits_next_embedding: bool,
    /// For benchmarks: calls are not kept.
    pub is_instant: bool,
    pub slack: slack::Slack,
    url: String,
    logins: oauth::Logins,
    changes: Option<broadcast::Sender<()>>,
}

#[derive(Clone, Debug)]
pub struct Received {
    /// The method, and the path with its query.
    pub line: String,
    pub headers: HeaderMap,
    pub body: String,
}

pub struct Upstream {
    pub url: String,
    stdio_port: u16,
    service: Shared,
    _server: Background,
}

impl Upstream {
    pub fn start() -> Self {
        let [http, stdio, slack] = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
        let [port, stdio_port, slack_port] =
            [&http, &stdio, &slack].map(|listener| listener.local_addr().expect("an address").port());
        let url = format!("http://127.0.0.1:{port}");
        let changes = Some(broadcast::Sender::new(4));
        let service =
            Shared::new(Mutex::new(Service { tools: mcp::tools(), url: url.clone(), changes, ..Service::default() }));
        service.lock().slack.port = slack_port;
        let router = Router::new()
            .route("/mcp", post(mcp::over_http).delete(async || StatusCode::OK))
            .route("/.well-known/oauth-protected-resource/mcp", get(oauth::resource))
            .route("/.well-known/oauth-authorization-server", get(oauth::metadata))
            .route("/register", post(oauth::register))
            .route("/authorize", get(oauth::authorize))
            .route("/token", post(oauth::token))
            .route("/v1/embeddings", post(embeddings::serve))
            .route("/slack/{method}", post(slack::api))
            .fallback(rest)
            .layer(DefaultBodyLimit::disable())
            .with_state(service.clone());
        let shared = service.clone();
        let serve = async move {
            let [http, stdio, slack] = [http, stdio, slack].map(adopt);
            tokio::select! {
                _ = axum::serve(http.tap_io(|stream| _ = stream.set_nodelay(true)), router).into_future() => {}
                () = slack::sockets(slack, shared.clone()) => {}
                () = mcp::over_stdio(stdio, shared) => {}
            }
        };
        Self { url, stdio_port, service, _server: Background::run(serve) }
    }

    pub fn state(&self) -> MutexGuard<'_, Service> {
        self.service.lock()
    }

    /// A bash script that is this server on stdin and stdout.
    pub fn script(&self) -> String {
        format!("exec 3<>/dev/tcp/127.0.0.1/{}; cat <&0 >&3 & exec cat <&3", self.stdio_port)
    }

    /// Edits the tools, and tells the commands that are running.
    pub fn change_tools(&self, edit: impl FnOnce(&mut Vec<Value>)) {
        let mut service = self.state();
        edit(&mut service.tools);
        service.changes.iter().for_each(|changes| _ = changes.send(()));
    }

    pub fn call_count(&self) -> usize {
        self.state().calls.len()
    }
}

async fn rest(State(service): State<Shared>, method: Method, uri: Uri, headers: HeaderMap, body: String) -> Response {
    let mut service = service.lock();
    service.received.push(Received { line: format!("{method} {uri}"), headers, body });
    let line = format!("{method} {}", uri.path());
    if let Some(&(kind, body)) = service.documents.get(&line) {
        return ([("content-type", kind)], body).into_response();
    }
    match service.answers.get(&line).cloned().unwrap_or((200, "{}".into())) {
        (status @ (301 | 307), location) => {
            (StatusCode::from_u16(status).expect("a status"), [("location", location)]).into_response()
        }
        (status, body) => {
            (StatusCode::from_u16(status).expect("a status"), [("content-type", "application/json")], body)
                .into_response()
        }
    }
}
