//! What is wrong, and where.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// Relative to the agent directory; empty when no file is to blame.
    pub file: String,
    pub line: Option<u32>,
    pub message: String,
}

impl Problem {
    pub fn new(file: &str, message: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line: None, message: message.into() }
    }

    pub(crate) fn at(self, line: usize) -> Self {
        Self { line: line.max(1).try_into().ok(), ..self }
    }

    /// Points at the first line of `text` that has `word` in quotes, or else anywhere.
    pub(crate) fn at_mention(self, text: &str, word: &str) -> Self {
        match text.find(&format!("\"{word}\"")).or_else(|| text.find(word)) {
            Some(offset) => self.at(line_of(text, offset)),
            None => self,
        }
    }
}

pub(crate) fn line_of(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.file.is_empty() {
            let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
            write!(f, "{}{line}: ", self.file)?;
        }
        f.write_str(&self.message)
    }
}
