//! The examples in `--help`, and `roost manual`. All of it is made from the grammar.

#[cfg(test)]
mod tests;

use std::{
    fmt::Write,
    fs, io,
    path::{Path, PathBuf},
};

use clap::{Arg, Command};
use clap_mangen::{
    Man,
    roff::{Roff, roman},
};
use serde_json::json;

use crate::{
    error::{Context, Result},
    grammar::Cli,
    output::Output,
};

const EXAMPLES: &str = include_str!("examples.txt");

#[derive(clap::Args)]
pub struct Args {
    /// Write man pages into this directory instead
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

/// Changes each command below this one. `change` is also given the command's words, such as `hub users add`.
pub fn for_each_below(mut root: Command, change: &impl Fn(Command, &str) -> Command) -> Command {
    fn descend(command: Command, path: &str, change: &impl Fn(Command, &str) -> Command) -> Command {
        command.mut_subcommands(|below| {
            let path = format!("{path} {}", below.get_name()).trim().to_owned();
            descend(change(below, &path), &path, change)
        })
    }
    // Most arguments and subcommands are added only now.
    root.build();
    descend(root, "", change)
}

fn examples_of(path: &str) -> impl Iterator<Item = String> {
    EXAMPLES
        .lines()
        .filter(move |line| format!("{line} ").starts_with(&format!("{path} ")))
        .map(|line| format!("roost {line}"))
}

pub fn with_examples(command: Command) -> Command {
    for_each_below(command, &|command, path| {
        let lines: String = examples_of(path).take(4).map(|line| format!("\n  {line}")).collect();
        if lines.is_empty() { command } else { command.after_help(format!("Examples:{lines}")) }
    })
}

fn shown(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|below| !below.is_hide_set() && below.get_name() != "help")
}

fn row(argument: &Arg) -> String {
    let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    let mut help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    if argument.get_action().takes_values() {
        let values: Vec<_> = argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        let defaults: Vec<_> = argument.get_default_values().iter().map(|value| value.to_string_lossy()).collect();
        for (what, list) in [("one of", values.join(", ")), ("default", defaults.join(", "))] {
            help.extend((!list.is_empty()).then(|| format!(" [{what}: {list}]")));
        }
    }
    format!("`{short}{argument}` | {}", help.trim()).replace('|', "\\|").replacen("` \\|", "` |", 1)
}

fn describe(text: &mut String, above: &Command, command: &Command, path: &str) {
    let own = command.get_arguments().filter(|argument| !argument.is_hide_set());
    let is_told_above =
        |argument: &Arg| argument.is_global_set() && above.get_arguments().any(|own| own.get_id() == argument.get_id());
    let own = own.filter(|argument| argument.get_id() != "help" && !is_told_above(argument));
    let rows: String = own.map(|argument| format!("| {} |\n", row(argument))).collect();
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let _ = write!(text, "\n{} {path}\n\n{about}.\n", if path.contains(' ') { "###" } else { "##" });
    if shown(command).next().is_none() {
        let _ = write!(text, "\n```sh\n{}\n```\n", examples_of(path).collect::<Vec<_>>().join("\n"));
    }
    if !rows.is_empty() {
        let _ = write!(text, "\n| Argument | Meaning |\n|---|---|\n{rows}");
    }
    shown(command).for_each(|below| describe(text, command, below, &format!("{path} {}", below.get_name())));
}

fn markdown() -> String {
    let mut text =
        "# Command reference\n\n`roost manual` prints this page. Every command also takes `-o human|json|toon` \
        and `--json`.\n"
            .to_owned();
    let mut root = Cli::grammar();
    root.build();
    shown(&root).for_each(|command| describe(&mut text, &root, command, command.get_name()));
    text
}

/// Writes the man pages of a command and of all below it.
fn write_pages(dir: &Path, command: &Command, path: &str) -> io::Result<()> {
    let (man, mut page) = (Man::new(command.clone()), Vec::<u8>::new());
    man.render(&mut page)?;
    if examples_of(path).next().is_some() {
        let mut section = Roff::default();
        section.control("SH", ["EXAMPLES"]).control("nf", []);
        for line in examples_of(path) {
            section.text([roman(line)]);
        }
        section.control("fi", []).to_writer(&mut page)?;
    }
    fs::write(dir.join(man.get_filename()), page)?;
    shown(command).try_for_each(|below| write_pages(dir, below, format!("{path} {}", below.get_name()).trim()))
}

pub fn run(out: Output, Args { man }: Args) -> Result {
    let Some(dir) = man else {
        let text = markdown();
        return out.result(&json!({"markdown": text}), || text.trim_end().into());
    };
    let mut root = Cli::grammar().disable_help_subcommand(true);
    root.build();
    let written = fs::create_dir_all(&dir).and_then(|()| write_pages(&dir, &root, ""));
    written.cannot(format_args!("write to {}", dir.display()))?;
    out.result(&json!({"dir": dir}), || format!("The man pages are in {}", dir.display()))
}
