//! `roost tools allow`, `ask`, `deny` and `rules`.

use roost_proto::{Effect, Rule, RuleRef};

use super::{owner::Proof, pair};
use crate::{
    daemon::Daemon,
    error::{Error, Result},
    output::{self, Output},
    settings::Settings,
};

const TOOLS_NAMED: usize = 10;

#[derive(clap::Args)]
pub struct NewRule {
    /// The integration's id
    #[arg(long, value_name = "ID")]
    integration: String,
    /// Which of its tools
    #[arg(long, value_name = "GLOB", default_value = "*")]
    tool: String,
    /// Only tools that say they change nothing
    #[arg(long)]
    read_only: bool,
    /// Only calls whose argument matches; a dot reaches into an object; may be repeated
    #[arg(long, value_name = "ARG=GLOB", value_parser = pair)]
    when: Vec<(String, String)>,
    #[command(flatten)]
    proof: Proof,
}

#[derive(clap::Args)]
pub struct Rules {
    /// Only this integration's
    #[arg(long, value_name = "ID")]
    integration: Option<String>,
    /// Remove the rule with this number
    #[arg(long, value_name = "NUMBER", requires = "integration")]
    remove: Option<u32>,
    #[command(flatten)]
    proof: Proof,
}

/// A rule made here would not hold for calls that go elsewhere, though it would seem to.
async fn own_gateway() -> Result<Daemon> {
    match Settings::instance()?.url {
        Some(url) => Err(Error::new(format!("Calls go to {url}, whose rules are set there."))
            .hint("`roost auth set-instance-url local` goes back to this machine's")),
        None => Daemon::connect().await,
    }
}

pub async fn add(
    out: Output,
    effect: Effect,
    NewRule { integration, tool, read_only, when, proof }: NewRule,
) -> Result {
    let rule =
        Rule { integration, number: 0, effect: effect.into(), tool, read_only, when: when.iter().cloned().collect() };
    if rule.when.len() < when.len() {
        return Err(Error::new("--when names an argument twice; make a rule for each"));
    }
    let covered =
        proof.when_needed(&own_gateway().await?, async |daemon| daemon.tools().add_rule(rule.clone()).await).await?;
    out.result(&covered, || {
        let more = if covered.tools.len() > TOOLS_NAMED { ", …" } else { "" };
        let named = covered.tools[..covered.tools.len().min(TOOLS_NAMED)].join(", ");
        output::harmless(&format!("The rule covers {}: {named}{more}", output::count(covered.tools.len(), "tool")))
            .into()
    })
}

pub async fn rules(out: Output, Rules { integration, remove, proof }: Rules) -> Result {
    let (daemon, which) = (own_gateway().await?, RuleRef { integration, number: remove.unwrap_or_default() });
    if remove.is_some() {
        proof.when_needed(&daemon, async |daemon| daemon.tools().remove_rule(which.clone()).await).await?;
    }
    let row = |rule: &Rule| {
        let mut conditions: Vec<_> = rule
            .when
            .iter()
            .map(|(name, glob)| format!("{name}={glob}"))
            .chain(rule.read_only.then(|| "read-only".into()))
            .collect();
        conditions.sort();
        [
            rule.integration.clone(),
            rule.number.to_string(),
            output::name_of(rule.effect()),
            rule.tool.clone(),
            conditions.join(", "),
        ]
    };
    let rules = daemon.tools().rules(which).await?.into_inner().rules;
    out.list(
        &rules,
        ["INTEGRATION", "NUMBER", "EFFECT", "TOOL", "WHEN"],
        row,
        "There are no rules, so every tool asks.",
    )
}
