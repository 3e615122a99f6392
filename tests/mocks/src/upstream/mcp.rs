//! The MCP server, in a revision with sessions or in the one without.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use super::{Service, Shared};
use crate::{list, text};

const STATELESS: &str = "2026-07-28";
const PAGE: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Revision {
    #[default]
    Latest,
    WithSessions(&'static str),
}

pub(super) fn tools() -> Vec<Value> {
    let plain = |name: &str, description: &str| json!({"name": name, "description": description, "inputSchema": {"type": "object"}});
    let mut echo = plain("echo", "Repeats its arguments.");
    echo["annotations"] = json!({"readOnlyHint": true});
    let mut send = plain("send_mail", "Sends a letter.");
    send["inputSchema"] = json!({"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]});
    vec![
        echo,
        send,
        plain("fail", "Reports an error."),
        plain("hang", "Never answers."),
        plain("die", "Exits."),
        plain("junk", "Writes junk."),
    ]
}

enum Answer {
    Message(Value),
    Nothing,
    Junk,
    Exit,
}

impl Service {
    fn answer(&mut self, request: &Value) -> Answer {
        let (params, is_stateless) = (&request["params"], self.revision == Revision::Latest);
        let error = |code: i32, message: &str| {
            Answer::Message(json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": message}}))
        };
        let about = json!({"name": "mock", "version": "1"});
        let mut result = match (text(&request["method"]), self.revision) {
            _ if request["id"].is_null() => return Answer::Nothing,
            (_, Revision::Latest) if params["_meta"]["io.modelcontextprotocol/protocolVersion"] != STATELESS => {
                return error(-32602, "no protocol version in _meta");
            }
            ("server/discover", Revision::Latest) => {
                json!({"supportedVersions": [STATELESS], "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private"})
            }
            ("initialize", Revision::WithSessions(version)) => {
                json!({"protocolVersion": version, "capabilities": {"tools": {"listChanged": true}}, "serverInfo": about})
            }
            ("ping", _) => json!({}),
            ("tools/list", _) => {
                let (start, page) = (text(&params["cursor"]).parse().unwrap_or(0), PAGE.max(self.tools.len() / 4));
                let mut listed = json!({"tools": self.tools.iter().skip(start).take(page).collect::<Vec<_>>()});
                if start + page < self.tools.len() {
                    listed["nextCursor"] = (start + page).to_string().into();
                }
                listed
            }
            ("tools/call", _) => {
                let (name, arguments) = (text(&params["name"]), &params["arguments"]);
                if !self.is_instant {
                    self.calls.push((name.into(), arguments.clone()));
                }
                match name {
                    "hang" => return Answer::Nothing,
                    "junk" => return Answer::Junk,
                    "die" => return Answer::Exit,
                    "fail" => json!({"content": [{"type": "text", "text": "It is out of paper."}], "isError": true}),
                    _ if self.results.contains_key(name) => self.results[name].clone(),
                    // It answers with whatever a test puts there.
                    _ if !list(&arguments["content"]).is_empty() => arguments.clone(),
                    _ => {
                        json!({"content": [{"type": "text", "text": arguments.to_string()}], "structuredContent": arguments})
                    }
                }
            }
            _ => return error(-32601, "Method not found"),
        };
        if is_stateless {
            result["resultType"] = "complete".into();
        }
        Answer::Message(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
    }

    /// The refusal of a request whose token, session or headers are wrong.
    fn gate(&self, headers: &HeaderMap, request: &Value) -> Option<Response> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        if self
            .tokens
            .as_ref()
            .is_some_and(|tokens| !tokens.iter().any(|token| header("authorization") == format!("Bearer {token}")))
        {
            let challenge =
                format!("Bearer resource_metadata=\"{}/.well-known/oauth-protected-resource/mcp\"", self.url);
            return Some((StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response());
        }
        let bad = |code: i32, message: &str| {
            (
                StatusCode::BAD_REQUEST,
                Json(json!({"jsonrpc": "2.0", "id": null, "error": {"code": code, "message": message}})),
            )
                .into_response()
        };
        match (self.revision, header("mcp-session-id")) {
            (Revision::Latest, _) => {
                (request["method"] != header("mcp-method")).then(|| bad(-32020, "Mcp-Method is wrong"))
            }
            _ if request["method"] == "initialize" => None,
            (_, "") => Some(bad(-32000, "No valid session ID provided")),
            (_, id) => (!self.sessions.iter().any(|known| known == id)).then(|| StatusCode::NOT_FOUND.into_response()),
        }
    }
}

pub(super) async fn over_http(
    State(service): State<Shared>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let (answer, session) = {
        let mut service = service.lock();
        if let Some(refusal) = service.gate(&headers, &request) {
            return refusal;
        }
        let session = (request["method"] == "initialize").then(|| format!("session-{}", service.starts));
        service.starts += usize::from(session.is_some());
        service.sessions.extend(session.clone());
        (service.answer(&request), session)
    };
    match answer {
        Answer::Message(message) => (session.map(|id| [("mcp-session-id", id)]), Json(message)).into_response(),
        Answer::Nothing if request["id"].is_null() => StatusCode::ACCEPTED.into_response(),
        Answer::Nothing => std::future::pending().await,
        Answer::Junk => ([("content-type", "application/json")], "<html>junk").into_response(),
        Answer::Exit => ([("content-type", "text/event-stream")], "").into_response(),
    }
}

pub(super) async fn over_stdio(listener: TcpListener, service: Shared) {
    while let Ok((stream, _)) = listener.accept().await {
        let service = service.clone();
        tokio::spawn(async move {
            service.lock().starts += 1;
            service.lock().running += 1;
            let _ = converse(stream, &service).await;
            service.lock().running -= 1;
        });
    }
}

async fn converse(mut stream: TcpStream, service: &Shared) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let ((reader, mut writer), mut changes) = (stream.split(), service.lock().changes.as_ref()?.subscribe());
    let mut lines = BufReader::new(reader).lines();
    loop {
        let answer = tokio::select! {
            line = lines.next_line() => {
                let request = serde_json::from_str(&line.ok()??).ok()?;
                service.lock().answer(&request)
            }
            _ = changes.recv() => Answer::Message(json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})),
        };
        match answer {
            Answer::Message(message) => writer.write_all(format!("{message}\n").as_bytes()).await.ok()?,
            Answer::Junk => writer.write_all(b"Debugger attached.\n{\"broken\n").await.ok()?,
            Answer::Nothing => {}
            Answer::Exit => return None,
        }
    }
}
