//! Who may use a route, and keeping other web pages from driving it.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Extension,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority as HostAndPort},
    middleware::Next,
    response::{IntoResponse, Response},
};
use roost_gateway::{Gateway, Verified};
use roost_runtime::{Level, mounts::Mount};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use tower::util::MapResponseLayer;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use super::failure::{Detail, Failure};
use crate::Authority;

/// A proxy or tunnel connects as the user, on behalf of someone who may not be.
const FORWARDING: [&str; 7] =
    ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "cf-connecting-ip", "via"];

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(Clone)]
pub(super) enum Door {
    Console(Arc<Gateway>),
    /// The console at the address of `console --listen`.
    Remote(Arc<Gateway>),
    Agent(Arc<Mount>),
}

#[derive(Clone)]
pub(super) struct Connection {
    /// The far end is a socket of the daemon's own user.
    is_user: bool,
    pub closing: CancellationToken,
}

impl Connection {
    pub fn through_hub(closing: CancellationToken) -> Self {
        Self { is_user: false, closing }
    }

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

/// Who a request is from, as far as it has shown.
#[derive(Clone, Default)]
pub(super) struct Identity {
    pub is_user: bool,
    pub owner: Option<Verified>,
    /// The name of a gateway key.
    pub key: Option<String>,
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub(super) async fn check(
    State((door, authority)): State<(Door, Authority)>,
    Extension(connection): Extension<Connection>,
    mut request: Request,
    next: Next,
) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let response = match door.admit(authority, &connection, request.headers()).await {
        Ok(identity) => {
            request.extensions_mut().insert(identity);
            next.run(request).await
        }
        Err(failure) => door.refuse(failure),
    };
    if let Door::Agent(mount) = &door
        && !response.status().is_success()
    {
        mount.journal.write(Level::Debug, format_args!("{method} {}: {}", uri.path(), response.status()));
    }
    response
}

fn forbidden<T>(why: impl Into<String>) -> Result<T, Failure> {
    Err(Failure::new(StatusCode::FORBIDDEN, "FORBIDDEN", why))
}

fn unauthorized<T>(why: &str) -> Result<T, Failure> {
    Err(Failure::new(StatusCode::UNAUTHORIZED, "UNAUTHORIZED", why))
}

impl Door {
    /// An error in the shape that this door's clients read.
    pub fn refuse(&self, failure: Failure) -> Response {
        if matches!(self, Self::Agent(_)) { failure.into_response() } else { Detail::from(failure).into_response() }
    }

    /// Whether it is meant to be reached from other machines, so that being the user counts for nothing.
    fn is_exposed(&self) -> bool {
        match self {
            Self::Console(_) => false,
            Self::Remote(_) => true,
            Self::Agent(mount) => !mount.record().flags.host.is_loopback(),
        }
    }

    fn admits_origin(&self, origin: &str) -> bool {
        match self {
            Self::Console(_) => false,
            Self::Remote(gateway) => gateway.settings.public_url() == origin,
            Self::Agent(mount) => mount.record().flags.allow_origins.iter().any(|allowed| allowed == origin),
        }
    }

    async fn admit(
        &self,
        authority: Authority,
        connection: &Connection,
        headers: &HeaderMap,
    ) -> Result<Identity, Failure> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        // A name that some other server controls can be pointed at this machine. A key is not handed over that way.
        let (host, is_exposed) = (text("host").unwrap_or_default(), self.is_exposed());
        if !is_exposed && !is_loopback_name(host) {
            return forbidden(format!("the Host `{host:.80}` is not this machine; use localhost or 127.0.0.1"));
        }
        // A page can load a URL as an image or a script without sending its origin.
        let is_embedded = matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"))
            && text("sec-fetch-dest") != Some("document");
        match text("origin") {
            _ if authority == Authority::Anyone => return Ok(Identity::default()),
            Some(origin) if origin.split_once("://").is_some_and(|(_, origin)| origin.eq_ignore_ascii_case(host)) => {}
            Some(origin) if self.admits_origin(origin) => {}
            Some(origin) => {
                return forbidden(format!(
                    "pages at {origin:.80} may not call this; `roost dev --allow-origin` admits one to an agent"
                ));
            }
            None if is_embedded => return forbidden("other pages may not embed this"),
            None => {}
        }
        let forwarding = FORWARDING.into_iter().find(|name| headers.contains_key(*name));
        let mut identity =
            Identity { is_user: connection.is_user && !is_exposed && forwarding.is_none(), ..Identity::default() };
        let mut has_mount_key = false;
        match (self, text("x-api-key").or(bearer(headers))) {
            (_, None) => {}
            (Self::Agent(mount), Some(key)) => has_mount_key = mount.accepts_key(key),
            (Self::Console(gateway) | Self::Remote(gateway), Some(key)) if authority == Authority::Key => {
                identity.key = gateway.keys.name_of(key).await.map_err(roost_runtime::Error::from)?;
            }
            (Self::Console(gateway) | Self::Remote(gateway), Some(token)) => {
                identity.owner = gateway.owner.signed_in(token).await.ok()
            }
        }
        match authority {
            Authority::Anyone | Authority::Visitor => Ok(identity),
            Authority::Key if identity.key.is_some() => Ok(identity),
            Authority::Key if text("x-api-key").or(bearer(headers)).is_some() => {
                unauthorized("this key is unknown or revoked")
            }
            Authority::Key => {
                unauthorized("this needs a key from `roost keys create`, as `X-API-Key` or `Authorization: Bearer`")
            }
            Authority::User | Authority::Owner if identity.owner.is_some() => Ok(identity),
            Authority::User | Authority::Mount if identity.is_user || has_mount_key => Ok(identity),
            Authority::Mount if is_exposed => {
                unauthorized("this needs the key that `roost dev --host` printed, as `Authorization: Bearer KEY`")
            }
            Authority::Owner | Authority::OwnerIfAny => unauthorized("sign in as the owner"),
            Authority::User if is_exposed => unauthorized("sign in as the owner"),
            Authority::User | Authority::Mount => match forwarding {
                Some(name) => forbidden(format!(
                    "a forwarded request ({name}) is not local; `dev --host` and `console --listen` serve those"
                )),
                None => forbidden("this port serves only the user that runs the daemon"),
            },
        }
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

pub(super) const HARDEN: MapResponseLayer<fn(Response) -> Response> = MapResponseLayer::new(harden);

fn harden(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
