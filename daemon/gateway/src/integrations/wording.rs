//! Finding words in the names and descriptions of tools.

use std::sync::Arc;

use memchr::memmem::Finder;

use super::ToolDef;

/// The weight of a word in a tool's name, or in its integration's id.
pub(super) const IN_NAME: usize = 2;
const IN_DESCRIPTION: usize = 1;

/// The names and descriptions in lower case, as one text, since reaching thousands of small ones is most of a search.
pub(super) struct Wording {
    text: String,
    /// Where each tool's name ends, and its description.
    ends: Vec<[usize; 2]>,
}

impl Wording {
    pub fn of(tools: &[Arc<ToolDef>]) -> Self {
        let mut text = String::new();
        let mut add = |part: &str| {
            text.extend([&part.to_lowercase(), "\n"]);
            text.len()
        };
        let ends = tools.iter().map(|tool| [add(tool.name()), add(tool.description())]).collect();
        Self { text, ends }
    }

    /// For each tool, with zero where the word is missing.
    pub fn weights(&self, word: &str) -> impl Iterator<Item = usize> {
        let (finder, mut from) = (Finder::new(word), 0);
        let find = move |from: usize| finder.find(&self.text.as_bytes()[from..]).map_or(usize::MAX, |at| from + at);
        let mut next = find(0);
        self.ends.iter().map(move |&[name_end, end]| {
            if next < from {
                next = find(from);
            }
            from = end;
            match next {
                at if at < name_end => IN_NAME,
                at if at < end => IN_DESCRIPTION,
                _ => 0,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::Arguments;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn each_tool_weighs_what_it_would_alone(
            texts in prop::collection::vec(("[abÉ]{1,4}", "[aBé \n]{0,6}"), 0..9),
            word in "[abé]{1,2}",
        ) {
            let tool = |(name, about)| ToolDef::foreign(rmcp::model::Tool::new(name, about, Arguments::new())).into();
            let tools: Vec<_> = texts.iter().cloned().map(tool).collect();
            let has = |text: &str| usize::from(text.to_lowercase().contains(&word));
            let alone: Vec<_> = texts.iter().map(|(name, about)| has(about).max(2 * has(name))).collect();
            prop_assert_eq!(Vec::from_iter(Wording::of(&tools).weights(&word)), alone);
        }
    }
}
