//! HTTP clients, set up from a mount's variables and never from the daemon's.

use std::{
    collections::BTreeMap,
    error::Error,
    fs,
    net::SocketAddr,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use reqwest::{Certificate, Client, NoProxy, Proxy, Version, redirect};
use url::{Host, Url};

use crate::Reach;

pub const VARIABLES: [&str; 8] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    Reach::VARIABLE,
];

const MAX_REDIRECTS: usize = 5;

/// How long an unused connection is kept. A request that is sent as the server closes one is lost, and cannot always be
/// sent again, so these are shorter than servers keep theirs: 2 s for gunicorn, and 5 s for Node and uvicorn.
pub const KEPT_PLAIN: Duration = Duration::from_secs(1);
/// A new one costs a handshake, and the front ends that add TLS mostly wait a minute or more.
const KEPT_TLS: Duration = Duration::from_secs(50);

/// Mounts that reach the network in the same way share a client, and so its connections and root certificates.
static CLIENTS: Mutex<BTreeMap<Network, Client>> = Mutex::new(BTreeMap::new());

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Network {
    tls: bool,
    proxy: Option<String>,
    no_proxy: Option<String>,
    /// A file, and when it was last changed.
    extra_roots: Option<(String, Option<SystemTime>)>,
    /// Those that [`within_origin`] allows.
    follows_redirects: bool,
    only: Option<Version>,
    reach: Option<Reach>,
    pinned: Option<(String, SocketAddr)>,
}

impl Network {
    pub fn to(url: &Url, variable: impl Fn(&str) -> Option<String>) -> Self {
        let reach = Reach::of(&variable);
        // A proxy would connect where the fence does not see, and a file of certificates is one of this machine's.
        let variable = |name: &str| variable(name).filter(|_| reach.is_none());
        let either_case = |name: &str| variable(&name.to_uppercase()).or_else(|| variable(name));
        let tls = url.scheme() == "https";
        Self {
            tls,
            proxy: either_case(&format!("{}_proxy", url.scheme())).filter(|_| !is_loopback(url)),
            no_proxy: either_case("no_proxy"),
            extra_roots: variable("SSL_CERT_FILE").filter(|_| tls).map(|path| {
                let changed = fs::metadata(&path).and_then(|file| file.modified()).ok();
                (path, changed)
            }),
            follows_redirects: true,
            only: None,
            reach: reach.clone(),
            pinned: None,
        }
    }

    /// For a caller that judges each redirect itself.
    pub fn without_redirects(self) -> Self {
        Self { follows_redirects: false, ..self }
    }

    /// For gRPC, which needs HTTP/2 without TLS too.
    pub fn only_http2(self) -> Self {
        Self { only: Some(Version::HTTP_2), ..self }
    }

    /// For a WebSocket, which begins as an HTTP/1.1 request.
    pub fn only_http1(self) -> Self {
        Self { only: Some(Version::HTTP_11), ..self }
    }

    /// Connects to this address for that name, and through no proxy.
    pub fn pinned(self, name: &str, address: SocketAddr) -> Self {
        Self { pinned: Some((name.into(), address)), proxy: None, ..self }
    }

    /// Whether a proxy, extra certificates or a fence were asked for.
    pub fn is_special(&self) -> bool {
        self.proxy.is_some() || self.extra_roots.is_some() || self.reach.is_some()
    }

    /// Built on first use, since reading the system's root certificates would slow every start.
    pub fn client(&self) -> Result<Client, String> {
        let mut clients = CLIENTS.lock();
        if let Some(client) = clients.get(self) {
            return Ok(client.clone());
        }
        let client = self.build()?;
        clients.insert(self.clone(), client.clone());
        Ok(client)
    }

    fn build(&self) -> Result<Client, String> {
        let mut builder = Client::builder()
            .user_agent(concat!("roost/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(15))
            .pool_idle_timeout(if self.tls { KEPT_TLS } else { KEPT_PLAIN })
            .redirect(if self.follows_redirects {
                redirect::Policy::custom(within_origin)
            } else {
                redirect::Policy::none()
            })
            .no_proxy();
        builder = match self.only {
            Some(Version::HTTP_2) => builder.http2_prior_knowledge(),
            Some(_) => builder.http1_only(),
            None => builder,
        };
        builder = self.reach.iter().fold(builder, |builder, reach| reach.fence(builder));
        builder = self.pinned.iter().fold(builder, |builder, (name, address)| builder.resolve(name, *address));
        if let Some(proxy) = &self.proxy {
            let proxy = Proxy::all(proxy).map_err(|_| "the proxy variable does not hold a URL")?;
            builder = builder.proxy(proxy.no_proxy(self.no_proxy.as_deref().and_then(NoProxy::from_string)));
        } else if !self.tls && self.reach.is_none() {
            builder = builder.tls_certs_only([]);
        }
        if let Some((path, _)) = &self.extra_roots {
            let unreadable = |error: &dyn Error| format!("SSL_CERT_FILE, {path}, cannot be read: {error}");
            let pem = fs::read(path).map_err(|error| unreadable(&error))?;
            let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
            let roots = Certificate::from_pem_bundle(pem).map_err(|error| unreadable(&error))?;
            if roots.is_empty() {
                return Err(format!("SSL_CERT_FILE, {path}, holds no PEM certificate in ASCII or UTF-8"));
            }
            builder = builder.tls_certs_merge(roots);
        }
        builder.build().map_err(|error| root_cause(&error))
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Whether a key can be sent in a header as it is: one word of visible ASCII.
pub fn is_usable_key(key: &str) -> bool {
    !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic())
}

/// A redirect would carry the key's header to wherever it points, so only those that repeat the request at the same
/// origin are followed.
fn within_origin(attempt: redirect::Attempt) -> redirect::Action {
    let stays = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
    let repeats = matches!(attempt.status().as_u16(), 307 | 308);
    if stays && repeats && attempt.previous().len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
}

/// The innermost error, which says what happened; the outer ones say only where.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
