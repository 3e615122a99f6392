//! What the log holds of a call besides its result. These types are a stored format.

use roost_model::Usage;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// How its tool wants a call shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Look {
    pub running: Option<String>,
    pub completed: Option<String>,
    pub is_internal: bool,
}

/// One thing that a durable tool asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// Counts from 1, in the order of asking.
    pub number: u32,
    pub asked: String,
    pub answer: Result<Value, String>,
}

impl Step {
    pub(crate) const SLEEP: &str = "sleepUntil";
    pub(crate) const QUESTION: &str = "waitForApproval";
}

/// What a call tells while it runs. No model sees it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aside {
    Log { tool: String, message: String },
    Reasoning { text: String },
    Emitted { event: Map<String, Value> },
    Label { running: Option<String>, completed: Option<String> },
    Choice(Choice),
    Subagent { agent: String, step: SubagentStep },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Choice {
    pub question: String,
    pub options: Vec<ChoiceOption>,
    #[serde(default)]
    pub multi: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChoiceOption {
    pub label: String,
    pub value: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SubagentStep {
    /// One answer of its model, with the text unless that is its last.
    Thought {
        text: String,
        model: String,
        usage: Option<Usage>,
    },
    CallStart {
        tool: String,
        arguments: Value,
    },
    CallEnd {
        tool: String,
        ok: bool,
        result: String,
    },
    Complete {
        text: String,
    },
    Failed {
        message: String,
    },
}
