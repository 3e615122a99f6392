//! Cutting a corpus into passages.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::Path,
    sync::Arc,
};

use pulldown_cmark::{Event, Parser, Tag};
use roost_bundle::{Corpus, Problem};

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

fn check_size(corpus: &Corpus) -> std::result::Result<(), String> {
    let is_within = corpus.files.iter().map(|(_, stamp)| stamp.0).sum::<u64>() <= MAX_CORPUS_BYTES;
    is_within.then_some(()).ok_or_else(|| format!("a corpus may be up to {} MiB", MAX_CORPUS_BYTES >> 20))
}

/// What a search would find wrong with its files, which loading an agent does not read. It blocks.
pub fn problems(dir: &Path, corpus: &Corpus) -> Vec<Problem> {
    if let Err(why) = check_size(corpus) {
        return vec![Problem::new(&corpus.head.0, why)];
    }
    let problem = |(path, _): &(String, _)| {
        let why = fs::read(dir.join(path)).and_then(|bytes| roost_bundle::text_of(&bytes)).err()?;
        Some(Problem::new(path, format!("it cannot be searched: {why}")))
    };
    corpus.files.iter().filter_map(problem).collect()
}

/// Each text once, and what is wrong with each file that is left out for not being text.
pub(super) fn of(dir: &Path, corpus: &Corpus) -> Result<(Vec<Passage>, Vec<String>)> {
    check_size(corpus).map_err(Error::invalid)?;
    let (mut passages, mut seen, mut left_out) = (Vec::new(), HashSet::new(), Vec::new());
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
        let unreadable = |why: std::io::Error| format!("{path} cannot be read: {why}");
        // A failed read may succeed next time with the file unchanged, so the corpus must not be kept without it.
        let bytes = fs::read(dir.join(path)).map_err(|why| Error::invalid(unreadable(why)))?;
        match roost_bundle::text_of(&bytes) {
            Ok(text) => add(path, &text),
            Err(why) => left_out.push(unreadable(why)),
        }
    }
    Ok((passages, left_out))
}

/// What lies between blank lines and before headings, with the title of the heading that it starts with.
fn paragraphs(text: &str) -> Vec<(Option<&str>, &str)> {
    // Only a parser can tell a heading from a comment in a block of code.
    let headings: BTreeSet<usize> = Parser::new(text)
        .into_offset_iter()
        .filter_map(|(event, place)| matches!(event, Event::Start(Tag::Heading { .. })).then_some(place.start))
        .collect();
    let (mut paragraphs, mut title, mut start, mut at) = (Vec::new(), None, 0, 0);
    for line in text.split_inclusive('\n') {
        let marked =
            line.trim_start().strip_prefix('#').and_then(|rest| rest.trim_start_matches('#').strip_prefix([' ', '\t']));
        let next_title = marked.filter(|_| headings.range(at..at + line.len()).next().is_some());
        if next_title.is_some() || line.trim().is_empty() {
            paragraphs.push((title, text[start..at].trim()));
            (title, start) = (next_title, at);
        }
        at += line.len();
    }
    paragraphs.push((title, text[start..].trim()));
    paragraphs.retain(|(_, paragraph)| !paragraph.is_empty());
    paragraphs
}

/// At headings, else between paragraphs, else after a line, a sentence or a word. Each comes with its heading.
fn cut(text: &str) -> Vec<(Arc<str>, String)> {
    let (mut pieces, mut heading, mut has_prose) = (Vec::<(Arc<str>, String)>::new(), Arc::<str>::from(""), false);
    for (title, mut rest) in paragraphs(text) {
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
