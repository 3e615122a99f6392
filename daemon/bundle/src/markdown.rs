//! Markdown files with YAML front matter.

use serde::de::DeserializeOwned;

use crate::{Problem, loader::File, problem::line_of};

pub(crate) struct Markdown<'a> {
    file: &'a File,
    /// The YAML, and the number of the line that opens it.
    front: Option<(&'a str, usize)>,
    pub body: &'a str,
}

impl<'a> Markdown<'a> {
    pub fn new(file: &'a File) -> Self {
        let text = file.text.trim_start();
        let is_fence = |line: &str| line.trim_end() == "---";
        let mut lines = text.split_inclusive('\n');
        if let Some(opening) = lines.next().filter(|line| is_fence(line)) {
            let mut end = opening.len();
            for line in lines {
                if is_fence(line) {
                    let front = Some((&text[opening.len()..end], line_of(&file.text, file.text.len() - text.len())));
                    return Self { file, front, body: text[end + line.len()..].trim() };
                }
                end += line.len();
            }
        }
        Self { file, front: None, body: text.trim_end() }
    }

    pub fn front_matter<T: DeserializeOwned>(&self) -> Result<Option<T>, Problem> {
        let Some((yaml, opening)) = self.front else { return Ok(None) };
        serde_saphyr::from_str(yaml).map_err(|error| {
            let message = error.without_snippet().to_string();
            let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
            let line = error.location().map_or(0, |location| location.line() as usize);
            self.file.problem(format!("bad front matter: {cause}")).at(opening + line)
        })
    }

    /// The text of the first `# ` heading.
    pub fn title(&self) -> Option<&'a str> {
        self.body.lines().find_map(|line| line.strip_prefix("# ")).map(str::trim)
    }
}

/// What follows `label` and a colon, whatever their case and spacing.
pub(crate) fn labelled<'a>(line: &'a str, label: &str) -> Option<&'a str> {
    let (found, value) = line.split_once(':')?;
    found.trim().eq_ignore_ascii_case(label).then(|| value.trim())
}
