//! The terminal of the prompt: a line editor on a thread of its own, and output above the line that is being edited.

use std::{cell::Cell, fs, io, os::unix::fs::OpenOptionsExt, path::PathBuf, rc::Rc, sync::mpsc as blocking, thread};

use rustix::termios::{self, OptionalActions, Termios};
use rustyline::{Config, DefaultEditor, ExternalPrinter, error::ReadlineError};
use tokio::sync::mpsc;
use unicode_width::UnicodeWidthChar;

use crate::{
    error::{Context, Error, Result},
    output::{Paint, Stream},
};

const HISTORY_LINES: usize = 1000;
const PROMPT: &str = "> ";
/// Erases the prompt, and turns off the marking of pastes that the editor turned on.
const LEAVE_EDITOR: &str = "\r\x1b[K\x1b[?2004l";

pub enum Line {
    Text(String),
    CtrlC,
    End,
}

pub struct Terminal {
    usual: Termios,
    go: blocking::Sender<()>,
    lines: mpsc::Receiver<Result<Line>>,
    is_editing: bool,
    has_begun: Rc<Cell<bool>>,
}

impl Terminal {
    pub fn open(history: PathBuf) -> Result<(Self, Printer)> {
        let config = Config::builder().max_history_size(HISTORY_LINES).map(|config| config.build());
        let mut editor = config.and_then(DefaultEditor::with_config).cannot("use the terminal")?;
        // There is none for a terminal that cannot move its cursor.
        let above = editor.create_external_printer().ok().map(|mut printer| {
            // Printing can block until the editor's next line begins, which must not wait for it in turn.
            let (above, texts) = blocking::channel();
            thread::spawn(move || texts.iter().try_for_each(|text| printer.print(text)));
            above
        });
        let has_begun = Rc::new(Cell::new(false));
        let printer = Printer { above, has_begun: has_begun.clone(), column: 0 };
        // A prompt works without its history.
        let _ = fs::File::options().create(true).append(true).mode(0o600).open(&history);
        let _ = editor.load_history(&history);

        let ((go, asked), (sender, lines)) = (blocking::channel(), mpsc::channel(1));
        thread::spawn(move || {
            asked.iter().try_for_each(|()| {
                sender.blocking_send(match editor.readline(&(PROMPT, &Stream::Out.paint(Paint::Accent, PROMPT))) {
                    Ok(text) => {
                        let _ = editor.add_history_entry(&text).and_then(|_| editor.append_history(&history));
                        Ok(Line::Text(text))
                    }
                    Err(ReadlineError::Interrupted) => Ok(Line::CtrlC),
                    Err(ReadlineError::Eof) => Ok(Line::End),
                    Err(error) => Err(error).cannot("read from the terminal"),
                })
            })
        });
        Ok((
            Self {
                usual: termios::tcgetattr(io::stdin()).cannot("use the terminal")?,
                go,
                lines,
                is_editing: false,
                has_begun,
            },
            printer,
        ))
    }

    /// Between a line and the next call the terminal is as it was found. A dropped call loses nothing.
    pub async fn line(&mut self) -> Result<Line> {
        if !std::mem::replace(&mut self.is_editing, true) {
            self.has_begun.set(true);
            self.go.send(()).cannot("read from the terminal")?;
        }
        let line = self.lines.recv().await;
        self.is_editing = false;
        line.unwrap_or_else(|| Err(Error::new("the line editor has stopped")))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.is_editing {
            let _ = Stream::Out.write(LEAVE_EDITOR);
            let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.usual);
        }
    }
}

/// The editor takes only whole lines, so a line that goes on is reached again by moving the cursor up.
pub struct Printer {
    above: Option<blocking::Sender<String>>,
    /// Whether the editor has been asked for a line yet.
    has_begun: Rc<Cell<bool>>,
    /// Where the unfinished line ends.
    column: usize,
}

impl Printer {
    pub fn print(&mut self, text: &str) -> Result {
        let Some(above) = &mut self.above else { return Stream::Out.write(text) };
        let width = termios::tcgetwinsize(io::stdout()).map_or(0, |size| usize::from(size.ws_col));
        let back = if self.column > 0 { format!("\x1b[A\x1b[{}G", self.column + 1) } else { String::new() };
        self.column = column_after(self.column, text, if width == 0 { 80 } else { width });
        let text = [back.as_str(), text, if text.ends_with('\n') { "" } else { "\n" }].concat();
        if self.has_begun.get() { above.send(text).cannot("write to the terminal") } else { Stream::Out.write(&text) }
    }

    /// The user's own line has come between, so the unfinished one is left as it is.
    pub fn start_anew(&mut self) {
        self.column = 0;
    }
}

fn column_after(start: usize, text: &str, width: usize) -> usize {
    let advance = |column: usize, c: char| match (c, c.width().unwrap_or(0)) {
        ('\n', _) => 0,
        ('\t', _) => (column / 8 * 8 + 8).min(width - 1),
        (_, wide) if column + wide > width => wide,
        (_, wide) => column + wide,
    };
    text.chars().fold(start, advance) % width
}
