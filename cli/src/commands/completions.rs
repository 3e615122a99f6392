//! `roost completions`.

use clap::CommandFactory;

use crate::{error::Result, grammar::Cli, output::Stream};

pub fn run(shell: clap_complete::Shell) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "roost", &mut script);
    Stream::Out.write(&String::from_utf8_lossy(&script))
}
