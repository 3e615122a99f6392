//! Who may use a route, and keeping other web pages from driving it.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Extension,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority as HostAndPort},
    middleware::Next,
    response::{IntoResponse, Response},
};
use roost_runtime::{Level, mounts::Mount};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use super::Failure;
use crate::Authority;

/// A proxy or tunnel connects as the user, on behalf of someone who may not be.
const FORWARDING: [&str; 7] =
    ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "cf-connecting-ip", "via"];

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(Clone)]
pub(super) enum Door {
    Console,
    Agent(Arc<Mount>),
}

#[derive(Clone)]
pub(super) struct Connection {
    /// The far end is a socket of the daemon's own user.
    is_user: bool,
    pub closing: CancellationToken,
}

impl Connection {
    pub async fn of(stream: &TcpStream, closing: CancellationToken) -> Option<Self> {
        let (local, peer) = (stream.local_addr().ok()?, stream.peer_addr().ok()?);
        let lookup = roost_store::unblock(move || roost_os::peer_is_own_user(local, peer));
        let is_user = peer.ip().to_canonical().is_loopback()
            && lookup
                .await
                .inspect_err(|error| tracing::warn!("cannot tell whose connection this is: {error}"))
                .unwrap_or(false);
        Some(Self { is_user, closing })
    }
}

pub(super) async fn check(
    State((door, authority)): State<(Door, Authority)>,
    Extension(connection): Extension<Connection>,
    request: Request,
    next: Next,
) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let response = match admit(&door, authority, &connection, request.headers()) {
        Ok(()) => next.run(request).await,
        Err(failure) => failure.into_response(),
    };
    if let Door::Agent(mount) = &door
        && !response.status().is_success()
    {
        mount.journal.write(Level::Debug, format_args!("{method} {}: {}", uri.path(), response.status()));
    }
    response
}

fn admit(door: &Door, authority: Authority, connection: &Connection, headers: &HeaderMap) -> Result<(), Failure> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let forbidden = |why: String| Err(Failure::new(StatusCode::FORBIDDEN, "FORBIDDEN", why));
    let mount = match door {
        Door::Agent(mount) => Some(mount),
        Door::Console => None,
    };
    let record = mount.map(|mount| mount.record());
    let needs_key = record.as_ref().is_some_and(|record| !record.flags.host.is_loopback());

    // A name that some other server controls can be pointed at this machine. A key is not handed over that way.
    let host = text("host").unwrap_or_default();
    if !needs_key && !is_loopback_name(host) {
        return forbidden(format!("the Host `{host:.80}` is not this machine; use localhost or 127.0.0.1"));
    }
    if authority == Authority::Anyone {
        return Ok(());
    }
    match text("origin") {
        Some(origin) if origin.split_once("://").is_some_and(|(_, origin)| origin.eq_ignore_ascii_case(host)) => {}
        Some(origin)
            if record.is_some_and(|record| record.flags.allow_origins.iter().any(|allowed| allowed == origin)) => {}
        Some(origin) => {
            return forbidden(format!(
                "pages at {origin:.80} may not call this; `roost dev --allow-origin` admits one"
            ));
        }
        // A page can load a URL as an image or a script without sending its origin.
        None if matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"))
            && text("sec-fetch-dest") != Some("document") =>
        {
            return forbidden("other pages may not embed this".into());
        }
        None => {}
    }
    if needs_key {
        let key = text("authorization")
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let opens = authority == Authority::Mount
            && key.zip(mount).is_some_and(|((_, key), mount)| mount.accepts_key(key.trim()));
        let why = "this needs the key that `roost dev --host` printed, as `Authorization: Bearer KEY`";
        return if opens { Ok(()) } else { Err(Failure::new(StatusCode::UNAUTHORIZED, "UNAUTHORIZED", why)) };
    }
    match FORWARDING.into_iter().find(|name| headers.contains_key(*name)) {
        Some(name) => {
            forbidden(format!("a forwarded request ({name}) is not local; `roost dev --host` serves those with a key"))
        }
        None if connection.is_user => Ok(()),
        None => forbidden("this port serves only the user that runs the daemon".into()),
    }
}

fn is_loopback_name(host: &str) -> bool {
    host.parse::<HostAndPort>().is_ok_and(|host| {
        let name = host.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    })
}

/// Lets the pages of the origins that the mount admits read its answers.
pub(super) fn cors(mount: Arc<Mount>) -> CorsLayer {
    let admitted =
        move |origin: &HeaderValue, _: &_| mount.record().flags.allow_origins.iter().any(|allowed| origin == allowed);
    CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(admitted))
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
}

pub(super) async fn harden(request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
