//! An OpenAPI document's schemas as JSON Schemas that stand alone.

use serde_json::{Map, Value, json};

const MAX_HOPS: usize = 32;
/// In a document where everything refers to everything, a tool's schema stops at this size. What is farther off may
/// be any value, and the server checks it.
const MAX_DEFINITION_BYTES: usize = 16 << 10;
const LISTS: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
const MAPS: [&str; 2] = ["properties", "patternProperties"];
const SINGLES: [&str; 7] = ["items", "additionalProperties", "not", "if", "then", "else", "contains"];
const DROPPED: [&str; 7] = ["nullable", "discriminator", "xml", "externalDocs", "example", "$schema", "$id"];

/// What a `$ref` within the document leads to, or the value itself.
pub(super) fn resolve<'a>(root: &'a Value, mut value: &'a Value) -> Result<&'a Value, String> {
    for _ in 0..MAX_HOPS {
        let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
        value = target(root, reference)?;
    }
    Err("its references go round in a circle".into())
}

fn target<'a>(root: &'a Value, reference: &str) -> Result<&'a Value, String> {
    let pointer =
        reference.strip_prefix('#').map(|pointer| percent_encoding::percent_decode_str(pointer).decode_utf8_lossy());
    pointer.and_then(|pointer| root.pointer(&pointer)).ok_or_else(|| format!("`{reference}` is not in the document"))
}

/// Converts the schemas of one tool, and gathers what they refer to.
pub(super) struct Converter<'a> {
    root: &'a Value,
    /// The references met so far. Each is defined under its place in this list.
    references: indexmap::IndexSet<&'a str>,
}

impl<'a> Converter<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, references: Default::default() }
    }

    fn name(index: usize, reference: &str) -> String {
        format!(
            "{}_{index}",
            reference.rsplit('/').next().unwrap_or_default().replace(|c: char| !c.is_ascii_alphanumeric(), "")
        )
    }

    pub fn convert(&mut self, schema: &'a Value) -> Value {
        let Some(fields) = schema.as_object() else {
            return if schema.is_boolean() { schema.clone() } else { json!({}) };
        };
        let mut out = Map::new();
        for (key, value) in fields.iter().filter(|(key, _)| !key.starts_with("x-") && !DROPPED.contains(&key.as_str()))
        {
            let converted = match (key.as_str(), value) {
                ("$ref", Value::String(reference)) => {
                    format!("#/$defs/{}", Self::name(self.references.insert_full(reference).0, reference)).into()
                }
                (key, Value::Array(items)) if LISTS.contains(&key) => {
                    items.iter().map(|item| self.convert(item)).collect()
                }
                (key, Value::Object(named)) if MAPS.contains(&key) => {
                    named.iter().map(|(name, item)| (name, self.convert(item))).collect()
                }
                (key, _) if SINGLES.contains(&key) => self.convert(value),
                ("required", Value::Array(names)) => {
                    names.iter().filter(|name| !self.is_read_only(schema, name)).cloned().collect()
                }
                // In 3.0 these are flags on the bound, and `required` on a property is a common slip.
                ("exclusiveMinimum", Value::Bool(true)) if schema["minimum"].is_number() => schema["minimum"].clone(),
                ("exclusiveMaximum", Value::Bool(true)) if schema["maximum"].is_number() => schema["maximum"].clone(),
                ("exclusiveMinimum" | "exclusiveMaximum" | "required", Value::Bool(_)) => continue,
                ("type", kind) if kind == "file" => "string".into(),
                _ => value.clone(),
            };
            // Documents tell alternatives apart by a discriminator, so more than one may well fit.
            out.insert(
                if key == "oneOf" && !fields.contains_key("anyOf") { "anyOf".into() } else { key.clone() },
                converted,
            );
        }
        if schema["nullable"] != true {
            return out.into();
        }
        let description = out.shift_remove("description").map(|text| ("description", text));
        description.into_iter().chain([("anyOf", json!([out, {"type": "null"}]))]).collect()
    }

    /// A property that only the server sets is not required of a request.
    pub fn is_read_only(&self, schema: &Value, name: &Value) -> bool {
        let property = &schema["properties"][name.as_str().unwrap_or_default()];
        resolve(self.root, property).is_ok_and(|property| property["readOnly"] == true)
    }

    /// The `$defs` of all that was converted.
    pub fn definitions(mut self) -> Result<Map<String, Value>, String> {
        let (mut definitions, mut bytes) = (Map::new(), 0);
        while let Some(&reference) = self.references.get_index(definitions.len()) {
            let schema = target(self.root, reference)?;
            resolve(self.root, schema)?;
            let converted = if bytes < MAX_DEFINITION_BYTES { self.convert(schema) } else { json!({}) };
            bytes += converted.to_string().len();
            definitions.insert(Self::name(definitions.len(), reference), converted);
        }
        Ok(definitions)
    }
}
