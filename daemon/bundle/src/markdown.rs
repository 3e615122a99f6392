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
                // Prose between two rules is not front matter.
                if is_fence(line) && !text[..end].contains(':') && end > opening.len() {
                    break;
                }
                if is_fence(line) {
                    let front = Some((&text[opening.len()..end], line_of(&file.text, file.text.len() - text.len())));
                    return Self { file, front, body: text[end + line.len()..].trim() };
                }
                end += line.len();
            }
        }
        Self { file, front: None, body: text.trim_end() }
    }

    /// Reads the form with `# Agent: <name>`, and `## Config` and `## Prompt` sections, as front matter and a body.
    pub fn with_config_section(self) -> Self {
        let heading = |wanted: &str| {
            let line = self
                .body
                .split_inclusive('\n')
                .find(|line| line.strip_prefix("##").is_some_and(|title| title.trim().eq_ignore_ascii_case(wanted)))?;
            let start = line.as_ptr().addr() - self.file.text.as_ptr().addr();
            Some((start, start + line.len()))
        };
        let is_agent = self.front.is_none() && self.title().and_then(|title| labelled(title, "agent")).is_some();
        let Some(((config, yaml), (prompt, body))) = heading("config").zip(heading("prompt")).filter(|_| is_agent)
        else {
            return self;
        };
        let (text, end) = (&*self.file.text, self.file.text.len());
        let (yaml_end, body_end) = if config < prompt { (prompt, end) } else { (end, config) };
        let yaml = &text[yaml..yaml_end];
        let fenced = yaml.trim().strip_prefix("```").and_then(|rest| rest.split_once('\n')?.1.strip_suffix("```"));
        let opening = line_of(text, config) + usize::from(fenced.is_some());
        Self { front: Some((fenced.unwrap_or(yaml), opening)), body: text[body..body_end].trim(), ..self }
    }

    pub fn front_matter<T: DeserializeOwned>(&self) -> Result<Option<T>, Problem> {
        let Some((yaml, opening)) = self.front else { return Ok(None) };
        serde_saphyr::from_str(yaml).or_else(|_| serde_saphyr::from_str(&mended(yaml))).map_err(|error| {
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

/// With quotes around the one-line values that YAML would split at a colon, and plain spaces for no-break ones.
fn mended(yaml: &str) -> String {
    let mend = |line: &str| match line.split_once(": ").map(|(key, value)| (key, value.trim())) {
        Some((key, value))
            if !key.contains(' ') && value.contains(':') && !value.starts_with(['"', '\'', '[', '{', '|', '>']) =>
        {
            format!("{key}: {}\n", serde_json::Value::from(value))
        }
        _ => format!("{line}\n"),
    };
    yaml.replace('\u{a0}', " ").lines().map(mend).collect()
}

/// What follows `label` and a colon, whatever their case and spacing.
pub(crate) fn labelled<'a>(line: &'a str, label: &str) -> Option<&'a str> {
    let (found, value) = line.split_once(':')?;
    // `**Label:** value` closes its emphasis after the colon.
    let opened = found.trim().strip_prefix("**").filter(|rest| !rest.ends_with("**"));
    let value = opened.and(value.strip_prefix("**")).unwrap_or(value);
    found.trim().trim_matches('*').eq_ignore_ascii_case(label).then(|| value.trim())
}
