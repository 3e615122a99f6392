//! stores/<name>.json: what a store holds, and for how long.

mod field;
mod ttl;

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::{Map, Value};

use self::{field::Fields, ttl::Ttl};
use crate::{
    Problem,
    loader::{File, Loader},
};

/// Providers take tool names of up to 64 characters, and the longest here is `store__<name>__remove`.
const MAX_NAME_LEN: usize = 49;

#[derive(Debug)]
pub struct StoreDef {
    pub name: String,
    pub entity: String,
    /// A template such as `{shelf}:{isbn}`.
    pub key: String,
    pub deletable: bool,
    /// One partition for all scopes, which models may only read.
    pub shared: bool,
    /// How many earlier versions of a row are kept.
    pub history: u64,
    /// The fields that queries filter on.
    pub indexed: Vec<String>,
    schema: Fields,
    ttl: Option<Ttl>,
}

#[derive(Deserialize)]
struct StoreJson {
    name: Option<String>,
    key: Option<String>,
    schema: Option<Fields>,
    entity: Option<Entity>,
    #[serde(default)]
    deletable: bool,
    #[serde(default)]
    shared: bool,
    #[serde(default)]
    indexed: Vec<String>,
    history: Option<History>,
    ttl: Option<Ttl>,
}

#[derive(Deserialize)]
struct Entity {
    name: Option<String>,
    key: String,
    schema: Fields,
}

#[derive(Deserialize)]
struct History {
    versions: u64,
}

pub(crate) fn load(loader: &mut Loader) -> BTreeMap<String, StoreDef> {
    let stores = loader.collect("stores", |loader, item| {
        let stem = item.stem("json")?;
        let file = loader.file(&item.path)?;
        let store = loader.keep(parse(&file, stem))?;
        if let Some(doubt) = store.doubt_about_key() {
            loader.warnings.push(file.problem_with("key", doubt));
        }
        // Two stores clash when their tools would.
        Some((store.tool_stem(), store))
    });
    stores.into_values().map(|store| (store.name.clone(), store)).collect()
}

fn parse(file: &File, stem: &str) -> Result<StoreDef, Problem> {
    let json: StoreJson = file.json()?;
    let missing = |field| file.problem(format!("missing field `{field}`")).at(1);
    let entity = match json.entity {
        Some(entity) => entity,
        None => Entity {
            name: None,
            key: json.key.ok_or_else(|| missing("key"))?,
            schema: json.schema.ok_or_else(|| missing("schema"))?,
        },
    };
    let name = json.name.unwrap_or_else(|| stem.to_owned());
    if !(1..=MAX_NAME_LEN).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    {
        let message = format!("`{name}` cannot name a store: use up to {MAX_NAME_LEN} letters, digits, `_` and `-`");
        return Err(file.problem_with(&name, message));
    }
    fill(&entity.key, |_| Ok(String::new())).map_err(|why| file.problem_with(&entity.key, why))?;
    Ok(StoreDef {
        entity: entity.name.unwrap_or_else(|| name.clone()),
        name,
        key: entity.key,
        deletable: json.deletable,
        shared: json.shared,
        history: json.history.map_or(0, |history| history.versions),
        indexed: json.indexed,
        schema: entity.schema,
        ttl: json.ttl,
    })
}

fn fill(template: &str, value_of: impl Fn(&str) -> Result<String, String>) -> Result<String, String> {
    let mut pieces = template.split('{');
    let mut key = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (field, literal) = piece.split_once('}').ok_or("a `{` in the key template is never closed")?;
        key += &value_of(field.trim())?;
        key += literal;
    }
    Ok(key)
}

impl StoreDef {
    fn doubt_about_key(&self) -> Option<String> {
        if !self.key.contains('{') {
            return Some(format!(
                "the key has no {{field}} in it, so each row replaces the last; did you mean \"{{{}}}\"?",
                self.key
            ));
        }
        let is_declared = |field: &str| self.schema.is_empty() || self.schema.contains_key(field);
        fill(&self.key, |field| {
            is_declared(field).then(String::new).ok_or(format!("the key uses `{field}`, which is not in the schema"))
        })
        .err()
    }

    /// The name as it stands in tool names.
    pub fn tool_stem(&self) -> String {
        self.name.replace('-', "_")
    }

    /// Fills the key template from a row.
    pub fn key_of(&self, row: &Map<String, Value>) -> Result<String, String> {
        fill(&self.key, |field| {
            Self::text_of(row, field).ok_or_else(|| format!("the key `{}` needs the field `{field}`", self.key))
        })
    }

    /// A field as keys, filters and sorting see it; `None` if it is absent or null.
    pub fn text_of(row: &Map<String, Value>, field: &str) -> Option<String> {
        match row.get(field)? {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }

    /// Rejects wrong types and values. Absent and undeclared fields pass.
    pub fn validate(&self, row: &Map<String, Value>) -> Result<(), String> {
        field::validate(&self.schema, row, "")
    }

    /// The JSON Schema of a row, for the model.
    pub fn json_schema(&self) -> Value {
        field::object_schema(&self.schema)
    }

    /// How long this row stays fresh, if it ever goes stale.
    pub fn lifetime(&self, row: &Map<String, Value>) -> Option<Duration> {
        self.ttl.as_ref().map(|ttl| ttl.of(row))
    }

    pub fn expires(&self) -> bool {
        self.ttl.is_some()
    }
}
