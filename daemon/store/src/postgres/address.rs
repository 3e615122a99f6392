//! Where a PostgreSQL server is, and whether it is reached with TLS.

use std::net::IpAddr;

use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::ConfigVerifierExt;
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, Result};

pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Address {
    /// A server on another machine is held to its certificate, unless the URL says `sslmode=disable`.
    pub fn parse(url: &str) -> Result<Self> {
        let url = ["verify-full", "verify-ca"]
            .iter()
            .fold(url.trim().to_owned(), |url, mode| url.replace(&format!("sslmode={mode}"), "sslmode=require"));
        // The parser's own message could quote a password.
        let mut config: Config = url
            .parse()
            .map_err(|_| Error::Database("its URL is not of the form postgres://USER:PASSWORD@HOST/NAME".into()))?;
        let is_here = |host: &Host| match host {
            Host::Tcp(name) => {
                name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
            }
            Host::Unix(_) => true,
        };
        let is_plain = config.get_ssl_mode() == SslMode::Disable
            || config.get_ssl_mode() == SslMode::Prefer && config.get_hosts().iter().all(is_here);
        config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
        let tls = match is_plain {
            #[expect(deprecated, reason = "the provider is the one that the daemon has installed")]
            true => ClientConfig::builder().with_root_certificates(RootCertStore::empty()).with_no_client_auth(),
            false => ClientConfig::with_platform_verifier().map_err(|why| Error::Database(why.to_string()))?,
        };
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }
}
