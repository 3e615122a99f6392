//! From the flags and variables of `roost run` to its request.

use std::time::Duration;

use roost_proto::{Level, LinkRequest, Reporting, RunRequest};

use super::{Args, HubFlags};
use crate::{
    caller,
    commands::has_unit,
    error::{Context, Error, Result},
    hub::{self, variable},
    output,
};

/// A flag's value, or else its variable's, with the one that it is.
fn given(flag: &str, value: Option<String>) -> Option<(String, String)> {
    value.map(|value| (value, format!("--{flag}"))).or_else(|| variable(&flag.to_uppercase().replace('-', "_")))
}

fn count(text: &str) -> Option<u32> {
    text.parse().ok().filter(|count| *count > 0)
}

fn with_unit(text: &str) -> Option<Duration> {
    // `6M` may be meant as months, and must not be taken for minutes.
    humantime::parse_duration(&text.to_lowercase()).ok().filter(|span| !span.is_zero() && !has_unit(text, "M"))
}

fn seconds(text: &str) -> Option<Duration> {
    text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(|| with_unit(text))
}

fn mode(text: &str) -> Option<Reporting> {
    Reporting::from_str_name(&format!("REPORTING_{}", text.to_uppercase()))
}

fn is_on(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "on" | "true" | "1" => Some(true),
        "off" | "false" | "0" => Some(false),
        _ => None,
    }
}

/// Reads settings of which a bad value costs a warning.
struct Lenient {
    is_silent: bool,
}

impl Lenient {
    fn read<T>(
        &self,
        flag: &str,
        value: Option<String>,
        parse: impl Fn(&str) -> Option<T>,
        wanted: &str,
        instead: &str,
    ) -> Option<T> {
        let (text, source) = given(flag, value)?;
        let parsed = parse(text.trim());
        if parsed.is_none() && !self.is_silent {
            output::warn(format_args!("{source} is `{text}`, and must be {wanted}; {instead}"));
        }
        parsed
    }
}

impl HubFlags {
    /// A login alone links nothing, since a link gives the organisation's operators a shell here. Scripts that were
    /// written for Evident expect it to.
    fn link(&self) -> Option<LinkRequest> {
        if self.agent.is_some() {
            output::warn("--agent is deprecated; use --runner");
        }
        let (hub, tunnel) = (self.address.with(hub::credential().map(|(token, _)| token)), self.address.tunnel());
        let (runner, marker) = (self.runner.clone().or(self.agent.clone()), self.credential_sync_marker.clone());
        let is_asked = [&hub.endpoint, &hub.token, &tunnel, &marker].iter().any(|given| given.is_some())
            || runner.is_some()
            || self.restore_runner_credentials
            || !self.enable_file_sync_to.is_empty();
        (is_asked || caller::is_named(&["evident"])).then(|| LinkRequest {
            hub: Some(hub),
            tunnel,
            runner: runner.flatten(),
            file_dirs: self.enable_file_sync_to.clone(),
            restore_credentials: self.restore_runner_credentials,
            credential_sync_marker: marker,
            is_optional: !is_asked,
        })
    }
}

impl Args {
    pub(super) fn level(&self) -> Level {
        let flag = self.log_level.clone().or(self.verbose.then(|| "debug".into()));
        let parse = |text: &str| Level::from_str_name(&format!("LEVEL_{}", text.to_uppercase()));
        Lenient { is_silent: false }
            .read("log-level", flag, parse, "debug, info, warn or error", "using info")
            .unwrap_or_default()
    }

    pub(super) fn into_request(self, level: Level) -> Result<RunRequest> {
        let (Self { opencode, reports, .. }, lenient) = (&self, Lenient { is_silent: level == Level::Error });
        let opencode_v2 = match given("opencode-version", opencode.opencode_version.clone()).filter(|_| !self.acp) {
            Some((text, _)) if ["v2", "2"].contains(&text.trim().to_lowercase().as_str()) => true,
            Some((text, source)) if !["v1", "1"].contains(&text.trim().to_lowercase().as_str()) => {
                return Err(Error::new(format!("{source} is `{text}`, and must be v1 or v2")));
            }
            _ => false,
        };
        let idle_timeout = self.idle_timeout.as_ref().map(|text| {
            seconds(text.trim()).ok_or_else(|| {
                Error::new(format!("--idle-timeout is `{text}`, and must be seconds, or have a unit as in 5m"))
            })
        });
        let (number, span) = ("a whole number from 1 up", "a number and a unit, as in 7d");
        let reporting = |flag, value: &Option<String>| {
            lenient.read(flag, value.clone(), mode, "auto, on or off", "using auto").unwrap_or_default().into()
        };
        let resources = lenient.read(
            "resource-usage-reporting",
            reports.no_resource_usage_reporting.then(|| "off".into()),
            is_on,
            "on or off",
            "using on",
        );
        let has_litestream_files =
            opencode.litestream_pid_file.is_some() || opencode.session_db_no_replicate_marker.is_some();
        if has_litestream_files && opencode.litestream_config.is_none() && !lenient.is_silent {
            output::warn("there is no --litestream-config, so nothing is replicated");
        }
        let umask = rustix::process::umask(rustix::fs::Mode::RWXO);
        rustix::process::umask(umask);
        let own = std::env::current_exe().cannot("find the roost program")?.display().to_string();
        Ok(RunRequest {
            caller: Some(caller::caller()?),
            foreground: self.foreground || !self.detach && (caller::has_borrowed_name() || std::process::id() == 1),
            umask: umask.bits() as _,
            opencode_v2,
            port: opencode.port.map(Into::into),
            start_timeout: lenient
                .read("opencode-start-timeout", self.opencode_start_timeout.clone(), seconds, "seconds", "using 180")
                .map(Into::into),
            idle_timeout: idle_timeout.transpose()?.map(Into::into),
            max_active_sessions: lenient.read(
                "max-active-sessions",
                self.max_active_sessions.clone(),
                count,
                number,
                "there is no limit",
            ),
            tools: if self.tools { vec![own, "mcp".into()] } else { Vec::new() },
            config_overlay: opencode.opencode_config_overlay.clone(),
            opencode_pid_file: opencode.opencode_pid_file.clone(),
            cleanup_max_age: lenient
                .read(
                    "session-cleanup-max-age",
                    opencode.session_cleanup_max_age.clone(),
                    with_unit,
                    span,
                    "it is ignored",
                )
                .map(Into::into),
            cleanup_max_count: lenient.read(
                "session-cleanup-max-count",
                opencode.session_cleanup_max_count.clone(),
                count,
                number,
                "it is ignored",
            ),
            cleanup_interval: lenient
                .read(
                    "session-cleanup-interval",
                    opencode.session_cleanup_interval.clone(),
                    with_unit,
                    span,
                    "using 1h",
                )
                .map(Into::into),
            litestream_config: opencode.litestream_config.clone(),
            litestream_pid_file: opencode.litestream_pid_file.clone(),
            no_replicate_marker: opencode.session_db_no_replicate_marker.clone(),
            restore_session_db: opencode.restore_session_db,
            claude_usage: reporting("claude-usage-reporting", &reports.claude_usage_reporting),
            openai_usage: reporting("openai-usage-reporting", &reports.openai_usage_reporting),
            no_resource_usage: resources == Some(false),
            link: self.hub.link(),
            name: self.name,
            conversation: self.conversation,
            acp: self.command,
        })
    }
}
