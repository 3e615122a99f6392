//! Printing: the three formats, colour, tables, and keeping other people's text from steering the terminal.

use std::{
    borrow::Cow,
    env,
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::LazyLock,
};

use anstyle::{AnsiColor, Style};
use jiff::tz::TimeZone;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::error::{Context, Result};

pub use roost_proto::{count, name_of};

const MAX_CELL_CHARS: usize = 1000;
/// Enough to pad any cell, since a character is at most two columns wide.
const SPACES: &str = match str::from_utf8(&[b' '; 2 * MAX_CELL_CHARS + 4]) {
    Ok(spaces) => spaces,
    Err(_) => "",
};

#[derive(Clone, Copy, PartialEq, Serialize, serde::Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Human,
    Json,
    Toon,
}

#[derive(Clone, Copy)]
pub struct Output(pub Format);

impl Output {
    pub fn is_human(self) -> bool {
        self.0 == Format::Human
    }

    /// Prints a command's result.
    pub fn result(self, value: &impl Serialize, human: impl FnOnce() -> String) -> Result {
        match self.0 {
            Format::Json => line(&serde_json::to_string_pretty(value).cannot("write JSON")?),
            _ => self.item(value, human),
        }
    }

    /// Prints one of a series. In JSON it takes one line.
    pub fn item(self, value: &impl Serialize, human: impl FnOnce() -> String) -> Result {
        Stream::Out.write(&self.line_of(value, human)?)
    }

    /// Prints several of a series, in one write.
    pub fn items<T: Serialize>(self, values: &[T], human: impl Fn(&T) -> String) -> Result {
        let lines = values.iter().map(|value| self.line_of(value, || human(value)));
        Stream::Out.write(&lines.collect::<Result<String>>()?)
    }

    fn line_of(self, value: &impl Serialize, human: impl FnOnce() -> String) -> Result<String> {
        let text = match self.0 {
            Format::Human => human(),
            Format::Json => serde_json::to_string(value).cannot("write JSON")?,
            Format::Toon => toon_format::encode_default(value).cannot("write TOON")?,
        };
        Ok(if text.is_empty() && self.is_human() { text } else { text + "\n" })
    }

    /// Prints a list as a table or, if it is empty, says so on stderr.
    pub fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        headings: [&str; N],
        row: impl Fn(&T) -> [String; N],
        if_empty: &str,
    ) -> Result {
        if items.is_empty() && self.is_human() {
            note(if_empty);
            return Ok(());
        }
        self.result(&items, || {
            let table = table([headings.map(String::from)].into_iter().chain(items.iter().map(row)));
            let (head, rows) = table.split_once('\n').unwrap_or((&table, ""));
            format!("{}\n{rows}", Stream::Out.paint(Paint::Faint, head))
        })
    }
}

pub fn line(text: &str) -> Result {
    Stream::Out.write(&[text, "\n"].concat())
}

/// Tells the user something that is not a result.
pub fn note(text: impl Display) {
    let _ = Stream::Err.write(&format!("{}\n", Stream::Err.paint(Paint::Faint, &harmless(&text.to_string()))));
}

pub fn warn(text: impl Display) {
    labelled(Paint::Warning, "warning", text);
}

pub fn labelled(paint: Paint, label: &str, text: impl Display) {
    let _ = Stream::Err.write(&format!(
        "{} {}\n",
        Stream::Err.paint(paint, &format!("{label}:")),
        harmless(&text.to_string())
    ));
}

#[derive(Clone, Copy)]
pub enum Paint {
    Strong,
    Faint,
    Accent,
    Good,
    Warning,
    Bad,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    pub fn is_terminal(self) -> bool {
        static TERMINALS: LazyLock<[bool; 2]> =
            LazyLock::new(|| [io::stdout().is_terminal(), io::stderr().is_terminal()]);
        TERMINALS[self as usize]
    }

    pub fn paint(self, paint: Paint, text: &str) -> String {
        let is_plain = || {
            env::var_os("NO_COLOR").is_some_and(|set| !set.is_empty())
                || env::var_os("TERM").is_some_and(|term| term == "dumb")
        };
        let style = match paint {
            _ if !self.is_terminal() || is_plain() => return text.into(),
            Paint::Strong => Style::new().bold(),
            Paint::Faint => Style::new().dimmed(),
            Paint::Accent => AnsiColor::Cyan.on_default().bold(),
            Paint::Good => AnsiColor::Green.on_default().bold(),
            Paint::Warning => AnsiColor::Yellow.on_default().bold(),
            Paint::Bad => AnsiColor::Red.on_default().bold(),
        };
        format!("{style}{text}{style:#}")
    }

