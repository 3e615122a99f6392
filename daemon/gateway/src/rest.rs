//! Sending an HTTP request, and its answer as a tool's result.

use std::time::{Duration, Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{
    Method, RequestBuilder, StatusCode,
    header::{ACCEPT_ENCODING, HeaderMap, HeaderValue},
};
use roost_model::network::{Network, root_cause};
use serde_json::{Value, json};
use url::Url;

use crate::{Failure, Result};

const MAX_BODY_BYTES: usize = 32 << 20;
/// Of one [`Fetch`], with its redirects.
const MAX_REQUESTS: usize = 10;

/// A request that carries none of roost's credentials, and so may be redirected to anywhere.
pub struct Fetch {
    pub method: Method,
    pub url: Url,
    /// They do not follow a redirect to another origin.
    pub headers: Vec<(String, String)>,
    pub body: Option<Vec<u8>>,
    pub most_bytes: usize,
    /// For all of its requests together.
    pub patience: Option<Duration>,
}

impl Fetch {
    pub fn get(url: Url) -> Self {
        Self { method: Method::GET, url, headers: Vec::new(), body: None, most_bytes: MAX_BODY_BYTES, patience: None }
    }

    /// The last answer, and where it came from. Each request gets the proxy and certificates of its own URL.
    pub async fn send(mut self, variable: impl Fn(&str) -> Option<String>) -> Result<(Answer, Url)> {
        let began = Instant::now();
        for _ in 0..MAX_REQUESTS {
            let request = self.request(Network::to(&self.url, &variable), began)?;
            let answer = Answer::up_to(self.most_bytes, request).await?;
            let status = answer.status.as_u16();
            match answer.header("location").and_then(|location| self.url.join(location).ok()) {
                Some(next) if matches!(status, 301..=303 | 307 | 308) => self.redirect(status, next)?,
                _ => return Ok((answer, self.url)),
            }
        }
        Err(Failure::Upstream("it is redirected too often".into()))
    }

    fn request(&self, network: Network, began: Instant) -> Result<RequestBuilder> {
        let client = network.without_redirects().client().map_err(Failure::Invalid)?;
        let mut request = client.request(self.method.clone(), self.url.clone());
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if let Some(body) = &self.body {
            request = request.body(body.clone());
        }
        if let Some(patience) = self.patience {
            request = request.timeout(patience.saturating_sub(began.elapsed()));
        }
        Ok(request)
    }

    /// The method and the body change as they do in a browser.
    fn redirect(&mut self, status: u16, next: Url) -> Result<()> {
        if !matches!(next.scheme(), "http" | "https") {
            return Err(Failure::Upstream("it is redirected to something that is not a web address".into()));
        }
        if next.origin() != self.url.origin() {
            self.headers.clear();
        }
        let becomes_get = match status {
            301 | 302 => self.method == Method::POST,
            303 => !matches!(self.method, Method::GET | Method::HEAD),
            _ => false,
        };
        if becomes_get {
            (self.method, self.body) = (Method::GET, None);
            self.headers.retain(|(name, _)| !name.to_ascii_lowercase().starts_with("content-"));
        }
        self.url = next;
        Ok(())
    }
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Result<Self> {
        Self::up_to(MAX_BODY_BYTES, request).await
    }

    pub async fn up_to(most_bytes: usize, request: RequestBuilder) -> Result<Self> {
        let failed = |error: reqwest::Error, when: &str| {
            Failure::Upstream(format!("{when}: {}", root_cause(&error.without_url())))
        };
        // Nothing here unpacks an answer, so no server is invited to pack one.
        let request = request.headers(HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("identity"))]));
        let mut response = request.send().await.map_err(|error| match error.url().map(Url::origin) {
            _ if error.is_builder() => Failure::Invalid("an argument cannot be sent in a header".into()),
            Some(origin) if error.is_connect() => {
                failed(error, &format!("cannot connect to {}", origin.ascii_serialization()))
            }
            _ => failed(error, "the call's outcome is unknown, and it was not sent again"),
        })?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| failed(error, "the answer broke off"))? {
            body.extend_from_slice(&chunk);
            if body.len() > most_bytes {
                return Err(Failure::Upstream(format!("the answer is larger than {} MiB", most_bytes >> 20)));
            }
        }
        Ok(Self { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// In the character set that it declares. `None` if it is not text.
    pub fn text(&self) -> Option<String> {
        let mut parameters =
            self.header("content-type").unwrap_or_default().split(';').filter_map(|part| part.split_once('='));
        let declared = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
        let encoding =
            declared.and_then(|(_, label)| encoding_rs::Encoding::for_label(label.trim().trim_matches('"').as_bytes()));
        let (text, _, is_malformed) = encoding.unwrap_or(encoding_rs::UTF_8).decode(&self.body);
        (!is_malformed).then(|| text.into())
    }

    /// Fails if the server turned the credentials down.
    pub(crate) fn unless_refused(self) -> Result<Self> {
        if self.status != StatusCode::UNAUTHORIZED {
            return Ok(self);
        }
        let message = format!("the server refused the credentials: {:.300}", self.text().unwrap_or_default());
        Err(Failure::Refused { message, challenge: None })
    }

    pub(crate) fn into_mcp(self) -> Value {
        let (status, media_type) = (self.status, self.header("content-type").unwrap_or_default());
        // "See other" answers a request that has been carried out.
        let is_error = !status.is_success() && status != StatusCode::SEE_OTHER;
        let said = |text: String| json!({"type": "text", "text": text});
        let content = match (self.text(), self.header("location")) {
            (_, Some(to)) if is_error && status.is_redirection() => {
                said(format!("HTTP {status}, to {to}, which was not followed"))
            }
            (Some(text), Some(at)) if text.is_empty() || status.is_redirection() => {
                said(format!("HTTP {status}: {at}"))
            }
            (Some(text), _) if text.is_empty() => said(format!("HTTP {status}")),
            (Some(text), _) => said(if is_error { format!("HTTP {status}: {text}") } else { text }),
            (None, _) if media_type.starts_with("image/") => {
                json!({"type": "image", "mimeType": media_type, "data": BASE64_STANDARD.encode(&self.body)})
            }
            (None, _) => {
                let resource = json!({"uri": "roost:response", "mimeType": media_type, "blob": BASE64_STANDARD.encode(&self.body)});
                json!({"type": "resource", "resource": resource})
            }
        };
        json!({"content": [content], "isError": is_error, "status_code": status.as_u16()})
    }
}
