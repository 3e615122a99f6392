//! Which calls run, which ask and which are blocked.
//!
//! The last rule that matches decides, and without one a call asks. Two things keep an allow rule from covering
//! more than the owner saw: it holds only for the tool definitions that it was made for, and unless it names an
//! argument it gives way to every `ask` or `deny` that does.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use crate::{Arguments, integrations::ToolDef};

/// What lets one shell command or path turn into another. In an allow rule, a wildcard does not stand for these.
const ESCAPES: [&str; 12] = [";", "&", "|", "$", "`", "<", ">", "(", ")", "\n", "\r", ".."];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Allow,
    #[serde(rename = "require_approval")]
    Ask,
    Deny,
}

impl Mode {
    /// As AgentPort's clients know it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "require_approval",
            Self::Deny => "deny",
        }
    }
}

/// A stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    pub mode: Mode,
    /// A glob.
    pub tool: String,
    /// Only tools that say they change nothing.
    pub read_only: bool,
    /// Globs that must all match, by argument. A dot reaches into an object.
    pub when: BTreeMap<String, String>,
    /// For an allow rule, the digests of the tools that it was made for, by name.
    pub(crate) pinned: BTreeMap<String, String>,
}

impl Rule {
    pub fn new(mode: Mode, tool: String, read_only: bool, when: BTreeMap<String, String>) -> Self {
        Self { mode, tool, read_only, when, pinned: BTreeMap::new() }
    }

    pub(crate) fn selects(&self, tool: &ToolDef) -> bool {
        let is_named = self.tool == "*"
            || self.tool == tool.name()
            || self.tool.contains(['*', '?']) && WildMatch::new(&self.tool).matches(tool.name());
        is_named && (!self.read_only || tool.is_read_only())
    }

    /// Whether this can decide a call of the tool. An allow rule says nothing of a tool that came after it.
    fn covers(&self, tool: &ToolDef) -> bool {
        match self.mode {
            Mode::Allow => self.pinned.contains_key(tool.name()),
            Mode::Ask | Mode::Deny => self.selects(tool),
        }
    }

    pub(crate) fn has_same_selector(&self, other: &Self) -> bool {
        (&self.tool, self.read_only, &self.when) == (&other.tool, other.read_only, &other.when)
    }

    fn accepts(&self, arguments: &Arguments) -> bool {
        self.when.iter().all(|(name, glob)| {
            let mut values = Vec::new();
            collect(arguments, name, &mut values);
            match self.mode {
                Mode::Allow => !values.is_empty() && values.iter().all(|value| is_within(value, glob)),
                Mode::Ask | Mode::Deny => {
                    values.iter().any(|value| WildMatch::new_case_insensitive(glob).matches(value.trim()))
                }
            }
        })
    }

    fn mode_of(&self, tool: &ToolDef) -> Mode {
        if self.mode == Mode::Allow && self.pinned.get(tool.name()) != Some(&tool.digest) {
            Mode::Ask
        } else {
            self.mode
        }
    }
}

/// The values at a dotted path as text, one for each item of a list on the way.
fn collect(fields: &Arguments, path: &str, found: &mut Vec<String>) {
    fn descend(value: Option<&Value>, rest: Option<&str>, found: &mut Vec<String>) {
        match (value, rest) {
            (Some(Value::Array(items)), _) => items.iter().for_each(|item| descend(Some(item), rest, found)),
            (Some(Value::Object(fields)), Some(rest)) => collect(fields, rest, found),
            (Some(Value::String(text)), None) => found.push(text.clone()),
            (Some(other), None) => found.push(other.to_string()),
            _ => found.push("null".into()),
        }
    }
    match path.split_once('.').filter(|_| !fields.contains_key(path)) {
        Some((name, rest)) => descend(fields.get(name), Some(rest), found),
        None => descend(fields.get(path), None, found),
    }
}

fn is_within(value: &str, glob: &str) -> bool {
    glob == "*"
        || WildMatch::new(glob).matches(value)
            && ESCAPES.iter().all(|escape| value.matches(escape).count() <= glob.matches(escape).count())
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = format!("{:?}", self.mode).to_lowercase();
        write!(f, "{mode} {}{}", self.tool, if self.read_only { ", if read-only" } else { "" })?;
        self.when.iter().try_for_each(|(name, glob)| write!(f, ", when {name}={glob}"))
    }
}

