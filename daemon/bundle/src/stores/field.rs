//! The types of a store's fields.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub(super) type Fields = IndexMap<String, Field>;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    String,
    Number,
    Boolean,
    Datetime,
    Enum,
    Array,
    Object,
    Ref,
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", expecting = r#"a field such as {"type": "string"}"#)]
pub(super) struct Field {
    r#type: Kind,
    #[serde(default)]
    nullable: bool,
    description: Option<String>,
    #[serde(default)]
    values: Vec<String>,
    item: Option<Box<Field>>,
    #[serde(default)]
    fields: Fields,
    min: Option<f64>,
    max: Option<f64>,
}

impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let field = Self::deserialize(deserializer)?;
        if field.r#type == Kind::Enum && field.values.is_empty() {
            return Err(serde::de::Error::custom("an enum needs `values`"));
        }
        Ok(field)
    }
}

pub(super) fn validate(fields: &Fields, row: &Map<String, Value>, parent: &str) -> Result<(), String> {
    let present = fields.iter().filter_map(|(name, field)| Some((name, field, row.get(name)?)));
    present.into_iter().try_for_each(|(name, field, value)| field.validate(value, &format!("{parent}{name}")))
}

pub(super) fn object_schema(fields: &Fields) -> Value {
    let properties: Map<_, _> = fields.iter().map(|(name, field)| (name.clone(), field.json_schema())).collect();
    json!({ "type": "object", "properties": properties, "additionalProperties": true })
}

impl Field {
    fn validate(&self, value: &Value, path: &str) -> Result<(), String> {
        let fits = match (self.r#type, value) {
            (_, Value::Null) => self.nullable,
            (Kind::String | Kind::Ref, Value::String(_)) | (Kind::Boolean, Value::Bool(_)) => true,
            (Kind::Datetime, Value::String(text)) => jiff::fmt::temporal::Pieces::parse(text).is_ok(),
            (Kind::Enum, Value::String(text)) => self.values.contains(text),
            (Kind::Number, Value::Number(number)) => {
                let range = self.min.unwrap_or(f64::MIN)..=self.max.unwrap_or(f64::MAX);
                number.as_f64().is_some_and(|number| range.contains(&number))
            }
            (Kind::Object, Value::Object(row)) => return validate(&self.fields, row, &format!("{path}.")),
            (Kind::Array, Value::Array(items)) => {
                let Some(field) = &self.item else { return Ok(()) };
                return items
                    .iter()
                    .enumerate()
                    .try_for_each(|(at, item)| field.validate(item, &format!("{path}[{at}]")));
            }
            _ => false,
        };
        if fits { Ok(()) } else { Err(format!("`{path}` must be {}, not {:.80}", self.expected(), value.to_string())) }
    }

    fn expected(&self) -> String {
        let bound = |words, limit: Option<f64>| limit.map(|limit| format!(", {words} {limit}")).unwrap_or_default();
        match self.r#type {
            Kind::String | Kind::Ref => "a string".into(),
            Kind::Number => format!("a number{}{}", bound("at least", self.min), bound("at most", self.max)),
            Kind::Boolean => "true or false".into(),
            Kind::Datetime => "an ISO 8601 date or time".into(),
            Kind::Enum => format!("one of {}", self.values.join(", ")),
            Kind::Array => "an array".into(),
            Kind::Object => "an object".into(),
        }
    }

    fn json_schema(&self) -> Value {
        let mut schema = match self.r#type {
            Kind::String | Kind::Number | Kind::Boolean => json!({ "type": self.r#type }),
            Kind::Ref => json!({ "type": "string" }),
            Kind::Datetime => json!({ "type": "string", "format": "date-time" }),
            Kind::Enum => json!({ "type": "string", "enum": self.values }),
            Kind::Array => {
                json!({ "type": "array", "items": self.item.as_ref().map_or(json!({}), |item| item.json_schema()) })
            }
            Kind::Object => object_schema(&self.fields),
        };
        for (keyword, value) in
            [("minimum", json!(self.min)), ("maximum", json!(self.max)), ("description", json!(self.description))]
        {
            if !value.is_null() {
                schema[keyword] = value;
            }
        }
        if self.nullable { json!({ "anyOf": [schema, { "type": "null" }] }) } else { schema }
    }
}
