//! evals/**/*.md, by id.

use crate::{
    Problem,
    loader::{Item, Loader},
};

const MAX_DEPTH: usize = 16;

pub(crate) fn load(loader: &mut Loader) -> Vec<String> {
    loader.collect("evals", |loader, item| below(loader, item, "")).into_keys().collect()
}

fn below(loader: &mut Loader, item: &Item, parents: &str) -> Vec<(String, ())> {
    if !item.is_dir {
        let stem = item.stem("md").filter(|_| loader.file(&item.path).is_some());
        return stem.map(|stem| (format!("{parents}{stem}"), ())).into_iter().collect();
    }
    if parents.matches('/').count() == MAX_DEPTH {
        loader.errors.push(Problem::new(&item.path, format!("evals are nested more than {MAX_DEPTH} deep")));
        return Vec::new();
    }
    let parents = format!("{parents}{}/", item.name);
    loader.children(&item.path).iter().flat_map(|child| below(loader, child, &parents)).collect()
}
