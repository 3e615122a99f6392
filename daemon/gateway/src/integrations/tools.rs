//! An integration's tools, as they are kept so that listing them starts nothing.

use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::wording::{IN_NAME, Wording};
use crate::{Failure, Result, digest_of, openapi::Operation};

pub(crate) const MAX_TOOLS: usize = 20_000;
const MAX_NAME_CHARS: usize = 200;
const PROBLEMS_TOLD: usize = 5;

/// A stored format.
#[derive(Serialize, Deserialize)]
pub struct ToolDef {
    pub spec: rmcp::model::Tool,
    /// Changes with anything that the tool says about itself.
    pub(crate) digest: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) operation: Option<Operation>,
    #[serde(skip)]
    validator: OnceLock<std::result::Result<Validator, String>>,
}

impl ToolDef {
    pub(crate) fn new(spec: rmcp::model::Tool, operation: Option<Operation>) -> Self {
        let digest = digest_of(json!([spec.name, spec.description, spec.input_schema, spec.annotations, operation]));
        Self { spec, digest, operation, validator: OnceLock::new() }
    }

    /// A tool of another gateway.
    pub(super) fn foreign(spec: rmcp::model::Tool) -> Self {
        Self { spec, digest: String::new(), operation: None, validator: OnceLock::new() }
    }

    pub fn unknown(integration: &str, name: &str) -> Failure {
        Failure::NotFound(format!("Tool '{name:.200}' not found in integration '{integration}'."))
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn description(&self) -> &str {
        self.spec.description.as_deref().unwrap_or_default()
    }

    pub fn is_read_only(&self) -> bool {
        self.spec.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true))
    }

    fn compile(&self) -> std::result::Result<Validator, String> {
        if self.spec.input_schema.get("type").is_some_and(|kind| kind != "object") {
            return Err("its arguments are not an object".into());
        }
        let mut schema = Value::Object((*self.spec.input_schema).clone());
        drop_foreign_patterns(&mut schema);
        jsonschema::options()
            .should_validate_formats(false)
            .build(&schema)
            .map_err(|why| format!("its schema is unusable: {:.200}", why.to_string()))
    }

    pub(crate) fn validate(&self, arguments: &Value) -> std::result::Result<(), String> {
        let validator = self.validator.get_or_init(|| self.compile()).as_ref()?;
        let describe =
            |error: jsonschema::ValidationError| match error.instance_path().to_string().trim_start_matches('/') {
                "" => format!("{:.300}", error.masked_with("the arguments").to_string()),
                path => format!("{:.300}", error.masked_with(format!("`{path}`")).to_string()),
            };
        let mut problems: Vec<_> = validator.iter_errors(arguments).take(PROBLEMS_TOLD).map(describe).collect();
        problems.extend(
            was_rounded(arguments)
                .then(|| "a whole number is beyond 64 bits and would be rounded; send it as a string".into()),
        );
        if problems.is_empty() {
            Ok(())
        } else {
            Err(format!("invalid arguments for {}: {}", self.name(), problems.join("; ")))
        }
    }
}

/// Servers write patterns in their own language's dialect. One that cannot be read here is theirs to check.
fn drop_foreign_patterns(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(drop_foreign_patterns),
        Value::Object(fields) => fields.retain(|key, field| {
            drop_foreign_patterns(field);
            key != "pattern" || !field.is_string() || jsonschema::validator_for(&json!({ "pattern": field })).is_ok()
        }),
        _ => {}
    }
}

/// Whether a number was too large for an integer, and has more digits than a float keeps.
fn was_rounded(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(was_rounded),
        Value::Object(fields) => fields.values().any(was_rounded),
        Value::Number(number) if number.is_f64() => number
            .as_f64()
            .is_some_and(|float| float.abs() >= 2f64.powi(63) && format!("{float:.14e}").parse() != Ok(float)),
        _ => false,
    }
}

/// A stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct ToolList {
    /// In order of name.
    pub tools: Vec<Arc<ToolDef>>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
    #[serde(skip)]
    wording: OnceLock<Wording>,
}

impl ToolList {
    /// Leaves out the tools that could not be called. Those that `earlier` has unchanged are not checked again.
    pub(crate) fn new(tools: impl IntoIterator<Item = ToolDef>, earlier: Option<&Self>) -> Self {
        let mut list = Self::default();
        let mut tools: Vec<_> = tools.into_iter().collect();
        tools.sort_by(|a, b| a.name().cmp(b.name()));
        for tool in tools {
            let is_known =
                earlier.and_then(|earlier| earlier.get(tool.name())).is_some_and(|known| known.digest == tool.digest);
            let problem = match tool.name().chars().count() {
                _ if list.tools.len() == MAX_TOOLS => Some(format!("there are more than {MAX_TOOLS} tools")),
                _ if list.tools.last().is_some_and(|last| last.name() == tool.name()) => {
                    Some("another has its name".into())
                }
                1..=MAX_NAME_CHARS if is_known => None,
                1..=MAX_NAME_CHARS => tool.compile().err(),
                _ => Some("its name is empty or too long".into()),
            };
            match problem {
                Some(why) => list.warnings.push(format!("`{:.80}` is left out: {why}", tool.name())),
                None => list.tools.push(tool.into()),
            }
        }
        list
    }

    /// Those of another gateway, in its order. They are only to be searched.
    pub fn foreign(specs: impl Iterator<Item = rmcp::model::Tool>) -> Self {
        Self { tools: specs.map(|spec| ToolDef::foreign(spec).into()).collect(), ..Self::default() }
    }

    /// How well a lower-case word describes each tool.
    pub(crate) fn weights(&self, word: &str) -> impl Iterator<Item = usize> {
        self.wording.get_or_init(|| Wording::of(&self.tools)).weights(word)
    }

    /// The sum of those for each tool, if every word is in its integration's id, its name or its description.
    pub fn scores(&self, integration: &str, words: &[String]) -> Vec<Option<usize>> {
        let mut scores = vec![Some(0); self.tools.len()];
        for word in words {
            if scores.iter().all(Option::is_none) {
                break;
            }
            let least = if integration.contains(word) { IN_NAME } else { 0 };
            for (score, weight) in scores.iter_mut().zip(self.weights(word).map(|weight| weight.max(least))) {
                *score = score.filter(|_| weight > 0).map(|score| score + weight);
            }
        }
        scores
    }

    pub fn get(&self, name: &str) -> Option<&Arc<ToolDef>> {
        self.tools.binary_search_by(|tool| tool.name().cmp(name)).ok().map(|index| &self.tools[index])
    }

    pub fn require(&self, integration: &str, name: &str) -> Result<Arc<ToolDef>> {
        self.get(name).cloned().ok_or_else(|| ToolDef::unknown(integration, name))
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.warnings == other.warnings
            && self.tools.iter().map(|tool| &tool.spec).eq(other.tools.iter().map(|tool| &tool.spec))
    }
}
