//! The tools through which models and clients use a store.

use futures_util::future::BoxFuture;
use roost_bundle::{Access, StoreDef};
use roost_gateway::{Arguments, Failure, Plan, Source};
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

    pub fn is_read_only(self) -> bool {
        !matches!(self, Self::Set | Self::Remove)
    }

    pub fn describe(self, def: &StoreDef) -> (String, Value) {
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

/// The `set` tool of one store, for a client of the HTTP API.
pub(super) struct Writing<'a>(pub Rows<'a>);

impl Source for Writing<'_> {
    fn plan<'a>(&'a self, arguments: &'a Arguments) -> BoxFuture<'a, Result<Plan<'a>, Failure>> {
        Box::pin(std::future::ready(Ok(Plan::of(Operation::Set.run(self.0.clone(), arguments.clone())))))
    }
}

/// A misspelt `where` would otherwise match every row.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Parameters {
    key: Option<Value>,
    value: Option<Map<String, Value>>,
    #[serde(alias = "filter")]
    r#where: Option<Map<String, Value>>,
    sort: Option<String>,
    limit: Option<usize>,
    #[serde(default)]
    offset: usize,
}

impl Operation {
    pub async fn run(self, rows: Rows<'_>, arguments: Arguments) -> Result<Value, Failure> {
        let parameters = Parameters::deserialize(Value::from(arguments))
            .map_err(|error| Failure::Invalid(format!("bad arguments: {error}")))?;
        let missing = |name| Failure::Invalid(format!("`{name}` is missing"));
        let key = match parameters.key {
            None => None,
            Some(Value::String(key)) => Some(key),
            Some(Value::Number(key)) => Some(key.to_string()),
            Some(_) => return Err(Failure::Invalid("`key` must be a string".into())),
        };
        Ok(match self {
            Operation::Get => {
                let key = key.ok_or_else(|| missing("key"))?;
                let fresh = rows.get(&key).await?.filter(|row| !rows.is_stale(row));
                fresh.map_or_else(|| json!({"error": rows.absence(&key)}), |row| row.payload.into())
            }
            Operation::Query | Operation::List => {
                let query = Query::matching(&parameters.r#where.unwrap_or_default());
                let (sort, limit, offset) =
                    (parameters.sort, parameters.limit.unwrap_or(query.limit), parameters.offset);
                let found = rows.query(&Query { sort, limit, offset, ..query }).await?;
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
    }
}
