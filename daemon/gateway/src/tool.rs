//! An agent directory's own tools, and the names under which models are offered tools.

use futures_util::future::BoxFuture;
use serde_json::{Map, Value};

use crate::Result;

const MAX_NAME_LEN: usize = 64;
const HASH_LEN: usize = 8;

pub type Arguments = Map<String, Value>;

/// One of an agent directory's own tools, as one caller may use it.
pub trait Source: Sync {
    /// Refuses a call, or says what it will take. Nothing has an effect yet.
    fn plan<'a>(&'a self, arguments: &'a Arguments) -> BoxFuture<'a, Result<Plan<'a>>>;
}

pub struct Plan<'a> {
    /// What the user must confirm first.
    pub question: Option<String>,
    pub work: BoxFuture<'a, Result<Value>>,
}

impl<'a> Plan<'a> {
    pub fn of(work: impl Future<Output = Result<Value>> + Send + 'a) -> Self {
        Self { question: None, work: Box::pin(work) }
    }
}

/// `integration__tool`, as every provider accepts it. A name that has to be changed ends in a hash of the original,
/// so it is stable and stays apart from the others.
pub fn offered_name(integration: &str, tool: &str) -> String {
    let whole = format!("{integration}__{tool}");
    let plain = whole.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c), "_");
    if plain == whole && whole.len() <= MAX_NAME_LEN {
        return whole;
    }
    format!("{plain:.*}_{:.HASH_LEN$}", MAX_NAME_LEN - HASH_LEN - 1, crate::digest(whole))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn offered_names_are_valid_and_distinct(stem in "[a-z]{0,80}", ends in prop::collection::btree_set("[a._/ é]{1,3}", 1..20)) {
            let names: std::collections::BTreeSet<_> = ends.iter().map(|end| super::offered_name("id", &format!("{stem}{end}"))).collect();
            prop_assert_eq!(names.len(), ends.len());
            prop_assert!(names.iter().all(|name| name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))));
        }
    }
}
