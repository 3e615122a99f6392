//! OpenCode's own server as a runner's surface, without the logins that it would hand out.

use axum::{
    Json,
    body::Body,
    response::{IntoResponse, Response},
};
use hyper::{
    Method, Request, StatusCode, Version,
    body::Incoming,
    header::{ACCEPT_ENCODING, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, ORIGIN, UPGRADE},
};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use roost_link::tunnel;
use roost_model::network::{KEPT_PLAIN, root_cause};
use roost_runtime::engine::Server;
use serde_json::{Value, json};

/// Routes that are there to hand out a login, or a way into the server itself.
const REFUSED: [&str; 2] = ["credential", "pair"];
/// Routes that the UI needs, and whose answers hold keys among much else.
const FILTERED: [&str; 7] = ["config", "provider", "model", "integration", "mcp", "agent", "catalog"];
/// The fields of those answers that are left out, in lower case.
const SECRET_FIELDS: [&str; 6] = ["headers", "environment", "key", "authorization", "password", "credentials"];
const SECRET_ENDINGS: [&str; 6] = ["apikey", "api_key", "accesskey", "accesskeyid", "secret", "token"];
const MAX_FILTERED_BYTES: usize = 64 << 20;

pub(super) struct Proxy(Client<HttpConnector, Body>);

#[derive(Debug, PartialEq)]
enum Treatment {
    Pass,
    Filter,
    Refuse,
}

/// By the path as any router might read it.
fn treatment(path: &str) -> Treatment {
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy().to_lowercase();
    let parts: Vec<_> = path.split(['/', '\\', ';']).map(str::trim).filter(|part| !part.is_empty()).collect();
    let topic = parts.iter().find(|part| !["api", "global", "experimental"].contains(part)).unwrap_or(&"");
    match topic {
        _ if parts.iter().any(|part| [".", ".."].contains(part)) || REFUSED.contains(topic) => Treatment::Refuse,
        _ if FILTERED.contains(topic) => Treatment::Filter,
        _ => Treatment::Pass,
    }
}

/// A field is left out, and not masked, so that settings which are saved back do not overwrite it.
fn drop_secrets(value: &mut Value) {
    let is_secret = |name: &str, value: &Value| {
        let name = name.to_ascii_lowercase();
        SECRET_FIELDS.contains(&&*name) && value.is_string()
            || value.is_string() && SECRET_ENDINGS.iter().any(|end| name.ends_with(end))
    };
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_secrets),
        Value::Object(fields) => fields.retain(|name, value| {
            match value {
                Value::Object(inner) if SECRET_FIELDS.contains(&&*name.to_ascii_lowercase()) => inner.clear(),
                _ => drop_secrets(value),
            }
            !is_secret(name, value)
        }),
        _ => {}
    }
}

fn refuse(status: StatusCode, why: impl Into<String>) -> Response {
    (status, Json(json!({"detail": why.into()}))).into_response()
}

impl Proxy {
    pub fn new() -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let mut builder = Client::builder(TokioExecutor::new());

        Self(builder.pool_timer(TokioTimer::new()).pool_idle_timeout(KEPT_PLAIN).build(connector))
    }

    pub async fn pass(&self, server: Option<Server>, request: Request<Incoming>) -> Response {
        let Some(server) = server else { return refuse(StatusCode::SERVICE_UNAVAILABLE, "OpenCode is not ready") };
        match treatment(request.uri().path()) {
            Treatment::Refuse => refuse(StatusCode::FORBIDDEN, "this route could hand out the runner's logins"),
            treatment => (self.send(server, request, treatment == Treatment::Filter).await).unwrap_or_else(|why| {
                refuse(StatusCode::BAD_GATEWAY, format!("OpenCode failed: {}", root_cause(&*why)))
            }),
        }
    }

    async fn send(
        &self,
        server: Server,
        mut request: Request<Incoming>,
        is_filtered: bool,
    ) -> Result<Response, axum::BoxError> {
        let hub = (request.method() == Method::CONNECT).then(|| hyper::upgrade::on(&mut request));
        let (mut head, body) = request.into_parts();
        let path = head.uri.path_and_query().map(|path| path.as_str()).filter(|path| path.starts_with('/'));
        (head.uri, head.version) =
            (format!("{}{}", server.url, path.ok_or("the request has no path")?).parse()?, Version::HTTP_11);
        head.extensions.clear();
        head.headers.remove(hyper::header::HOST);
        // The hub has checked it against the origin that browsers see.
        head.headers.remove(ORIGIN);
        head.headers.remove(AUTHORIZATION);
        head.headers
            .extend(server.authorization.map(HeaderValue::try_from).transpose()?.map(|value| (AUTHORIZATION, value)));
        if is_filtered {
            head.headers.remove(ACCEPT_ENCODING);
        }
        if hub.is_some() {
            head.method = Method::GET;
            let upgrade = [(CONNECTION, "upgrade"), (UPGRADE, "websocket")];
            head.headers.extend(upgrade.map(|(name, value)| (name, HeaderValue::from_static(value))));
        }
        let body = if hub.is_some() { Body::empty() } else { Body::new(body) };
        let mut response = self.0.request(Request::from_parts(head, body)).await?;
        let is_json =
            response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        match hub {
            Some(hub) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                tokio::spawn(tunnel::splice(hub, hyper::upgrade::on(&mut response)));
                *response.status_mut() = StatusCode::OK;
                Ok(response.map(|_| Body::empty()))
            }
            Some(_) if response.status().is_success() => Err("this route takes no WebSocket".into()),
            _ if is_filtered && is_json => {
                let (mut head, body) = response.into_parts();
                let bytes = axum::body::to_bytes(Body::new(body), MAX_FILTERED_BYTES).await?;
                let filter = move || {
                    let mut answer = serde_json::from_slice(&bytes)?;
                    drop_secrets(&mut answer);
                    serde_json::to_vec(&answer)
                };
                head.headers.remove(CONTENT_LENGTH);
                Ok(Response::from_parts(head, roost_store::unblock(filter).await?.into()))
            }
            _ => Ok(response.map(Body::new)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_path_gets_past_its_treatment() {
        for path in [
            "/api/credential",
            "//API//Credential/x",
            "/api/%63redential",
            "/api%2fcredential",
            "/x/../api/credential",
            "/api/credential;a",
        ] {
            assert_eq!(treatment(path), Treatment::Refuse, "{path}");
        }
        for path in ["/config", "/global/config/", "/api/provider/mock", "/%50rovider"] {
            assert_eq!(treatment(path), Treatment::Filter, "{path}");
        }
        assert_eq!(["/", "/session/s/message", "/assets/config"].map(treatment), [const { Treatment::Pass }; 3]);
    }
}
