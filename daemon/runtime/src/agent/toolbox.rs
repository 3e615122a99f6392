//! Every tool of one version of an agent that is known without asking a server.

use std::collections::BTreeMap;

use roost_bundle::{Access, Bundle, Protocol, connections::GMAIL};
use roost_gateway::{connections::Gmail, offered_name};
use roost_model::ToolSpec;
use serde_json::{Value, json};

use crate::{error::listed, stores::tools::Operation};

pub(crate) type Toolbox = BTreeMap<String, Tool>;

pub(crate) struct Tool {
    pub spec: ToolSpec,
    pub(super) action: Action,
}

pub(super) enum Action {
    Script,
    Store {
        store: String,
        operation: Operation,
    },
    /// The tools that stores once had: `store_<name>`, `store_<name>_batch` and `query_store`.
    OldWrite {
        store: String,
        is_batch: bool,
    },
    OldQuery,
    LoadKnowledge,
    SearchCorpus,
    Memory,
    CallSubagent,
    ReadSpilled,
    AskChoice,
    Stop,
    Request,
    Discover {
        connection: String,
    },
    Gmail {
        connection: String,
        tool: Gmail,
    },
}

impl Tool {
    /// Such calls may run side by side.
    pub(super) fn only_reads(&self) -> bool {
        match self.action {
            Action::Store { operation, .. } => operation.is_read_only(),
            Action::OldQuery
            | Action::LoadKnowledge
            | Action::SearchCorpus
            | Action::ReadSpilled
            | Action::Discover { .. } => true,
            _ => false,
        }
    }
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

/// As every provider takes it.
pub(super) fn for_model(schema: &serde_json::Map<String, Value>) -> Value {
    let mut schema = schema.clone();
    schema.insert("type".into(), "object".into());
    schema.entry("properties").or_insert_with(|| json!({}));
    schema.into()
}

pub(crate) fn toolbox(bundle: &Bundle) -> Toolbox {
    let mut tools = Toolbox::new();
    let mut add = |name: &str, description: &str, parameters: Value, action| {
        tools.insert(name.into(), Tool { spec: ToolSpec::new(name, description, &parameters), action });
    };
    let [text, whole, any, flag] = ["string", "integer", "object", "boolean"].map(|kind| json!({ "type": kind }));
    let one_of = |names: &[&str]| json!({"type": "string", "enum": names});

    let about = format!("Reads one knowledge document. There are: {}.", listed(bundle.knowledge.keys()));
    add("load_knowledge", &about, object(json!({"name": text}), &["name"]), Action::LoadKnowledge);
    if !bundle.corpora.is_empty() {
        let corpora: Vec<_> =
            bundle.corpora.iter().map(|(name, corpus)| format!("`{name}` ({})", corpus.title)).collect();
        let about =
            format!("Finds passages by their words and meaning in the reference corpora: {}.", corpora.join(", "));
        add(
            "search_corpus",
            &about,
            object(json!({"query": text, "corpus": text, "limit": whole}), &["query"]),
            Action::SearchCorpus,
        );
    }
    if bundle.manifest.memory.enabled {
        let about = "Keeps short facts for later sessions. `add` takes `content`, `remove` takes `entry_id`, `search` takes `query`.";
        let properties = json!({"action": one_of(&["add", "remove", "list", "search"]), "content": text, "entry_id": text, "query": text});
        add("memory", about, object(properties, &["action"]), Action::Memory);
    }
    let properties = json!({"subagent": text, "task": text, "input": any});
    let about = "Hands a task to a subagent, which sees only `task` and `input`, and returns its answer.";
    add("call_subagent", about, object(properties, &["subagent", "task"]), Action::CallSubagent);
    let about = "Reads more of a result that was too large to show whole. `offset` and `limit` count characters.";
    add(
        "read_spilled_result",
        about,
        object(json!({"id": text, "offset": whole, "limit": whole}), &["id"]),
        Action::ReadSpilled,
    );
    let options = json!({"type": "array", "items": object(json!({"label": text, "value": text}), &["label", "value"])});
    let about = "Asks the user to pick from options. The turn ends, and their next message is the answer.";
    add(
        "ask_choice",
        about,
        object(json!({"question": text, "options": options, "multi": flag}), &["question", "options"]),
        Action::AskChoice,
    );
    add(
        "stop_execution",
        "Ends the turn, when there is nothing more to do or say.",
        object(json!({"reason": text}), &[]),
        Action::Stop,
    );

    for def in bundle.stores.values() {
        let store = || def.name.clone();
        for operation in Operation::granted(def, Access::ReadWrite) {
            let (about, parameters) = operation.describe(def);
            add(&operation.tool_name(def), &about, parameters, Action::Store { store: store(), operation });
        }
        let (name, about) = (format!("store_{}", def.tool_stem()), format!("Writes to the store `{}`.", def.name));
        add(&name, &about, def.json_schema(), Action::OldWrite { store: store(), is_batch: false });
        let items = object(json!({"items": {"type": "array", "items": def.json_schema()}}), &["items"]);
        add(&format!("{name}_batch"), &about, items, Action::OldWrite { store: store(), is_batch: true });
    }
    let properties = json!({"store": text, "key": text, "filter": any, "sort": text, "limit": whole});
    add(
        "query_store",
        "Reads a store's row by `key`, or finds rows.",
        object(properties, &["store"]),
        Action::OldQuery,
    );

    let properties = json!({
        "connection": text, "method": one_of(&["GET", "POST", "PUT", "PATCH", "DELETE"]), "endpoint": text,
        "intent": one_of(&["read", "write", "confirmed_write"]), "params": any, "data": any, "headers": any,
    });
    let about = "Sends a request to a connection; `endpoint` is a path below its base URL. A `write` that needs the \
        user's consent returns a preview. Repeat it as `confirmed_write`, and the user is asked.";
    add("request", about, object(properties, &["connection", "method", "endpoint", "intent"]), Action::Request);
    for (name, declared) in &bundle.connections {
        if declared.spec.0.openapi.is_some() {
            let about =
                format!("Finds operations of the {name} API by words or by operationId. They become your tools.");
            let parameters = object(json!({"query": text, "refresh": flag}), &["query"]);
            add(&offered_name(name, "discover"), &about, parameters, Action::Discover { connection: name.clone() });
        }
        for tool in Gmail::ALL.into_iter().filter(|_| declared.spec.0.protocol() == Protocol::Driver(GMAIL)) {
            let (own, about, parameters) = tool.describe();
            add(own, about, parameters, Action::Gmail { connection: name.clone(), tool });
        }
    }
    for tool in bundle.tools.values() {
        add(&tool.name, &tool.description, for_model(&tool.parameters), Action::Script);
    }
    tools
}
