//! skills/<dir>/SKILL.md.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    Problem,
    loader::{File, Loader},
    markdown::{Markdown, labelled},
};

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Skill {
    #[serde(default)]
    pub name: String,
    pub description: Option<String>,
    /// Prose that tells the model when the skill applies.
    pub trigger: Option<String>,
    /// Tools that any agent with this skill may call.
    #[serde(default, alias = "allowed-tools", deserialize_with = "names")]
    pub allowed_tools: Vec<String>,
    #[serde(skip)]
    pub body: String,
    #[serde(skip)]
    pub(crate) dir: String,
}

fn names<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "`allowedTools` must be a list of names")]
    enum Names {
        Listed(Vec<String>),
        InOneLine(String),
    }
    Ok(match Option::deserialize(deserializer)? {
        Some(Names::Listed(names)) => names,
        Some(Names::InOneLine(line)) => {
            line.split([',', ' ']).filter(|name| !name.is_empty()).map(Into::into).collect()
        }
        None => Vec::new(),
    })
}

pub(crate) fn load(loader: &mut Loader) -> BTreeMap<String, Skill> {
    loader.collect("skills", |loader, item| {
        if item.stem("md").is_some() {
            loader.warnings.push(Problem::new(&item.path, "skipped: a skill is a directory that holds a SKILL.md"));
        }
        let file = loader.file_in(item, "SKILL.md")?;
        let Some(skill) = loader.keep(parse(&file))? else {
            let message = "skipped: a skill starts with `# Skill: <name>`, or with front matter that has `name`";
            loader.warnings.push(file.problem(message).at(1));
            return None;
        };
        Some((skill.name.clone(), Skill { dir: item.name.clone(), ..skill }))
    })
}

fn parse(file: &File) -> Result<Option<Skill>, Problem> {
    let markdown = Markdown::new(file);
    Ok(match markdown.front_matter::<Skill>()? {
        Some(skill) if !skill.name.is_empty() => Some(Skill { body: markdown.body.to_owned(), ..skill }),
        unnamed => {
            let front = unnamed.unwrap_or_default();
            parse_headed(markdown.body).map(|skill| Skill {
                description: skill.description.or(front.description),
                trigger: skill.trigger.or(front.trigger),
                allowed_tools: front.allowed_tools,
                ..skill
            })
        }
    })
}

/// The form with a `# Skill:` heading, a description, perhaps a `Trigger:` line, and then `##` sections.
fn parse_headed(text: &str) -> Option<Skill> {
    let (head, body) = text.split_at(text.find("\n##").unwrap_or(text.len()));
    let mut lines = head.lines();
    let name = lines.find_map(|line| labelled(line.strip_prefix('#')?, "skill")).filter(|name| !name.is_empty())?;
    let (triggers, description): (Vec<_>, Vec<_>) = lines.partition(|line| labelled(line, "trigger").is_some());
    Some(Skill {
        name: name.to_owned(),
        description: Some(description.join("\n").trim().to_owned()).filter(|text| !text.is_empty()),
        trigger: triggers.first().and_then(|line| labelled(line, "trigger")).map(str::to_owned),
        body: body.trim().to_owned(),
        ..Skill::default()
    })
}
