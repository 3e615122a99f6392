//! Calling a hub's REST API.

use std::{collections::BTreeMap, fmt, time::Duration};

use reqwest::{Method, StatusCode};
use roost_gateway::{Failure, Result, rest::Answer};
use roost_model::network::{self, Network};
use roost_proto::Identity;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use url::Url;

use crate::{
    Socket,
    rest::{DeviceCode, DeviceOutcome, DevicePoll, Naming, Ticket, TicketRequest},
};

const DEADLINE: Duration = Duration::from_secs(15);

/// A hub's address in one spelling, without `/v1`. It is https, or on this machine.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Endpoint(Url);

impl Endpoint {
    /// `ws` and `wss` stand for `http` and `https`.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let spelled = text.strip_prefix("ws").map_or_else(|| text.to_owned(), |rest| format!("http{rest}"));
        let is_bare = |url: &Url| url.username().is_empty() && url.query().is_none() && url.fragment().is_none();
        let mut url = Url::parse(&spelled)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && is_bare(url))
            .ok_or_else(|| {
                Failure::Invalid(
                    "the address of a hub or its tunnel is a plain URL, such as https://hub.example.com".into(),
                )
            })?;
        if url.scheme() == "http" && !network::is_loopback(&url) {
            let host = url.host_str().unwrap_or_default();
            return Err(Failure::Invalid(format!("credentials are not sent to {host} unencrypted; use https or wss")));
        }
        let path = url.path().trim_end_matches('/').trim_end_matches("/v1").to_owned();
        url.set_path(&path);
        Ok(Self(url))
    }

    fn at(&self, path: &[&str]) -> Url {
        let mut url = self.0.clone();
        url.path_segments_mut().iter_mut().for_each(|parts| _ = parts.pop_if_empty().push("v1").extend(path));
        url
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

/// A hub, and a credential for it. A stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Client {
    pub endpoint: Endpoint,
    pub(crate) token: Option<String>,
    /// The variables that say how to reach it.
    pub network: BTreeMap<String, String>,
}

impl Client {
    pub fn new(endpoint: Endpoint, variable: impl Fn(&str) -> Option<String>) -> Self {
        let network = network::VARIABLES.iter().filter_map(|name| Some((name.to_string(), variable(name)?))).collect();
        Self { endpoint, token: None, network }
    }

    pub fn with_token(self, token: &str) -> Result<Self> {
        match token.trim() {
            token if !network::is_usable_key(token) => {
                Err(Failure::Invalid("the token is empty, or has a space or a character that is not ASCII".into()))
            }
            token => Ok(Self { token: Some(token.into()), ..self }),
        }
    }

    /// Stands for the hub and for the way to it, on which it depends who answers.
    pub fn route(&self) -> String {
        format!("{} {:?}", self.endpoint, self.network)
    }

    fn network(&self, url: &Url) -> Network {
        Network::to(url, |name| self.network.get(name).cloned()).without_redirects()
    }

    /// Fails with `Upstream` if the hub was not reached or has failed, so that nothing is known of the credential.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: Option<&impl Serialize>,
    ) -> Result<T> {
        #[derive(Deserialize)]
        struct Said {
            detail: String,
        }
        let (url, hub) = (self.endpoint.at(path), &self.endpoint);
        let request = self.network(&url).client().map_err(Failure::Invalid)?.request(method, url).timeout(DEADLINE);
        let request = self.token.iter().fold(request, |request, token| request.bearer_auth(token));
        let answer = Answer::to(body.iter().fold(request, |request, body| request.json(body))).await?;
        let why = || serde_json::from_slice::<Said>(&answer.body).map_or(answer.status.to_string(), |said| said.detail);
        match answer.status {
            status if status.is_success() => serde_json::from_slice(&answer.body)
                .map_err(|_| Failure::Upstream(format!("{hub} does not answer as a roost hub does"))),
            StatusCode::UNAUTHORIZED => Err(Failure::Denied(format!("{hub} rejects the credentials: {:.300}", why()))),
            status if status.is_client_error() => Err(Failure::Invalid(format!("{hub} refuses: {:.1500}", why()))),
            _ => Err(Failure::Upstream(format!("{hub} answered {:.1500}", why()))),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.call(Method::GET, path, None::<&()>).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &impl Serialize) -> Result<T> {
        self.call(Method::POST, path, Some(body)).await
    }

    pub async fn me(&self) -> Result<Identity> {
        self.get(&["me"]).await
    }

    pub async fn begin_login(&self, name: String) -> Result<DeviceCode> {
        self.post(&["device", "code"], &Naming { name, place: None }).await
    }

    /// Waits for the code to be confirmed, and returns the new token. A hub that restarts meanwhile is waited for.
    pub async fn finish_login(&self, code: DeviceCode) -> Result<String> {
        let (poll, began) = (DevicePoll { device_code: code.device_code }, tokio::time::Instant::now());
        loop {
            tokio::time::sleep(Duration::from_secs(code.interval.clamp(1, 30))).await;
            match self.post(&["device", "token"], &poll).await {
                Ok(DeviceOutcome { access_token: Some(token) }) => return Ok(token),
                Err(Failure::Upstream(_)) if began.elapsed().as_secs() < code.expires_in => {}
                outcome => _ = outcome?,
            }
        }
    }

    /// Opens a runner's link. The tunnel may be at another host, so it gets a ticket and not the token.
    pub async fn link(&self, runner: &str, tunnel: Option<&Endpoint>, yields: bool) -> Result<Socket> {
        let Ticket { ticket } = self.post(&["runners", runner, "tickets"], &TicketRequest { yields }).await?;
        let url = tunnel.unwrap_or(&self.endpoint).at(&["link"]);
        crate::connect(self.network(&url), url, Some(&ticket)).await
    }
}
