//! `roost deploy`, `deploy-status`, `promote` and `rollback`.

use std::time::Duration;

use roost_proto::{
    BuildStatus, Deploy, DeployRequest, DeploySettingsRequest, Deployment, DeploymentRequest, HubAgentRef, HubRef,
    PREVIEW, PRODUCTION, Promote, PromoteRequest, Rollback, RollbackRequest,
};

use super::WhichHub;
use crate::{
    caller,
    daemon::Daemon,
    error::{Error, Result},
    output::{self, Output},
};

#[derive(clap::Args)]
pub struct Target {
    /// The agent, by id or name [default: the active one]
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    #[command(flatten)]
    hub: WhichHub,
}

#[derive(clap::Args)]
struct Patience {
    /// How long to wait; a bare number is in milliseconds
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = crate::commands::eval::milliseconds)]
    timeout: Duration,
}

#[derive(clap::Args)]
struct Consent {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct DeployArgs {
    /// The branch to build [default: the production branch]
    #[arg(long)]
    branch: Option<String>,
    /// The environment, which is made if it is new
    #[arg(long, value_name = "NAME", default_value = PRODUCTION)]
    env: String,
    /// Wait for the build; exits 1 if it fails
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct StatusArgs {
    /// The deployment [default: list the agent's]
    #[arg(conflicts_with = "agent")]
    deploy_id: Option<String>,
    /// Wait for its build to end
    #[arg(long, requires = "deploy_id")]
    watch: bool,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct PromoteArgs {
    /// The environment whose active deployment is copied
    #[arg(long, value_name = "NAME", default_value = PREVIEW)]
    from_env: String,
    /// The environment that is to serve it
    #[arg(long, value_name = "NAME", default_value = PRODUCTION)]
    to_env: String,
    /// Activate this deployment in its own environment, and copy none
    #[arg(long, value_name = "ID", conflicts_with_all = ["from_env", "to_env", "agent"])]
    deploy_id: Option<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// The environment
    #[arg(long, value_name = "NAME", default_value = PRODUCTION)]
    env: String,
    /// The deployment to activate [default: the second latest that was built]
    #[arg(long, value_name = "ID")]
    deploy_id: Option<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
}

impl Target {
    fn hub(&self) -> Option<HubRef> {
        Some(self.hub.with(super::token()))
    }

    pub fn agent(&self) -> Option<HubAgentRef> {
        Some(HubAgentRef { hub: self.hub(), agent: self.agent.clone() })
    }
}

impl Consent {
    fn to(&self, what: &str) -> Result {
        match self.yes || caller::is_attended() && caller::ask(&format!("{what}? [y/N]"))?.starts_with(['y', 'Y']) {
            true => Ok(()),
            false if caller::is_attended() => Err(Error::new("nothing was changed")),
            false => Err(Error::new(format!("this needs confirmation: {what}?")).hint("pass --yes")),
        }
    }
}

fn standing(deployment: &Deployment) -> String {
    if deployment.active { "active".into() } else { output::name_of(deployment.status()) }
}

fn commit(deployment: &Deployment) -> Option<String> {
    deployment.commit.as_ref().map(|commit| format!("{commit:.7} {}", deployment.subject()))
}

/// Exits 1 if its build has failed.
fn show(out: Output, deployment: &Deployment, with_log: bool) -> Result {
    let id = &deployment.id;
    let next = match deployment.status() {
        BuildStatus::Queued | BuildStatus::Building => Some(format!("roost deploy-status {id} --watch")),
        BuildStatus::Ready if !deployment.active => Some(format!("roost promote --deploy-id {id}")),
        BuildStatus::Ready | BuildStatus::Failed => None,
    };
    out.result(deployment, || {
        let fields = output::fields([
            ("Branch", Some(deployment.branch.clone())),
            ("Commit", commit(deployment)),
            ("URL", deployment.active.then(|| deployment.url.clone())),
            ("Next", next),
        ]);
        let log: String = deployment.log.iter().filter(|_| with_log).map(|line| format!("\n  | {line}")).collect();
        let state = if deployment.status() == BuildStatus::Failed {
            "has failed".into()
        } else {
            format!("is {}", standing(deployment))
        };
        format!(
            "{id} {state} in {}\n  {}{}",
            deployment.environment,
            fields.replace('\n', "\n  "),
            output::harmless(&log)
        )
    })?;
    deployment.error.as_ref().map_or(Ok(()), |why| Err(Error::new(why).hint("what was serving goes on serving")))
}

async fn finished(
    daemon: &Daemon,
    target: &Target,
    mut deployment: Deployment,
    patience: Patience,
) -> Result<Deployment> {
    let (id, limit) = (deployment.id.clone(), patience.timeout);
    let waiting = async {
        while !deployment.is_finished() {
            let request = DeploymentRequest { hub: target.hub(), id: id.clone(), wait: true };
            match daemon.deployments().get(request).await {
                // The build outlasts a hub that restarts, or a replica that dies.
                Err(status) if status.code() == tonic::Code::Aborted => {
                    tokio::time::sleep(Duration::from_secs(1)).await
                }
                found => deployment = found?.into_inner(),
            }
        }
        Ok(deployment)
    };
    let late = |_| {
        Error::new(format!("{id} has not finished within {}", humantime::format_duration(limit)))
            .hint(format!("it goes on; follow it with `roost deploy-status {id} --watch`"))
    };
    tokio::time::timeout(limit, waiting).await.map_err(late)?
}

pub async fn deploy(out: Output, DeployArgs { branch, env, wait, patience, consent, target }: DeployArgs) -> Result {
    let daemon = Daemon::connect().await?;
    if let Some(branch) = branch.as_deref().filter(|_| env.trim().eq_ignore_ascii_case(PRODUCTION)) {
        let request = DeploySettingsRequest { agent: target.agent(), call: None };
        let usual = daemon.deployments().settings(request).await?.into_inner().production_branch;
        if branch.trim().trim_start_matches("refs/heads/") != usual {
            consent.to(&format!("Deploy {branch} to production, whose branch is {usual}"))?;
        }
    }
    let request = DeployRequest { agent: target.agent(), call: Some(Deploy { branch, environment: Some(env) }) };
    let mut deployment = daemon.deployments().deploy(request).await?.into_inner();
    if wait {
        output::note(format_args!("Building {} as {}", deployment.branch, deployment.id));
        deployment = finished(&daemon, &target, deployment, patience).await?;
    }
    show(out, &deployment, true)
}

pub async fn status(out: Output, StatusArgs { deploy_id, watch, patience, target }: StatusArgs) -> Result {
    let daemon = Daemon::connect().await?;
    let Some(id) = deploy_id else {
        let all = daemon.deployments().list(target.agent().unwrap_or_default()).await?.into_inner().deployments;
        let headings = ["ID", "ENVIRONMENT", "STATUS", "STARTED", "BRANCH", "COMMIT"];
        return out.list(
            &all,
            headings,
            |one| {
                let (id, environment, branch) = (one.id.clone(), one.environment.clone(), one.branch.clone());
                [id, environment, standing(one), output::ago(one.created_at), branch, commit(one).unwrap_or_default()]
            },
            "Nothing has been deployed; `roost deploy` does that.",
        );
    };
    let found = daemon.deployments().get(DeploymentRequest { hub: target.hub(), id, wait: false }).await?.into_inner();
    show(out, &if watch { finished(&daemon, &target, found, patience).await? } else { found }, true)
}

pub async fn promote(out: Output, PromoteArgs { from_env, to_env, deploy_id, consent, target }: PromoteArgs) -> Result {
    let mut deployments = Daemon::connect().await?.deployments();
    let promoted = match deploy_id {
        Some(id) => {
            consent.to(&format!("Activate {id}"))?;
            deployments.activate(DeploymentRequest { hub: target.hub(), id, wait: false }).await?
        }
        None => {
            consent.to(&format!("Promote the active deployment of {from_env} to {to_env}"))?;
            let call = Some(Promote { from: Some(from_env), to: Some(to_env) });
            deployments.promote(PromoteRequest { agent: target.agent(), call }).await?
        }
    };
    show(out, promoted.get_ref(), false)
}

pub async fn rollback(out: Output, RollbackArgs { env, deploy_id, consent, target }: RollbackArgs) -> Result {
    consent.to(&format!("Roll {env} back to {}", deploy_id.as_deref().unwrap_or("its second latest deployment")))?;
    let request = RollbackRequest {
        agent: target.agent(),
        call: Some(Rollback { environment: Some(env), deployment: deploy_id }),
    };
    show(out, Daemon::connect().await?.deployments().rollback(request).await?.get_ref(), false)
}