    /// Text as it is for a pipe, and made harmless for a terminal.
    pub fn guard(self, text: &str) -> Cow<'_, str> {
        if self.is_terminal() { harmless(text) } else { text.into() }
    }

    pub fn write(self, text: &str) -> Result {
        match self {
            Self::Out => io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())?,
            Self::Err => io::stderr().write_all(text.as_bytes())?,
        }
        Ok(())
    }
}

/// Without the characters by which text could move the cursor, or set the title or the clipboard.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if text.contains(steers) { text.replace('\r', "").replace(steers, "\u{fffd}").into() } else { text.into() }
}

fn is_plain(text: &str) -> bool {
    text.bytes().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(&byte))
}

/// On one line, and no longer than `most` characters.
pub fn clipped(text: &str, most: usize) -> String {
    let mut line = String::new();
    push_clipped(&mut line, text, most);
    line
}

fn push_clipped(line: &mut String, text: &str, most: usize) {
    let plain = text.get(..most.min(text.len())).filter(|start| is_plain(start));
    let start = plain.unwrap_or_else(|| text.char_indices().nth(most).map_or(text, |(end, _)| &text[..end]));
    match plain {
        Some(plain) => line.push_str(plain),
        None => line.push_str(&harmless(start).replace(['\n', '\t'], " ")),
    }
    if start.len() < text.len() {
        line.push('…');
    }
}

/// The widths of a table. It is laid out here, since table libraries take ten times as long over thousands of rows.
pub struct Columns<const N: usize>([usize; N]);

impl<const N: usize> Columns<N> {
    /// A cell as it is shown, and its width.
    fn shown(cell: &str) -> (Cow<'_, str>, usize) {
        if is_plain(cell) && cell.len() <= MAX_CELL_CHARS {
            return (cell.into(), cell.len());
        }
        let cell = clipped(cell, MAX_CELL_CHARS);
        let width = cell.width();
        (cell.into(), width)
    }

    pub fn fitting<'a>(rows: impl IntoIterator<Item = [&'a str; N]>) -> Self {
        let widen =
            |widths: [usize; N], row: [&str; N]| std::array::from_fn(|at| widths[at].max(Self::shown(row[at]).1));
        Self(rows.into_iter().fold([0; N], widen))
    }

    /// Adds a line, whose last cell has up to `last_chars` characters.
    pub fn push(&self, text: &mut String, row: [&str; N], last_chars: usize) {
        for (cell, most) in row[..N - 1].iter().zip(self.0) {
            let (cell, width) = Self::shown(cell);
            text.push_str(&cell);
            text.push_str(&SPACES[..(most.saturating_sub(width) + 2).min(SPACES.len())]);
        }
        push_clipped(text, row[N - 1], last_chars);
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }

    pub fn head(&self, headings: [&str; N]) -> String {
        let mut line = String::new();
        self.push(&mut line, headings, MAX_CELL_CHARS);
        Stream::Out.paint(Paint::Faint, line.trim_end()) + "\n"
    }
}

pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let cells = || rows.iter().map(|row| row.each_ref().map(String::as_str));
    let (columns, mut text) = (Columns::fitting(cells()), String::new());
    cells().for_each(|row| columns.push(&mut text, row, MAX_CELL_CHARS));
    text.pop();
    text
}

/// Labelled values, one a line. Those that are `None` are left out.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    table(fields.into_iter().filter_map(|(label, value)| Some([format!("{label}:"), value?])))
}

/// jiff would list every zone of the system to find this one by name, which takes longer than most commands do.
static ZONE: LazyLock<TimeZone> = LazyLock::new(|| match (env::var_os("TZ"), std::fs::read("/etc/localtime")) {
    (None, Ok(rules)) if let Ok(zone) = TimeZone::tzif("Local", &rules) => zone,
    _ => TimeZone::system(),
});

pub fn local_time(time: Option<roost_proto::Timestamp>) -> String {
    ZONE.to_datetime(time.unwrap_or_default().into()).strftime("%F %T").to_string()
}

pub fn ago(time: Option<roost_proto::Timestamp>) -> String {
    match jiff::Timestamp::now().as_second() - time.unwrap_or_default().seconds {
        ..60 => "just now".into(),
        seconds @ 60..3600 => format!("{} min ago", seconds / 60),
        seconds @ 3600..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}
