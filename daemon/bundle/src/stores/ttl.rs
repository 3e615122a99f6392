//! When a row goes stale.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::StoreDef;

#[derive(Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "`ttl` must be seconds, or {default, override: [{condition, ttl}]} with conditions such as \
                 `f = 'x'`, `f != 'x'` and `f IN ['x', 'y']`"
)]
pub(super) enum Ttl {
    Seconds(u32),
    Rules {
        default: u32,
        #[serde(default)]
        r#override: Vec<Rule>,
    },
}

#[derive(Debug, Deserialize)]
pub(super) struct Rule {
    condition: Condition,
    ttl: u32,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct Condition {
    field: String,
    values: Vec<String>,
    negated: bool,
}

impl Ttl {
    pub fn of(&self, row: &Map<String, Value>) -> Duration {
        let seconds = match self {
            Self::Seconds(seconds) => *seconds,
            Self::Rules { default, r#override } => {
                r#override.iter().find(|rule| rule.condition.holds(row)).map_or(*default, |rule| rule.ttl)
            }
        };
        Duration::from_secs(seconds.into())
    }
}

impl Condition {
    fn holds(&self, row: &Map<String, Value>) -> bool {
        StoreDef::text_of(row, &self.field).is_some_and(|text| self.values.contains(&text)) != self.negated
    }
}

impl TryFrom<String> for Condition {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let pieces: Vec<_> = text.split('\'').collect();
        let values: Vec<_> = pieces.iter().skip(1).step_by(2).map(|value| (*value).to_owned()).collect();
        let head = pieces[0].trim();
        let (field, operator) = head.split_at(head.find([' ', '!', '=']).unwrap_or(0));
        let negated = match (operator.replace(' ', "").to_ascii_uppercase().as_str(), values.len()) {
            _ if field.is_empty() || pieces.len() % 2 == 0 => return Err("not a condition"),
            ("=", 1) | ("IN[", 1..) => false,
            ("!=", 1) => true,
            _ => return Err("not a condition"),
        };
        Ok(Self { field: field.to_owned(), values, negated })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_matching_rule_wins() {
        let rules = [("s = 'a b'", 1), ("s in ['c','a b']", 2), ("s!='d'", 3)];
        let rules = rules.map(|(condition, ttl)| json!({ "condition": condition, "ttl": ttl }));
        let ttl: Ttl = serde_json::from_value(json!({ "default": 4, "override": rules })).unwrap();
        let seconds = ["a b", "c", "e", "d"].map(|s| ttl.of(json!({ "s": s }).as_object().unwrap()).as_secs());
        assert_eq!(seconds, [1, 2, 3, 4]);
    }

    #[test]
    fn other_conditions_are_refused() {
        for text in ["", "s > '1'", "s = 'open", "= 'a'", "s = 'a' AND t = 'b'"] {
            assert!(Condition::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
