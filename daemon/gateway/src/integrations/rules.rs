//! Changing an installation's policy.

use std::sync::Arc;

use roost_store::{Batch, Key};

use super::Installation;
use crate::{
    Failure, Result, Verified, detached,
    policy::{Mode, Policy, Rule},
};

pub(super) fn key(uid: &str) -> Key {
    Key::new("policy").text(uid)
}

impl Installation {
    /// Returns the names of the tools that the rule covers.
    pub(crate) async fn add_rule(self: &Arc<Self>, mut rule: Rule, owner: Option<&Verified>) -> Result<Vec<String>> {
        let (all, id) = (self.tools().await?, &self.listing.id);
        let covered: Vec<_> = all.tools.iter().filter(|tool| rule.selects(tool)).cloned().collect();
        // A misspelt rule would block nothing, and nobody would know.
        if covered.is_empty() && (rule.tool != "*" || rule.mode == Mode::Allow) {
            let kind = if rule.read_only { "read-only tool" } else { "tool" };
            return Err(Failure::Invalid(format!("no {kind} of {id} matches `{}`", rule.tool)));
        }
        for argument in rule.when.keys() {
            let names = [argument.as_str(), argument.split('.').next().unwrap_or_default()];
            let mut declared = covered.iter().map(|tool| tool.spec.input_schema.get("properties"));
            if !declared.any(|properties| {
                properties.is_none_or(|properties| names.iter().any(|name| properties.get(name).is_some()))
            }) {
                return Err(Failure::Invalid(format!(
                    "no tool of {id} that matches `{}` has an argument `{argument}`",
                    rule.tool
                )));
            }
        }
        if rule.mode == Mode::Allow {
            rule.pinned = covered.iter().map(|tool| (tool.name().to_owned(), tool.digest.clone())).collect();
        }
        let (names, is_owner) = (covered.iter().map(|tool| tool.name().to_owned()).collect(), owner.is_some());
        self.change_policy(move |rules| {
            let lifts = |old: &Rule| {
                old.mode == Mode::Deny && (old.has_same_selector(&rule) || covered.iter().any(|tool| old.selects(tool)))
            };
            if !is_owner && (rule.mode == Mode::Allow || rule.mode == Mode::Ask && rules.iter().any(lifts)) {
                return Err(loosening());
            }
            rules.retain(|old| !old.has_same_selector(&rule));
            rules.push(rule);
            Ok(names)
        })
        .await
    }

    /// Allows one tool, in the definition that the owner was asked about.
    pub(crate) async fn allow_as_approved(self: &Arc<Self>, tool: &str, digest: &str, _: &Verified) -> Result<()> {
        let rule = Rule {
            pinned: [(tool.into(), digest.into())].into(),
            ..Rule::new(Mode::Allow, tool.into(), false, Default::default())
        };
        self.change_policy(move |rules| {
            rules.retain(|old| !old.has_same_selector(&rule));
            rules.push(rule);
            Ok(())
        })
        .await
    }

    /// `number` counts from 1.
    pub(crate) async fn remove_rule(self: &Arc<Self>, number: usize, owner: Option<&Verified>) -> Result<Rule> {
        let (is_owner, id) = (owner.is_some(), self.listing.id.clone());
        self.change_policy(move |rules| match rules.get(number.wrapping_sub(1)) {
            None => Err(Failure::NotFound(format!("{id} has no rule {number}; see `roost tools rules`"))),
            Some(rule) if !is_owner && rule.mode != Mode::Allow => Err(loosening()),
            Some(_) => Ok(rules.remove(number - 1)),
        })
        .await
    }

    async fn change_policy<T: Send + 'static>(
        self: &Arc<Self>,
        edit: impl FnOnce(&mut Vec<Rule>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        detached(async move {
            let _changing = this.changing.lock().await;
            this.check_open()?;
            let mut policy = Policy::clone(&this.policy());
            let outcome = edit(&mut policy.0)?;
            this.shared.store.commit(Batch::new().put(key(&this.listing.uid), &policy)).await?;
            *this.policy.write() = policy.into();
            Ok(outcome)
        })
        .await
    }
}

fn loosening() -> Failure {
    Failure::NotOwner("this loosens the policy, so it needs the owner's passphrase".into())
}
