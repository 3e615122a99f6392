//! The npm packages that add content, and the check that those which are declared are installed.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use crate::{
    Manifest, Problem,
    loader::{Loader, Root},
    manifest::FILE,
};

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a package must be a name, or an object with `package`")]
pub(crate) enum Package {
    Name(String),
    Partial { package: String, r#use: Option<Vec<String>> },
}

#[derive(Deserialize)]
struct PackageJson {
    #[serde(default)]
    dependencies: BTreeMap<String, IgnoredAny>,
}

/// Puts each package's content below the directory's own.
pub(crate) fn add_roots(loader: &mut Loader, manifest: &Manifest) {
    let mut missing = Vec::new();
    for package in &manifest.packages {
        let (name, only) = match package {
            Package::Name(name) => (name, &None),
            Package::Partial { package, r#use } => (package, r#use),
        };
        let Some(dir) = loader.reader.package(name) else {
            missing.push(name.as_str());
            continue;
        };
        let root = |within| Root { prefix: format!("{dir}/{within}"), only: only.clone(), is_package: true };
        loader.roots.splice(0..0, ["", "amodal/"].map(root));
    }
    warn_of(loader, FILE, &missing);

    let package_json = loader.file("package.json").and_then(|file| loader.keep(file.json::<PackageJson>()));
    let dependencies = package_json.map(|package| package.dependencies).unwrap_or_default();
    let missing: Vec<_> =
        dependencies.keys().map(String::as_str).filter(|name| loader.reader.package(name).is_none()).collect();
    warn_of(loader, "package.json", &missing);
}

fn warn_of(loader: &mut Loader, file: &str, missing: &[&str]) {
    if !missing.is_empty() {
        loader.warnings.push(Problem::new(file, format!("not installed: {}; run `npm install`", missing.join(", "))));
    }
}