/// An installation's rules, oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Policy(pub Vec<Rule>);

impl Policy {
    pub(crate) fn decide(&self, tool: &ToolDef, arguments: &Arguments) -> Mode {
        let mut matching = self.0.iter().rev().filter(|rule| rule.covers(tool) && rule.accepts(arguments));
        let Some(last) = matching.next() else { return Mode::Ask };
        let exception =
            matching.find(|rule| !rule.when.is_empty()).filter(|_| last.mode == Mode::Allow && last.when.is_empty());
        exception.filter(|rule| rule.mode != Mode::Allow).unwrap_or(last).mode_of(tool)
    }

    /// What happens to a call that no rule about arguments matches.
    pub fn mode(&self, tool: &ToolDef) -> Mode {
        self.0
            .iter()
            .rev()
            .find(|rule| rule.when.is_empty() && rule.covers(tool))
            .map_or(Mode::Ask, |rule| rule.mode_of(tool))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn tool() -> ToolDef {
        ToolDef::new(rmcp::model::Tool::new("run", "", Arguments::new()), None)
    }

    fn rule(mode: Mode, when: Option<(&str, &str)>) -> Rule {
        let when = when.into_iter().map(|(name, glob)| (name.into(), glob.into())).collect();
        Rule { pinned: [("run".into(), tool().digest)].into(), ..Rule::new(mode, "r*".into(), false, when) }
    }

    fn decide(rules: &[Rule], arguments: Value) -> Mode {
        Policy(rules.into()).decide(&tool(), arguments.as_object().unwrap())
    }

    #[test]
    fn an_allowed_prefix_covers_no_chained_command_and_no_way_out_of_a_directory() {
        for (glob, value, mode) in [
            ("git status*", json!("git status -s"), Mode::Allow),
            ("git status*", json!("git status; rm x"), Mode::Ask),
            ("git status*", json!("git status $(rm x)"), Mode::Ask),
            ("git status*", json!("git status\nrm x"), Mode::Ask),
            ("ls * | head", json!("ls a | head"), Mode::Allow),
            ("ls * | head", json!("ls a | sh | head"), Mode::Ask),
            ("/srv/*", json!("/srv/../etc"), Mode::Ask),
            ("*@us.test", json!(["a@us.test", "b@us.test"]), Mode::Allow),
            ("*@us.test", json!(["a@us.test", "b@them.test"]), Mode::Ask),
            ("*@us.test", json!([]), Mode::Ask),
        ] {
            assert_eq!(
                decide(&[rule(Mode::Allow, Some(("a.b", glob)))], json!({"a": {"b": value}})),
                mode,
                "{glob} {value}"
            );
        }
    }

    #[test]
    fn a_blanket_allow_gives_way_to_a_rule_about_arguments() {
        let rules = [rule(Mode::Deny, Some(("to", "*@them.test"))), rule(Mode::Allow, None)];
        assert_eq!(decide(&rules, json!({"to": ["a@us.test", "B@THEM.TEST "]})), Mode::Deny);
        assert_eq!(decide(&rules, json!({"to": "a@us.test"})), Mode::Allow);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(23), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_rule_that_needs_no_owner_never_lets_a_call_run(
            rules in prop::collection::vec((0..3usize, prop::option::of("[ab*]{1,2}")), 0..6),
            (added, glob) in (1..3usize, prop::option::of("[ab*]{1,2}")),
            value in "[ab]{1,2}",
        ) {
            let make = |mode: usize, glob: &Option<String>| rule([Mode::Allow, Mode::Ask, Mode::Deny][mode], glob.as_deref().map(|glob| ("x", glob)));
            let mut rules: Vec<_> = rules.iter().map(|(mode, glob)| make(*mode, glob)).collect();
            let before = decide(&rules, json!({ "x": value }));
            let added = make(added, &glob);
            rules.retain(|rule| !rule.has_same_selector(&added));
            rules.push(added);
            let after = decide(&rules, json!({ "x": value }));
            prop_assert!(before == Mode::Allow || after != Mode::Allow);
        }
    }
}
