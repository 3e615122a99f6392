//! knowledge/<name>.md: a document for the prompt, or the head of a corpus.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    Problem,
    loader::{Item, Loader},
    markdown::Markdown,
    reader::Stamp,
};

const TEXT_FILES: [&str; 5] = ["md", "markdown", "mdx", "txt", "rst"];
const MAX_DEPTH: usize = 16;

#[derive(Debug)]
pub struct Document {
    pub title: String,
    pub content: String,
}

/// Knowledge that is searched, and stays out of the prompt.
#[derive(Clone, Debug, PartialEq)]
pub struct Corpus {
    pub title: String,
    /// The path and the text of the file that declares it.
    pub head: (String, String),
    /// The files below the directory of its name, which are read when it is first searched.
    pub files: Vec<(String, Stamp)>,
}

#[derive(Deserialize)]
struct FrontMatter {
    r#type: Option<String>,
}

enum Entry {
    Document(Document),
    Corpus(Corpus),
}

pub(crate) fn load(loader: &mut Loader) -> (BTreeMap<String, Document>, BTreeMap<String, Corpus>) {
    let mut unread = Vec::new();
    let entries = loader.collect("knowledge", |loader, item| {
        unread.extend((item.is_dir || item.stem("txt").is_some()).then(|| item.path.clone()));
        let name = item.stem("md")?;
        let file = loader.file(&item.path)?;
        let markdown = Markdown::new(&file);
        // Knowledge is plain Markdown, where text between two rules need not be YAML.
        let kind = markdown.front_matter::<FrontMatter>().ok().flatten().and_then(|front| front.r#type);
        let title = markdown.title().unwrap_or(name).to_owned();
        if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("corpus")) {
            return Some((name.to_owned(), Entry::Document(Document { title, content: file.text.trim().to_owned() })));
        }
        let (dir, mut files) = (&item.path[..item.path.len() - ".md".len()], Vec::new());
        unread.retain(|path| path != dir);
        gather(loader, dir, 0, &mut files);
        Some((
            name.to_owned(),
            Entry::Corpus(Corpus { title, head: (file.path.clone(), markdown.body.to_owned()), files }),
        ))
    });
    let skipped =
        "skipped: knowledge is NAME.md, and NAME/ is read only if that has `type: corpus` in its front matter";
    loader.warnings.extend(unread.iter().map(|path| Problem::new(path, skipped)));
    let (mut documents, mut corpora) = (BTreeMap::new(), BTreeMap::new());
    for (name, entry) in entries {
        match entry {
            Entry::Document(document) => _ = documents.insert(name, document),
            Entry::Corpus(corpus) => _ = corpora.insert(name, corpus),
        }
    }
    (documents, corpora)
}

fn gather(loader: &mut Loader, dir: &str, depth: usize, files: &mut Vec<(String, Stamp)>) {
    let is_text =
        |item: &Item| item.name.rsplit_once('.').is_some_and(|(_, end)| TEXT_FILES.contains(&&*end.to_lowercase()));
    let mut others = 0;
    for item in loader.children(dir) {
        match item.is_dir {
            true if depth == MAX_DEPTH => {
                loader.errors.push(Problem::new(&item.path, format!("a corpus may nest {MAX_DEPTH} deep")))
            }
            true => gather(loader, &item.path, depth + 1, files),
            false if is_text(&item) => files.extend(loader.reader.stamp(&item.path).map(|stamp| (item.path, stamp))),
            false => others += 1,
        }
    }
    if others > 0 {
        loader.warnings.push(Problem::new(
            dir,
            format!("{others} of its files are skipped: a corpus is .{}", TEXT_FILES.join(", .")),
        ));
    }
}
