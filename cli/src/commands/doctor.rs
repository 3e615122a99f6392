//! `roost doctor`: what the daemon finds, and what only the command can see.

use std::env;

use roost_proto::{Diagnosis, Empty, Finding, Home, VERSION};

use crate::{
    daemon::Daemon,
    error::{Error, Result},
    output::{self, Output, Paint, Stream},
    service::Installed,
};

/// Another `roost` that a shell would run in place of this one.
fn shadowed() -> Option<Finding> {
    let first = env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join("roost")).find(|file| file.is_file())?;
    (first.canonicalize().ok()? != env::current_exe().ok()?.canonicalize().ok()?).then(|| {
        Finding::ill("program", format!("another roost is first on PATH: {}", first.display()), "remove one of the two")
    })
}

fn of_service() -> Option<Finding> {
    let gone = Installed::read(&Home::from_env().ok()?).ok()??.missing_file()?;
    Some(Finding::ill("service", format!("{} is missing", gone.display()), "run `roost service install` again"))
}

async fn of_daemon() -> Result<Vec<Finding>> {
    let daemon = Daemon::connect().await?;
    let version = daemon.status().await?.version;
    if version != VERSION {
        return Ok(vec![Finding::ill(
            "daemon",
            format!("it is {version}, and roost is {VERSION}"),
            "run `roost daemon restart`",
        )]);
    }
    Ok(daemon.data().doctor(Empty {}).await?.into_inner().findings)
}

fn describe(Finding { subject, ok, detail, advice }: &Finding) -> String {
    let mark = if *ok { "ok     ".into() } else { Stream::Out.paint(Paint::Warning, "problem") };
    let advice = advice.as_ref().map(|advice| format!("\n{advice}")).unwrap_or_default();
    format!("{mark}  {}", output::harmless(&format!("{subject}: {detail}{advice}")).replace('\n', "\n         "))
}

pub async fn run(out: Output) -> Result {
    let unreached = |why: Error| vec![Finding::ill("daemon", why, "put that right, then run `roost daemon start`")];
    let findings: Vec<_> =
        shadowed().into_iter().chain(of_service()).chain(of_daemon().await.unwrap_or_else(unreached)).collect();
    let diagnosis = Diagnosis { ok: findings.iter().all(|finding| finding.ok), findings };
    out.result(&diagnosis, || diagnosis.findings.iter().map(describe).collect::<Vec<_>>().join("\n"))?;
    if diagnosis.ok { Ok(()) } else { Err(Error::Reported) }
}
