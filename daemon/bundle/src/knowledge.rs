//! knowledge/<name>.md.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Problem, loader::Loader, markdown::Markdown};

#[derive(Debug)]
pub struct Document {
    pub title: String,
    pub content: String,
    /// Meant for searching, so it stays out of the prompt.
    pub is_corpus: bool,
}

#[derive(Deserialize)]
struct FrontMatter {
    r#type: Option<String>,
}

pub(crate) fn load(loader: &mut Loader) -> BTreeMap<String, Document> {
    loader.collect("knowledge", |loader, item| {
        if item.is_dir || item.stem("txt").is_some() {
            loader
                .warnings
                .push(Problem::new(&item.path, "skipped: only .md files that are directly in knowledge/ are read"));
        }
        let name = item.stem("md")?;
        let file = loader.file(&item.path)?;
        let markdown = Markdown::new(&file);
        // Knowledge is plain Markdown, where text between two rules need not be YAML.
        let kind = markdown.front_matter::<FrontMatter>().ok().flatten().and_then(|front| front.r#type);
        let document = Document {
            title: markdown.title().unwrap_or(name).to_owned(),
            content: file.text.trim().to_owned(),
            is_corpus: kind.is_some_and(|kind| kind.eq_ignore_ascii_case("corpus")),
        };
        Some((name.to_owned(), document))
    })
}
