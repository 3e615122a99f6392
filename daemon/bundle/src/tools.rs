//! tools/<dir>/: a script, and how it is called.

use std::{collections::BTreeMap, time::Duration};

use roost_script::{Pattern, Task};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    Environment, Problem, Schedule,
    loader::{File, Item, Loader},
};

const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);
const MAX_NAME_LEN: usize = 64;
/// The names of the built-in tools that a directory's own cannot replace.
const TAKEN: [&str; 2] = ["call_subagent", "read_spilled_result"];

#[derive(Debug)]
pub struct Tool {
    pub name: String,
    pub module: String,
    /// Its tool.json, or else its script.
    pub(crate) declared_in: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Map<String, Value>,
    pub timeout: Duration,
    pub running_label: Option<String>,
    pub completed_label: Option<String>,
    pub is_internal: bool,
    pub uses: Uses,
    pub is_durable: bool,
    pub triggers: Vec<Trigger>,
    /// The variables that it declares and that are set.
    pub env: Secret<BTreeMap<String, String>>,
    pub exposure: Exposure,
    /// What a confirmation asks.
    pub question: Option<String>,
}

/// Kept out of debug output.
#[derive(Clone, Default, PartialEq, Deserialize, serde::Serialize)]
pub struct Secret<T>(pub T);

impl<T> std::fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("[secret]")
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Uses {
    pub tools: Vec<String>,
    pub subagents: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    Open,
    /// Open, and its requests may only read.
    ReadOnly,
    /// The user confirms the calls that a model chooses.
    ConfirmModel,
    /// A person's being in the chat is the consent; an unattended model's call is confirmed.
    OperatorGated,
    ConfirmAll,
    /// For triggers and other tools.
    HiddenFromModel,
    Off,
}

