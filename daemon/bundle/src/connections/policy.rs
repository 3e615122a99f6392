//! policy.json: which requests are confirmed or refused, and which fields are kept from the model.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::{Problem, loader::File, tools::Confirm};

const METHODS: [&str; 8] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", "*"];
const GUARDING_FIELDS: [&str; 3] = ["confirm", "thresholds", "fieldRestrictions"];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    endpoints: IndexMap<String, Rule>,
    field_restrictions: Vec<Restriction>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Rule {
    returns: Vec<String>,
    intent: Option<String>,
    confirm: Option<Confirm>,
    reason: Option<String>,
    thresholds: Vec<Threshold>,
}

#[derive(Clone, Debug, Deserialize)]
struct Threshold {
    field: String,
    above: f64,
    escalate: Confirm,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Restriction {
    entity: String,
    pub field: String,
    policy: Secrecy,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Secrecy {
    NeverRetrieve,
    RetrieveButRedact,
    /// No local caller has a role.
    RoleGated,
}

impl Restriction {
    /// Whether scripts still get the field, and a model sees that it is there.
    pub fn only_redacts(&self) -> bool {
        self.policy == Secrecy::RetrieveButRedact
    }
}

#[derive(Debug, PartialEq)]
pub enum Ruling {
    Read,
    Write,
    /// A write that no rule covers.
    Unlisted,
    /// With the reason that the policy gives.
    Confirm(Option<String>),
    Refuse(String),
}

/// As servers may read them: in any case, and without empty segments or `;parameters`.
fn segments(path: &str) -> impl Iterator<Item = String> {
    let path = path.split('?').next().unwrap_or_default();
    path.split('/')
        .map(|segment| segment.split(';').next().unwrap_or_default().trim().to_lowercase())
        .filter(|segment| !segment.is_empty())
}

/// How many characters of the template match literally, if it matches.
fn fit(template: &str, path: &[String]) -> Option<usize> {
    let wanted: Vec<_> = segments(template).collect();
    let fit_one = |(wanted, given): (&String, &String)| match wanted.split_once('{').zip(wanted.rsplit_once('}')) {
        Some(((before, _), (_, after))) => given
            .strip_prefix(before)?
            .strip_suffix(after)
            .filter(|value| !value.is_empty())
            .map(|_| before.len() + after.len()),
        None if wanted.starts_with(':') => Some(0),
        None => (wanted == given).then_some(wanted.len() + 1),
    };
    (wanted.len() == path.len()).then(|| wanted.iter().zip(path).map(fit_one).sum()).flatten()
}

/// The field that a name differs from only in case, punctuation or a last `s`.
fn meant_by(name: &str) -> Option<&'static str> {
    let bare = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "").trim_end_matches('s').to_owned();
    GUARDING_FIELDS.into_iter().find(|field| *field != name && bare(field) == bare(name))
}

impl Policy {
    pub(super) fn of(file: &File) -> Result<Self, Problem> {
        let policy: Self = file.json()?;
        let is_endpoint = |key: &&String| {
            key.trim()
                .split_once(char::is_whitespace)
                .is_some_and(|(method, _)| METHODS.contains(&&*method.to_uppercase()))
        };
        // Rules under a misspelt name would hold nothing back, and nobody would know.
        let fields: IndexMap<String, Value> = file.json()?;
        let has_rules =
            |value: &Value| value.as_object().is_some_and(|rules| rules.keys().any(|key| is_endpoint(&key)));
        let is_astray =
            |(name, value): &(&String, &Value)| is_endpoint(name) || *name != "endpoints" && has_rules(value);
        if let Some((name, _)) = fields.iter().find(is_astray) {
            return Err(file.problem_with(name, format!("`{name}` would be ignored; rules go under `endpoints`")));
        }
        let rules = fields.get("endpoints").and_then(Value::as_object).into_iter().flat_map(|rules| rules.values());
        let in_rules = rules.filter_map(Value::as_object).flat_map(|rule| rule.keys());
        if let Some((name, meant)) = fields.keys().chain(in_rules).find_map(|name| Some((name, meant_by(name)?))) {
            return Err(file.problem_with(name, format!("`{name}` would be ignored; write `{meant}`")));
        }
        match policy.endpoints.keys().find(|key| !is_endpoint(key)) {
            Some(key) => {
                Err(file
                    .problem_with(key, format!("`{key}` is not an endpoint; write one such as `POST /orders/{{id}}`")))
            }
            None => Ok(policy),
        }
    }

