//! An agent's HTTP API.

use std::io::{BufRead, BufReader};

use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::Value;

fn client() -> Client {
    #[expect(deprecated, reason = "the other provider, aws-lc, is a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([])
        .pool_max_idle_per_host(0)
        .build()
        .unwrap()
}

/// The Cookie header that a browser sends after this response.
#[track_caller]
pub fn cookie_of(response: &Response) -> String {
    response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().into()
}

pub struct Api {
    pub url: String,
    client: Client,
    headers: Vec<(&'static str, String)>,
}

impl Api {
    pub fn at(url: &str) -> Self {
        Self { url: url.into(), client: client(), headers: Vec::new() }
    }

    /// With a header on every request.
    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn bearing(self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    /// `line` is a method and a path.
    pub fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let request = self.client.request(method.parse().unwrap(), format!("{}{path}", self.url));
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    #[track_caller]
    pub fn send(&self, line: &str, body: Value) -> (u16, Value) {
        let request = self.request(line);
        let response = if body.is_null() { request } else { request.json(&body) }.send().unwrap();
        (response.status().as_u16(), response.json().unwrap())
    }

    /// The body of a request that succeeds.
    #[track_caller]
    pub fn ok(&self, line: &str, body: Value) -> Value {
        let (status, body) = self.send(line, body);
        assert!((200..300).contains(&status), "{line}: {status} {body}");
        body
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), Value::Null)
    }

    pub fn is_up(&self) -> bool {
        self.request("GET /health").send().is_ok()
    }

    /// The server-sent events of a request, as they come.
    #[track_caller]
    pub fn events(&self, line: &str, body: Value) -> impl Iterator<Item = Value> + use<> {
        let response = self.request(line).json(&body).send().unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream", "{line}: {}", response.status());
        let lines = BufReader::new(response).lines().map_while(Result::ok);
        lines.filter_map(|line| Some(serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
    }
}
