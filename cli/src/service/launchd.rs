//! The launchd property list.

use super::{Unit, fill};

const PLIST: &str = include_str!("../../../launchd/roostd.plist");

pub(super) fn label(name: &str) -> String {
    format!("local.{name}")
}

pub(super) fn files(unit: &Unit) -> Vec<(String, String)> {
    let label = label(&unit.name);
    let entry = |name: &str, value: &str| format!("<key>{name}</key><string>{}</string>", escaped(value));
    let command: String = unit.command.iter().map(|word| format!("<string>{}</string>", escaped(word))).collect();
    let environment: String = unit.environment.iter().map(|(name, value)| entry(name, value)).collect();
    let user = unit.user.as_ref().map(|user| entry("UserName", user)).unwrap_or_default();
    let stderr = escaped(&unit.stderr);
    let values = [
        ("LABEL", &*label),
        ("COMMAND", &command),
        ("ENVIRONMENT", &environment),
        ("SETTINGS", &user),
        ("STDERR", &stderr),
    ];
    vec![(format!("{label}.plist"), fill(PLIST, &values))]
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