    /// The closest rule. `path` is decoded, and starts after the base URL.
    fn rule(&self, method: &str, path: &str) -> Option<&Rule> {
        let path: Vec<_> = segments(path).collect();
        let fitting = self.endpoints.iter().filter_map(|(key, rule)| {
            let (listed, template) = key.trim().split_once(char::is_whitespace)?;
            let closeness = fit(template, &path).filter(|_| listed == "*" || listed.eq_ignore_ascii_case(method))?;
            Some(((closeness, rule.confirm), rule))
        });
        fitting.max_by_key(|(rank, _)| *rank).map(|(_, rule)| rule)
    }

    pub fn decide(&self, method: &str, path: &str, body: Option<&Value>) -> Ruling {
        let rule = self.rule(method, path);
        let reads = METHODS[..3].contains(&method) || rule.is_some_and(|rule| rule.intent.as_deref() == Some("read"));
        let Some(rule) = rule else { return if reads { Ruling::Read } else { Ruling::Unlisted } };
        if !rule.thresholds.is_empty() && body.is_some_and(Value::is_string) {
            return Ruling::Refuse("the policy has thresholds for this request, so its body must be JSON".into());
        }
        let passed = rule
            .thresholds
            .iter()
            .filter(|threshold| body.is_some_and(|body| threshold.is_passed(body, &threshold.field)));
        let strictest = passed
            .max_by_key(|threshold| threshold.escalate)
            .filter(|threshold| Some(threshold.escalate) > rule.confirm);
        let reason =
            strictest.map(|it| format!("`{}` is above {}", it.field, it.above)).into_iter().chain(rule.reason.clone());
        let reason = Some(reason.collect::<Vec<_>>().join("; ")).filter(|reason| !reason.is_empty());
        let refuse = |what: &str| {
            Ruling::Refuse(
                reason.iter().fold(format!("the connection's policy {what}"), |said, why| format!("{said}: {why}")),
            )
        };
        match strictest.map(|threshold| threshold.escalate).or(rule.confirm) {
            Some(Confirm::Never) => refuse(&format!("forbids {method} {path}")),
            Some(Confirm::Review) => refuse(&format!("leaves {method} {path} to a person's review")),
            _ if reads => Ruling::Read,
            Some(Confirm::Yes) => Ruling::Confirm(reason),
            Some(Confirm::No) | None => Ruling::Write,
        }
    }

    /// Those of the entities that an endpoint returns, or all if it does not say.
    pub fn restrictions(&self, method: &str, path: &str) -> Vec<&Restriction> {
        let returns = self.rule(method, path).map_or(&[][..], |rule| &rule.returns);
        let applies = |entity: &str| returns.is_empty() || returns.iter().any(|name| name.eq_ignore_ascii_case(entity));
        self.field_restrictions.iter().filter(|restriction| applies(&restriction.entity)).collect()
    }
}

impl Threshold {
    /// Servers read numbers out of text and take lists, so this does too. What is no number cannot be shown to be below.
    fn is_passed(&self, value: &Value, path: &str) -> bool {
        let (first, rest) = path.split_once('.').unwrap_or((path, ""));
        match value {
            Value::Null => false,
            Value::Array(items) if let Ok(index) = first.parse::<usize>() => {
                items.get(index).is_some_and(|item| self.is_passed(item, rest))
            }
            Value::Array(items) => items.iter().any(|item| self.is_passed(item, path)),
            Value::Object(fields) if !path.is_empty() => {
                fields.iter().any(|(name, field)| name.eq_ignore_ascii_case(first) && self.is_passed(field, rest))
            }
            Value::String(_) if !path.is_empty() => true,
            _ if !path.is_empty() => false,
            other => !other
                .as_f64()
                .or_else(|| other.as_str()?.trim().parse().ok())
                .is_some_and(|number| number <= self.above),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_spelling_of_a_forbidden_path_is_allowed(path in "/{0,2}[uU]sers(;v=1)?/{1,2}[a-z0-9]{1,4}/{1,2}[bB][aA]n/{0,2}") {
            let endpoints = serde_json::json!({"POST /users/{id}/{verb}": {}, "post  users/{id}/ban": {"confirm": "never"}});
            let policy: Policy = serde_json::from_value(serde_json::json!({ "endpoints": endpoints })).unwrap();
            prop_assert!(matches!(policy.decide("POST", &path, None), Ruling::Refuse(_)));
            prop_assert_eq!(policy.decide("POST", &path.to_lowercase().replace("ban", "greet"), None), Ruling::Write);
        }
    }
}
