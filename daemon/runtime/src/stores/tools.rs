//! The tools through which models and clients use a store.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use roost_bundle::{Access, Bundle, StoreDef};
use roost_gateway::{Arguments, Caller, Failure, Lane, Source, Tool};
use roost_store::Store;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Query, Rows};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operation {
    Get,
    Query,
    List,
    Set,
    Remove,
}

impl Operation {
    /// The operations that a grant opens.
    pub fn granted(def: &StoreDef, access: Access) -> impl Iterator<Item = Self> {
        let writes = access == Access::ReadWrite;
        let writing = [writes.then_some(Self::Set), (writes && def.deletable).then_some(Self::Remove)];
        [Self::Get, Self::Query, Self::List].into_iter().chain(writing.into_iter().flatten())
    }

    pub fn tool_name(self, def: &StoreDef) -> String {
        let operation = match self {
            Self::Get => "get",
            Self::Query => "query",
            Self::List => "list",
            Self::Set => "set",
            Self::Remove => "remove",
        };
        format!("store__{}__{operation}", def.tool_stem())
    }

    fn is_read_only(self) -> bool {
        !matches!(self, Self::Set | Self::Remove)
    }

    fn describe(self, def: &StoreDef) -> (String, Value) {
        let name = &def.name;
        let key = json!({"type": "string", "description": format!("Of the form {}", def.key)});
        let limit = json!({"type": "integer", "description": "At most this many rows; 20 by default"});
        let (description, properties, required) = match self {
            Self::Get => (format!("Reads one row of the store `{name}`."), json!({"key": key}), json!(["key"])),
            Self::Query => (
                format!("Finds the rows of the store `{name}` whose fields equal all of `where`, latest write first."),
                json!({"where": def.json_schema(), "limit": limit}),
                json!([]),
            ),
            Self::List => (
                format!("Lists the rows of the store `{name}`, latest write first."),
                json!({"limit": limit}),
                json!([]),
            ),
            Self::Set => (
                format!(
                    "Writes a row of the store `{name}`, replacing the whole of it. Without `key`, it is made from `value`."
                ),
                json!({"key": key, "value": def.json_schema()}),
                json!(["value"]),
            ),
            Self::Remove => (format!("Deletes one row of the store `{name}`."), json!({"key": key}), json!(["key"])),
        };
        (description, json!({"type": "object", "properties": properties, "required": required}))
    }
}

pub(crate) fn all<'a>(store: &'a Store, bundle: &'a Arc<Bundle>) -> impl Iterator<Item = (String, Tool)> {
    bundle.stores.values().flat_map(move |def| {
        Operation::granted(def, Access::ReadWrite).map(move |operation| {
            let (description, parameters) = operation.describe(def);
            let source =
                Box::new(StoreTool { store: store.clone(), bundle: bundle.clone(), name: def.name.clone(), operation });
            (operation.tool_name(def), Tool { description, parameters, read_only: operation.is_read_only(), source })
        })
    })
}

struct StoreTool {
    store: Store,
    bundle: Arc<Bundle>,
    name: String,
    operation: Operation,
}

/// A misspelt `where` would otherwise match every row.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Parameters {
    key: Option<Value>,
    value: Option<Map<String, Value>>,
    #[serde(alias = "filter")]
    r#where: Option<Map<String, Value>>,
    limit: Option<usize>,
}

impl Source for StoreTool {
    fn call<'a>(&'a self, caller: &'a Caller, arguments: &'a Arguments) -> BoxFuture<'a, Result<Value, Failure>> {
        Box::pin(async move {
            let rows =
                Rows::new(&self.store, &self.bundle.stores[&self.name], &caller.partition.0, &caller.partition.1);
            if rows.def.shared && caller.lane == Lane::Model && !self.operation.is_read_only() {
                return Err(Failure::Denied(format!(
                    "the store `{}` is shared by all scopes, so it is read-only",
                    self.name
                )));
            }
            let parameters = Parameters::deserialize(arguments)
                .map_err(|error| Failure::Invalid(format!("bad arguments: {error}")))?;
            let missing = |name| Failure::Invalid(format!("`{name}` is missing"));
            let key = match parameters.key {
                None => None,
                Some(Value::String(key)) => Some(key),
                Some(Value::Number(key)) => Some(key.to_string()),
                Some(_) => return Err(Failure::Invalid("`key` must be a string".into())),
            };
            Ok(match self.operation {
                Operation::Get => {
                    let key = key.ok_or_else(|| missing("key"))?;
                    let fresh = rows.get(&key).await?.filter(|row| !rows.is_stale(row));
                    fresh.map_or_else(|| json!({"error": rows.absence(&key)}), |row| row.payload.into())
                }
                Operation::Query | Operation::List => {
                    let query = Query::matching(&parameters.r#where.unwrap_or_default());
                    let found = rows.query(&Query { limit: parameters.limit.unwrap_or(query.limit), ..query }).await?;
                    let documents: Vec<_> = found.rows.into_iter().map(|row| rows.document(row)).collect();
                    json!({"documents": documents, "total": found.total, "hasMore": found.has_more})
                }
                Operation::Set => {
                    let row = rows.set(key, parameters.value.ok_or_else(|| missing("value"))?).await?;
                    json!({"stored": true, "key": row.key, "version": row.version})
                }
                Operation::Remove => {
                    let key = key.ok_or_else(|| missing("key"))?;
                    json!({"removed": rows.remove(&key).await?, "key": key})
                }
            })
        })
    }
}