impl Tool {
    pub fn answers_messages(&self) -> bool {
        self.triggers.iter().any(|trigger| matches!(trigger, Trigger::Regex { .. }))
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Trigger {
    Regex {
        #[serde(flatten)]
        pattern: Pattern,
        #[serde(default, rename = "continueToLLM")]
        continues: bool,
    },
    Invoke,
    Schedule {
        #[serde(flatten)]
        schedule: Box<Schedule>,
        #[serde(default)]
        input: Map<String, Value>,
    },
    #[serde(other)]
    Unknown,
}

/// tool.json, or what a script exports in its place.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Declared {
    name: Option<String>,
    id: Option<String>,
    base: Option<Base>,
    description: Option<String>,
    parameters: Option<Map<String, Value>>,
    timeout: Option<f64>,
    running_label: Option<String>,
    completed_label: Option<String>,
    #[serde(default)]
    internal: bool,
    #[serde(default)]
    uses: Uses,
    execution: Option<String>,
    #[serde(default)]
    triggers: Vec<Trigger>,
    #[serde(default)]
    env: Vec<String>,
    confirm: Option<Confirm>,
    #[serde(rename = "llm_callable")]
    llm_callable: Option<bool>,
    exposure: Option<Gate>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Base {
    name: Option<String>,
    description: Option<String>,
    parameters_json_schema: Option<Map<String, Value>>,
}

/// As tool.json and policy.json spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Value")]
pub enum Confirm {
    No,
    Yes,
    Review,
    Never,
}

impl TryFrom<Value> for Confirm {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value.as_str().map_or_else(|| value.to_string(), str::to_lowercase).trim() {
            "false" => Ok(Self::No),
            "true" => Ok(Self::Yes),
            "review" => Ok(Self::Review),
            "never" => Ok(Self::Never),
            _ => Err(r#"expected true, false, "review" or "never""#),
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum Gate {
    Open,
    OperatorGated,
    RequiresConfirmation { prompt: Option<String> },
}

pub(crate) fn load(loader: &mut Loader, environment: &mut Environment) -> BTreeMap<String, Tool> {
    let tools = loader
        .collect("tools", |loader, item| load_one(loader, item, environment).map(|tool| (tool.name.clone(), tool)));
    if !loader.children("amodal/intents").is_empty() {
        loader.warnings.push(Problem::new("amodal/intents", "skipped: tools with triggers have replaced intents"));
    }
    tools
}

fn load_one(loader: &mut Loader, item: &Item, environment: &mut Environment) -> Option<Tool> {
    let (settings, errors) = (loader.file_in(item, "tool.json"), loader.errors.len());
    let Some(script) = loader.script_in(item, "handler").or_else(|| loader.script_in(item, "tool")) else {
        let alone = settings?.problem("there is no handler.ts beside it; add one that default-exports a function");
        loader.errors.extend((loader.errors.len() == errors).then(|| alone.at(1)));
        return None;
    };
    let task = Task::DescribeTool { module: &script.path };
    let declared: Declared = match &settings {
        Some(file) => loader.keep(file.json()).zip(loader.inspect::<Value>(&script, &task))?.0,
        None => loader.inspect(&script, &task)?,
    };
    let file = settings.as_ref().unwrap_or(&script);
    let is_named_otherwise = declared.name.as_ref().is_some_and(|name| *name != item.name) && declared.id.is_none();
    if is_named_otherwise {
        loader
            .warnings
            .push(file.problem_with("name", format!("the tool is called `{}`, after its directory", item.name)));
    }
    let tool = declared.into_tool(loader, file, environment, item, script.path.clone());
    let tool = loader.keep(tool)?;
    for trigger in &tool.triggers {
        match trigger {
            Trigger::Regex { pattern, .. } => {
                let tried = loader.evaluate(&Task::Match { patterns: &[pattern], text: "" });
                loader.keep(
                    tried.map_err(|why| {
                        file.problem_with("pattern", format!("bad regular expression: {}", why.message))
                    }),
                );
            }
            Trigger::Invoke if !tool.is_durable => {
                loader
                    .warnings
                    .push(file.problem_with("invoke", r#"it cannot be invoked without "execution": "durable""#));
            }
            Trigger::Unknown => loader
                .warnings
                .push(file.problem_with("triggers", "skipped: a trigger's `kind` is regex, invoke or schedule")),
            Trigger::Invoke | Trigger::Schedule { .. } => {}
        }
    }
    Some(tool)
}

impl Declared {
    fn into_tool(
        self,
        loader: &mut Loader,
        file: &File,
        environment: &mut Environment,
        item: &Item,
        module: String,
    ) -> Result<Tool, Problem> {
        let base = self.base.unwrap_or_default();
        let name = self.id.or(base.name).unwrap_or_else(|| item.name.clone());
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        if !is_plain
            || !(1..=MAX_NAME_LEN).contains(&name.len())
            || name.starts_with("store__")
            || TAKEN.contains(&name.as_str())
        {
            let rule = format!("use up to {MAX_NAME_LEN} letters, digits, `_` and `-`, and not a built-in tool's name");
            return Err(file.problem_with(&name, format!("`{name}` cannot name a tool: {rule}")));
        }
        let undescribed =
            || file.problem("there is no `description`; add one that tells the model what the tool does").at(1);
        let timeout =
            self.timeout.map_or(Ok(TIMEOUT), |milliseconds| Duration::try_from_secs_f64(milliseconds / 1000.0));
        let timeout = timeout.ok().filter(|timeout| !timeout.is_zero() && *timeout <= LONGEST_TIMEOUT);
        let question =
            if let Some(Gate::RequiresConfirmation { prompt }) = &self.exposure { prompt.clone() } else { None };
        let exposure = match (self.llm_callable, self.exposure, self.confirm) {
            (Some(false), ..) => Exposure::Off,
            (_, Some(Gate::RequiresConfirmation { .. }), _) => Exposure::ConfirmAll,
            (_, _, Some(Confirm::Never)) => Exposure::HiddenFromModel,
            (_, _, Some(Confirm::Yes | Confirm::Review)) => Exposure::ConfirmModel,
            (_, Some(Gate::OperatorGated), _) => Exposure::OperatorGated,
            (_, _, Some(Confirm::No)) => Exposure::ReadOnly,
            (_, Some(Gate::Open) | None, None) => Exposure::Open,
        };
        let env =
            self.env.into_iter().filter_map(|name| Some((name.clone(), environment.declared(loader, file, &name)?)));
        let env = Secret(env.collect());
        environment.keep_for_commands();
        Ok(Tool {
            name,
            module,
            declared_in: file.path.clone(),
            description: self.description.or(base.description).ok_or_else(undescribed)?,
            parameters: self.parameters.or(base.parameters_json_schema).unwrap_or_default(),
            timeout: timeout
                .ok_or_else(|| file.problem_with("timeout", "`timeout` is in milliseconds, from 1 to a day's"))?,
            running_label: self.running_label,
            completed_label: self.completed_label,
            is_internal: self.internal,
            uses: self.uses,
            is_durable: self.execution.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("durable")),
            triggers: self.triggers,
            env,
            exposure,
            question,
        })
    }
}
