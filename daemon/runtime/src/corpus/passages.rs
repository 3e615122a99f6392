//! Cutting a corpus into passages.

use std::{collections::HashSet, fs, path::Path, sync::Arc};

use roost_bundle::Corpus;

use crate::{Error, Result};

/// Small embedding models take 512 tokens.
const PASSAGE_BYTES: usize = 900;
const MAX_CORPUS_BYTES: u64 = 1 << 30;

pub(super) type Hash = [u8; 16];

pub(super) struct Passage {
    pub source: Arc<str>,
    /// The last heading above it.
    pub heading: Arc<str>,
    pub text: String,
    pub hash: Hash,
}

pub(super) fn hash(text: &str) -> Hash {
    std::array::from_fn({
        let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
        move |index| digest.as_ref()[index]
    })
}

/// Each text once.
pub(super) fn of(dir: &Path, corpus: &Corpus) -> Result<Vec<Passage>> {
    if corpus.files.iter().map(|(_, stamp)| stamp.0).sum::<u64>() > MAX_CORPUS_BYTES {
        return Err(Error::invalid(format!("a corpus may be up to {} MiB", MAX_CORPUS_BYTES >> 20)));
    }
    let (mut passages, mut seen) = (Vec::new(), HashSet::new());
    let mut add = |source: &str, text: &str| {
        let source = Arc::<str>::from(source);
        let pieces = cut(text).into_iter().map(|(heading, text)| Passage {
            source: source.clone(),
            hash: hash(&text),
            heading,
            text,
        });
        passages.extend(pieces.filter(|passage| seen.insert(passage.hash)));
    };
    add(&corpus.head.0, &corpus.head.1);
    for (path, _) in &corpus.files {
        let text = fs::read(dir.join(path)).and_then(|bytes| roost_bundle::text_of(&bytes));
        add(path, &text.map_err(|why| Error::invalid(format!("{path} cannot be read: {why}")))?);
    }
    Ok(passages)
}

/// At headings, else between paragraphs, else after a line, a sentence or a word. Each comes with its heading.
fn cut(text: &str) -> Vec<(Arc<str>, String)> {
    let (mut pieces, mut heading, mut has_prose) = (Vec::<(Arc<str>, String)>::new(), Arc::<str>::from(""), false);
    for mut rest in text.split("\n\n").map(str::trim) {
        let title =
            rest.lines().next().and_then(|line| line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' '));
        let mut starts_anew = title.is_some() && has_prose;
        has_prose = title.is_none() || rest.contains('\n');
        heading = title.map_or(heading, |title| format!("{:.200}", title.trim()).into());
        while !rest.is_empty() {
            let room = &rest[..rest.floor_char_boundary(PASSAGE_BYTES)];
            let breaks =
                ["\n", ". ", " "].into_iter().filter_map(|mark| room.rfind(mark)).find(|at| *at > PASSAGE_BYTES / 2);
            let (piece, later) =
                rest.split_at(breaks.filter(|_| room.len() < rest.len()).map_or(room.len(), |at| at + 1));
            match pieces.last_mut().filter(|(_, last)| !starts_anew && last.len() + piece.len() + 2 <= PASSAGE_BYTES) {
                Some((own, last)) => {
                    last.extend(["\n\n", piece.trim_end()]);
                    own.clone_from(&heading);
                }
                None => pieces.push((heading.clone(), piece.trim_end().to_owned())),
            }
            (rest, starts_anew) = (later.trim_start(), true);
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn passages_are_small_and_lose_no_text(text in r"(# |\n|\n\n|\. | |[a-z漢]{1,12}|x{950}){0,200}") {
            let pieces: Vec<_> = super::cut(&text).into_iter().map(|(_, piece)| piece).collect();
            prop_assert!(pieces.iter().all(|piece| (1..=super::PASSAGE_BYTES).contains(&piece.len())));
            prop_assert_eq!(pieces.concat().replace(char::is_whitespace, ""), text.replace(char::is_whitespace, ""));
        }
    }
}
