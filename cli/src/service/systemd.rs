//! The systemd units.

use super::{Unit, fill};

const SERVICE: &str = include_str!("../../../systemd/roostd.service");
const SOCKET: &str = include_str!("../../../systemd/roostd.socket");

pub(super) fn files(unit: &Unit) -> Vec<(String, String)> {
    let Unit { name, user, .. } = unit;
    // Variables are expanded in a command's arguments, and not in the program's path.
    let words = unit
        .command
        .iter()
        .enumerate()
        .map(|(index, word)| if index == 0 { quoted(word) } else { quoted(word).replace('$', "$$") });
    let environment =
        unit.environment.iter().map(|(name, value)| format!("Environment={}", quoted(&format!("{name}={value}"))));
    let settings: Vec<_> = user.iter().map(|user| format!("User={user}")).chain(environment).collect();
    let ordering = unit.socket.as_ref().map(|_| format!("Requires={name}.socket\nAfter={name}.socket"));
    let service = fill(
        SERVICE,
        &[
            ("ORDERING", &ordering.unwrap_or_default()),
            ("COMMAND", &words.collect::<Vec<_>>().join(" ")),
            ("SETTINGS", &settings.join("\n")),
            ("TARGET", if user.is_some() { "multi-user.target" } else { "default.target" }),
        ],
    );
    let socket = unit.socket.iter().map(|path| {
        let owner = user.as_ref().map(|user| format!("SocketUser={user}")).unwrap_or_default();
        (format!("{name}.socket"), fill(SOCKET, &[("SOCKET", &path.replace('%', "%%")), ("SETTINGS", &owner)]))
    });
    socket.chain([(format!("{name}.service"), service)]).collect()
}

fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}
