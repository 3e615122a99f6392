//! BM25 over a corpus's passages, in memory. It is built from the files at the first search and never stored.

use std::collections::{BTreeSet, HashMap};

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::{Passage, best_of};

const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;

pub(super) struct Keywords {
    stems: HashMap<String, usize>,
    /// For each stem, the passages that have it and how often.
    postings: Vec<Vec<(u32, u32)>>,
    /// For each passage, how much its length damps a word's count.
    damping: Vec<f32>,
}

/// In NFKC and lower case, without accents. Symbols go first, or `™` would become two more letters of the word before it.
fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let letters = text.chars().map(|c| if c.is_alphanumeric() || is_combining_mark(c) { c } else { ' ' });
    // Marks outside of this block, such as Japanese and Indic ones, make another letter.
    let is_accent = |c: &char| matches!(c, '\u{300}'..='\u{36f}');
    letters.nfkd().filter(|c| !is_accent(c)).nfc().collect::<String>().to_lowercase()
}

/// Scripts that are written without spaces count each character as a word.
fn words(lowered: &str) -> impl Iterator<Item = &str> {
    let stands_alone = |c: char| matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}');
    let runs = lowered.split(|c: char| !c.is_alphanumeric()).flat_map(move |run| run.split_inclusive(stands_alone));
    let parts = runs.flat_map(move |run| <[_; 2]>::from(run.split_at(run.rfind(stands_alone).unwrap_or(0))));
    parts.filter(|word| !word.is_empty())
}

impl Keywords {
    pub fn of(passages: &[Passage]) -> Self {
        let (stemmer, mut stemmed) = (Stemmer::create(Algorithm::English), HashMap::<String, usize>::new());
        let (mut stems, mut postings, mut lengths) = (HashMap::new(), Vec::<Vec<(u32, u32)>>::new(), Vec::new());
        for (passage, number) in passages.iter().zip(0..) {
            let mut length = 0.0;
            for word in words(&folded(&format!("{} {}", passage.heading, passage.text))) {
                let stem = stemmed.get(word).copied().unwrap_or_else(|| {
                    let stem = *stems.entry(stemmer.stem(word).into_owned()).or_insert(postings.len());
                    postings.resize_with(stems.len(), Vec::new);
                    stemmed.insert(word.to_owned(), stem);
                    stem
                });
                match postings[stem].last_mut().filter(|(last, _)| *last == number) {
                    Some((_, count)) => *count += 1,
                    None => postings[stem].push((number, 1)),
                }
                length += 1.0;
            }
            lengths.push(length);
        }
        let usual = (lengths.iter().sum::<f32>() / lengths.len() as f32).max(1.0);
        let damping =
            lengths.iter().map(|length| SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * length / usual)).collect();
        Self { stems, postings, damping }
    }

    pub fn best(&self, query: &str, count: usize) -> Vec<u32> {
        let (stemmer, mut scores) = (Stemmer::create(Algorithm::English), vec![0.0; self.damping.len()]);
        let stems: BTreeSet<_> =
            words(&folded(query)).filter_map(|word| self.stems.get(&*stemmer.stem(word))).collect();
        for postings in stems.into_iter().map(|stem| &self.postings[*stem]) {
            let rarity = ((self.damping.len() as f32 + 1.0) / (postings.len() as f32 + 0.5)).ln();
            for &(number, times) in postings {
                scores[number as usize] += rarity * times as f32 / (times as f32 + self.damping[number as usize]);
            }
        }
        best_of(scores.into_iter().zip(0..).filter(|(score, _)| *score > 0.0), count)
    }
}
