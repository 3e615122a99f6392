//! Reading requests, with errors that are JSON and name the field at fault.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::Bytes,
    extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Query, Request},
    http::{StatusCode, request::Parts},
};
use serde::{Deserialize, de::DeserializeOwned};

use super::failure::{Failure, Plain};

/// The most bytes of a body, at a door that takes fewer than usual.
#[derive(Clone)]
pub(super) struct Limit(pub usize);

/// How long all of a body may take to come.
const PATIENCE: Duration = Duration::from_mins(5);

pub(super) async fn read(request: Request, most: usize) -> Result<Bytes, Failure> {
    read_within(PATIENCE, request, most).await
}

async fn read_within(patience: Duration, mut request: Request, most: usize) -> Result<Bytes, Failure> {
    DefaultBodyLimit::max(most).apply(&mut request);
    match tokio::time::timeout(patience, Bytes::from_request(request, &())).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(error)) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            Err(Failure::new(error.status(), "TOO_LARGE", format!("a request may be up to {} MiB", most >> 20)))
        }
        Ok(Err(error)) => Err(Failure::invalid(error.body_text())),
        Err(_) => {
            let message = format!("a request's body must come within {} s", patience.as_secs());
            Err(Failure::new(StatusCode::REQUEST_TIMEOUT, "TOO_SLOW", message))
        }
    }
}

/// A body as it was sent. The handler decides which shape its error takes.
pub(super) struct Raw(pub Result<Bytes, Failure>);

impl<S: Send + Sync> FromRequest<S> for Raw {
    type Rejection = Infallible;

    async fn from_request(request: Request, _: &S) -> Result<Self, Infallible> {
        let most = request.extensions().get().map_or(roost_proto::MAX_REQUEST_BYTES, |Limit(bytes)| *bytes);
        Ok(Self(read(request, most).await))
    }
}

/// A JSON object, whatever the Content-Type says.
pub(super) struct Body<T>(pub Result<T, Failure>);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Infallible;

    async fn from_request(request: Request, state: &S) -> Result<Self, Infallible> {
        Ok(Self(Raw::from_request(request, state).await?.0.and_then(|bytes| parse(&bytes))))
    }
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    if !bytes.starts_with(b"{") {
        return Err(Failure::invalid("the body must be a JSON object"));
    }
    axum::Json::from_bytes(bytes).map(|json| json.0).map_err(|error| {
        let said = error.body_text();
        let what = if error.status() == StatusCode::BAD_REQUEST {
            "the body is not valid JSON"
        } else {
            "the body is not as expected"
        };
        Failure::invalid(format!("{what}: {:.500}", said.split_once(": ").map_or(said.as_str(), |(_, cause)| cause)))
    })
}

/// The query string.
pub(super) struct Params<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = Plain;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Plain> {
        Ok(Self(Query::try_from_uri(&parts.uri).map_err(|error| Failure::invalid(error.body_text()))?.0))
    }
}

#[derive(Deserialize)]
pub(super) struct Scope {
    pub scope_id: Option<String>,
}

impl Scope {
    pub fn named(&self) -> Option<&str> {
        self.scope_id.as_deref().filter(|scope| !scope.is_empty())
    }

    /// The scope in a body wins over the one in the query.
    pub fn under(self, in_body: Option<String>) -> Self {
        Self { scope_id: in_body.or(self.scope_id) }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{StreamExt, stream};

    use super::*;

    #[tokio::test]
    async fn a_body_that_trickles_is_refused_in_the_end() {
        let drops = stream::repeat(" ").then(async |drop| {
            tokio::time::sleep(Duration::from_millis(1)).await;
            Ok::<_, Infallible>(drop)
        });
        let outcome =
            read_within(Duration::from_millis(20), Request::new(axum::body::Body::from_stream(drops)), 1 << 20).await;
        assert_eq!(outcome.err().map(|failure| failure.status), Some(StatusCode::REQUEST_TIMEOUT));
    }
}
