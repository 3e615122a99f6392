//! What a runner tells about its machine, and about the plans that are logged in on it.

mod claude;
mod openai;

use std::{fmt::Display, io::ErrorKind, path::PathBuf, sync::Arc, time::Duration};

use reqwest::{RequestBuilder, StatusCode};
use roost_gateway::{integrations::web_url, rest::Answer};
use roost_link::rest::CredentialStore;
use roost_model::network::Network;
use roost_proto::{Plan, Resources};
use roost_runtime::engine::{Program, Reporting};
use serde::de::DeserializeOwned;
use sysinfo::System;

use crate::{opencode::Client, site::Site};

/// Both endpoints are unofficial, and refuse those who ask more often.
const PLANS_EVERY: Duration = Duration::from_secs(300);
const RESOURCES_EVERY: Duration = Duration::from_secs(60);
const DEADLINE: Duration = Duration::from_secs(30);

/// `v2` gives the server that holds OpenCode's logins, if they are not in a file. With no hub to report to, `auto`
/// reads no login.
pub(crate) fn start(site: &Arc<Site>, v2: impl Fn() -> Option<Client> + Send + Sync + 'static) {
    let (for_claude, for_openai) = (site.clone(), site.clone());
    let reads = |mode| mode == Reporting::On || mode == Reporting::Auto && site.mount.link().is_some();
    let (claude, openai) = (site.settings.claude_usage, site.settings.openai_usage);
    if reads(claude) {
        site.spawn(async move {
            loop {
                publish(&for_claude, "claude", claude, claude::read(&for_claude).await).await;
            }
        });
    }
    if reads(openai) {
        site.spawn(async move {
            loop {
                for_openai.ready().await;
                publish(&for_openai, "openai", openai, openai::read(&for_openai, v2()).await).await;
            }
        });
    }
    if site.settings.reports_resources {
        site.spawn(keep_measuring(site.clone()));
    }
}

/// The file in which a program keeps its logins. The path may be relative.
pub(crate) fn login_file(store: CredentialStore, variable: impl Fn(&str) -> Option<String>) -> Option<PathBuf> {
    Some(match store {
        CredentialStore::Claude => {
            let usual = || Some(PathBuf::from(variable("HOME")?).join(".claude"));
            variable("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(usual)?.join(".credentials.json")
        }
        CredentialStore::OpenCode => {
            roost_proto::opencode_database(|name| variable(name).filter(|_| name != "OPENCODE_DB"))?
                .with_file_name("auth.json")
        }
    })
}

/// Returns when it is time to read again. After a failure the last plan stays, with its time.
async fn publish(site: &Site, provider: &str, mode: Reporting, read: Result<Plan, String>) {
    site.warning(
        provider,
        read.as_ref()
            .err()
            .filter(|_| mode == Reporting::On)
            .map(|why| format!("the {provider} plan's usage is not known: {why}")),
    );
    if let Ok(plan) = read {
        site.report.send_modify(|report| {
            report.plans.retain(|known| known.provider != provider);
            report.plans.push(Plan { provider: provider.into(), read_at: Some(jiff::Timestamp::now().into()), ..plan });
        });
    }
    tokio::time::sleep(PLANS_EVERY).await;
}

/// The token goes to this one address, and nothing that the server says is repeated.
async fn fetch<T: DeserializeOwned>(
    site: &Site,
    variable: &str,
    usual: &str,
    sign: impl FnOnce(RequestBuilder) -> RequestBuilder,
) -> Result<T, String> {
    let url = web_url(&site.variable(variable).unwrap_or(usual.into())).map_err(|why| format!("{variable}: {why}"))?;
    let client = Network::to(&url, |name| site.variable(name)).without_redirects().client()?;
    let answer = Answer::to(sign(client.get(url).timeout(DEADLINE))).await.map_err(|why| why.to_string())?;
    match answer.status {
        StatusCode::OK => serde_json::from_slice(&answer.body).map_err(|_| "the server's answer cannot be read".into()),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err("the login was refused; log in again".into()),
        status => Err(format!("the server answered {status}")),
    }
}

/// `None` if there is no such file.
fn login_on_disk<T: DeserializeOwned>(site: &Site, store: CredentialStore) -> Result<Option<T>, String> {
    let Some(file) = login_file(store, |name| site.variable(name)).map(|file| site.path(file)) else { return Ok(None) };
    match std::fs::read(&file) {
        Ok(bytes) => login_in(file.display(), &bytes).map(Some),
        Err(why) if why.kind() == ErrorKind::NotFound => Ok(None),
        Err(why) => Err(format!("{} cannot be read: {why}", file.display())),
    }
}

/// The parser's own words could quote a token, so only its position is passed on.
fn login_in<T: DeserializeOwned>(source: impl Display, bytes: &[u8]) -> Result<T, String> {
    let text = roost_bundle::text_of(bytes).map_err(|why| format!("{source} cannot be read: {why}"))?;
    serde_json::from_str(&text)
        .map_err(|why| format!("{source} is malformed at line {}, column {}", why.line(), why.column()))
}

fn has_expired(milliseconds: Option<f64>) -> bool {
    milliseconds.is_some_and(|end| end <= jiff::Timestamp::now().as_millisecond() as f64)
}

async fn keep_measuring(site: Arc<Site>) {
    let Ok(mut system) = System::new() else { return };
    let mut pause = sysinfo::MINIMUM_CPU_UPDATE_INTERVAL;
    system.refresh_cpu_usage();
    loop {
        tokio::time::sleep(std::mem::replace(&mut pause, RESOURCES_EVERY)).await;
        system.refresh_cpu_usage();
        system.refresh_memory();
        let disk =
            rustix::fs::statvfs(&site.dir).map(|disk| (disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize));
        let (disk_bytes, available_disk_bytes) = disk.unwrap_or_default();
        let resources = Resources {
            cpu_percent: system.global_cpu_usage().round().into(),
            cores: system.cpus().len() as u32,
            memory_bytes: system.total_memory(),
            available_memory_bytes: system.available_memory(),
            disk_bytes,
            available_disk_bytes,
            session_store_bytes: site
                .database_bytes()
                .filter(|_| matches!(site.settings.program, Program::OpenCode(_))),
        };
        site.report.send_modify(|report| report.resources = Some(resources));
    }
}
