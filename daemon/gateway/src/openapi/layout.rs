//! How an operation's parameters are laid out as a tool's arguments.

use serde_json::{Map, Value, json};

use crate::Arguments;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// Side by side, with the fields of the body.
    Flat,
    /// In objects named `path`, `query`, `header` and `cookie`, beside `body`. An operation knows them as `path.id`.
    Grouped,
}

impl Layout {
    pub(super) fn argument(self, place: &str, name: &str) -> String {
        if self == Self::Grouped { format!("{place}.{name}") } else { name.to_owned() }
    }

    /// The schema of an object with these properties.
    pub(super) fn schema(self, properties: Map<String, Value>, required: &[Value], is_open: bool) -> Value {
        let object =
            |is_open| json!({"type": "object", "properties": {}, "required": [], "additionalProperties": is_open});
        let require = |schema: &mut Value, name: &str| {
            let names = schema["required"].as_array_mut().filter(|names| !names.contains(&name.into()));
            names.into_iter().for_each(|names| names.push(name.into()));
        };
        let mut schema = object(is_open);
        for (argument, property) in properties {
            let is_required = required.contains(&argument.as_str().into());
            let (holder, name) = match argument.split_once('.').filter(|_| self == Self::Grouped) {
                None => (&mut schema, argument.as_str()),
                Some((group, name)) => {
                    if is_required {
                        require(&mut schema, group);
                    }
                    let holder = &mut schema["properties"][group];
                    if holder.is_null() {
                        *holder = object(false);
                    }
                    (holder, name)
                }
            };
            holder["properties"][name] = property;
            if is_required {
                require(holder, name);
            }
        }
        // Models send the groups that an operation has no use for too, empty.
        for group in ["path", "query"].into_iter().filter(|_| self == Self::Grouped) {
            if schema["properties"][group].is_null() {
                schema["properties"][group] = object(false);
            }
        }
        schema
    }

    pub fn flatten(grouped: &Value) -> Arguments {
        let mut flat = Arguments::new();
        for (group, value) in grouped.as_object().into_iter().flatten() {
            match value.as_object().filter(|_| group != "body") {
                Some(fields) => {
                    flat.extend(fields.iter().map(|(name, field)| (format!("{group}.{name}"), field.clone())))
                }
                None => _ = flat.insert(group.clone(), value.clone()),
            }
        }
        flat
    }
}
