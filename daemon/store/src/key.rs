//! Record keys.

pub(crate) const HISTORY: &[u8] = b"history\0\x01";

const USUAL_BYTES: usize = 96;

/// A path of parts. Keys sort as their parts do, and a key is a prefix only of the keys that extend it,
/// whatever text the parts hold.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(Vec<u8>);

impl Key {
    pub fn new(table: &str) -> Self {
        Self(Vec::with_capacity(USUAL_BYTES)).text(table)
    }

    /// A table that grows with every session or turn. The daemon starts without waiting for these.
    pub fn history(table: &str) -> Self {
        let mut bytes = Vec::with_capacity(USUAL_BYTES);
        bytes.extend_from_slice(HISTORY);
        Self(bytes).text(table)
    }

    pub(crate) fn is_history(&self) -> bool {
        self.0.starts_with(HISTORY)
    }

    pub fn text(self, part: &str) -> Self {
        let mut key = self.text_starting(part);
        key.0.extend([0, 1]);
        key
    }

    /// The prefix of every key whose next part starts with `start`.
    pub fn text_starting(mut self, start: &str) -> Self {
        for stretch in start.split_inclusive('\0') {
            self.0.extend_from_slice(stretch.as_bytes());
            self.0.extend(stretch.ends_with('\0').then_some(0xff));
        }
        self
    }

    /// A part that sorts from the highest number down.
    pub fn descending(mut self, number: u64) -> Self {
        self.0.extend((!number).to_be_bytes());
        self
    }

    /// The first key after all that start with this one.
    pub(crate) fn successor(&self) -> Self {
        // A table's name ends in `00 01`, so some byte can be raised.
        let last = self.0.iter().rposition(|byte| *byte < 0xff).unwrap_or_default();
        Self([&self.0[..last], &[self.0[last] + 1]].concat())
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
