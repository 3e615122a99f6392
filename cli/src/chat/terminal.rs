//! The terminal between two lines of input.
//!
//! The line editor blocks, so it is started only once a key has been pressed. Until then updates are printed as
//! they come, including those of a turn that was started elsewhere.

use std::{fs, io, os::unix::fs::OpenOptionsExt, path::PathBuf};

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};
use rustyline::{Config, DefaultEditor, error::ReadlineError};
use tokio::io::{Interest, unix::AsyncFd};

use crate::{
    error::{Context, Result},
    output::{Paint, Stream},
};

const HISTORY_LINES: usize = 1000;
const PROMPT: &str = "> ";
const ERASE_LINE: &str = "\r\x1b[K";
/// With these a paste arrives marked as one, so that its newlines send nothing.
const PASTE_MARKS_ON: &str = "\x1b[?2004h";
const PASTE_MARKS_OFF: &str = "\x1b[?2004l";

pub enum Line {
    Text(String),
    CtrlC,
    End,
}

pub struct Terminal {
    usual: Termios,
    editor: DefaultEditor,
    history: PathBuf,
    shows_prompt: bool,
}

impl Terminal {
    pub fn open(history: PathBuf) -> Result<Self> {
        let config = Config::builder().max_history_size(HISTORY_LINES).map(|config| config.build());
        let mut editor = config.and_then(DefaultEditor::with_config).cannot("use the terminal")?;
        // A prompt works without its history.
        let _ = fs::File::options().create(true).append(true).mode(0o600).open(&history);
        let _ = editor.load_history(&history);
        let terminal = Self {
            usual: termios::tcgetattr(io::stdin()).cannot("use the terminal")?,
            editor,
            history,
            shows_prompt: false,
        };
        terminal.listen()?;
        Ok(terminal)
    }

    /// Makes single keys readable, and stops their echo.
    pub fn listen(&self) -> Result {
        let mut modes = self.usual.clone();
        modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        (modes.special_codes[SpecialCodeIndex::VMIN], modes.special_codes[SpecialCodeIndex::VTIME]) = (1, 0);
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes).cannot("use the terminal")?;
        Stream::Out.write(PASTE_MARKS_ON)
    }

    /// Puts the terminal back as it was.
    pub fn release(&self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.usual);
        let _ = Stream::Out.write(PASTE_MARKS_OFF);
    }

    /// Resolves when a key is waiting to be read.
    pub async fn key() -> Result {
        // SAFETY: stdin is never closed or replaced in this process.
        #[allow(unsafe_code)]
        let stdin =
            unsafe { AsyncFd::register_with_interest(io::stdin(), Interest::READABLE) }.map_err(io::Error::from)?;
        Ok(stdin.readable().await.map(drop)?)
    }

    pub fn show_prompt(&mut self, shown: bool) -> Result {
        match (std::mem::replace(&mut self.shows_prompt, shown), shown) {
            (false, true) => Stream::Out.write(&Stream::Out.paint(Paint::Accent, PROMPT)),
            (true, false) => Stream::Out.write(ERASE_LINE),
            _ => Ok(()),
        }
    }

    pub fn read_line(&mut self) -> Result<Line> {
        self.show_prompt(false)?;
        let line = self.editor.readline(&(PROMPT, &Stream::Out.paint(Paint::Accent, PROMPT)));
        self.listen()?;
        match line {
            Ok(text) => {
                let _ = self.editor.add_history_entry(&text).and_then(|_| self.editor.append_history(&self.history));
                Ok(Line::Text(text))
            }
            Err(ReadlineError::Interrupted) => Ok(Line::CtrlC),
            Err(ReadlineError::Eof) => Ok(Line::End),
            Err(error) => Err(error).cannot("read from the terminal"),
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.show_prompt(false);
        self.release();
    }
}
