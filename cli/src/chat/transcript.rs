//! A session's updates as text for people.

use roost_proto::{EndReason, Json, TurnEnded, Update, update::Kind};

use super::terminal::Printer;
use crate::{
    error::Result,
    output::{self, Paint, Stream},
};

const TOOL_CHARS: usize = 160;

pub struct Transcript {
    /// Where all but the answers goes.
    asides: Stream,
    /// The current answer has come as deltas.
    is_streaming: bool,
    is_thinking: bool,
    is_mid_line: bool,
    /// Set when there is a line editor to write above.
    printer: Option<Printer>,
}

/// Why a turn ended, unless it simply finished.
pub fn ending(ended: &TurnEnded) -> Option<String> {
    match (ended.reason(), &ended.error) {
        (EndReason::Completed, _) => None,
        (EndReason::Interrupted, Some(why)) => Some(format!("interrupted: {why}")),
        (reason, why) => Some(why.clone().unwrap_or_else(|| output::name_of(reason))),
    }
}

impl Transcript {
    /// Everything, on stdout.
    pub fn whole() -> Self {
        Self { asides: Stream::Out, is_streaming: false, is_thinking: false, is_mid_line: false, printer: None }
    }

    pub(super) fn above(printer: Printer) -> Self {
        Self { printer: Some(printer), ..Self::whole() }
    }

    /// The answers on stdout, and the steps to them on stderr.
    pub fn answers() -> Self {
        Self { asides: Stream::Err, ..Self::whole() }
    }

    pub fn show(&mut self, update: &Update) -> Result {
        let is_whole = self.asides == Stream::Out;
        let json = |json: &Option<Json>| output::clipped(json.as_ref().map_or("", |json| &json.text), TOOL_CHARS);
        match &update.kind {
            Some(Kind::User(message)) if is_whole => {
                self.end_line()?;
                let text =
                    Stream::Out.guard(&message.text).replace('\n', "\n  ") + &" [image]".repeat(message.images.len());
                let queued = if message.queued { Stream::Out.paint(Paint::Faint, " (queued)") } else { String::new() };
                self.write(
                    Stream::Out,
                    &format!(
                        "{}{}{queued}\n",
                        Stream::Out.paint(Paint::Accent, "> "),
                        Stream::Out.paint(Paint::Strong, &text)
                    ),
                )
            }
            Some(Kind::Delta(delta)) => {
                self.is_streaming = true;
                if delta.text.is_empty() && self.asides.is_terminal() && !std::mem::replace(&mut self.is_thinking, true)
                {
                    self.aside(Paint::Faint, "thinking…")?;
                }
                self.say(&delta.text)
            }
            Some(Kind::Assistant(answer)) => {
                if !self.is_streaming {
                    self.say(&answer.text)?;
                }
                self.end_answer()?;
                answer.tool_calls.iter().try_for_each(|call| {
                    self.aside(Paint::Faint, &format!("→ {} {}", call.name, json(&call.arguments)))
                })
            }
            Some(Kind::ToolResult(result)) if result.ok => {
                self.aside(Paint::Faint, &format!("← {}", json(&result.output)))
            }
            Some(Kind::ToolResult(result)) => {
                self.aside(Paint::Warning, &format!("← {} failed: {}", result.name, json(&result.output)))
            }
            Some(Kind::ApprovalRequested(request)) if is_whole => {
                self.aside(Paint::Warning, &format!("Approval required: {}", request.url))
            }
            Some(Kind::Notice(notice)) => {
                self.end_answer()?;
                self.aside(Paint::Faint, &format!("[{}]", notice.message))
            }
            Some(Kind::TurnEnded(ended)) => {
                self.end_answer()?;
                if let Some(why) = ending(ended).filter(|_| is_whole) {
                    self.aside(
                        if ended.reason() == EndReason::Cancelled { Paint::Faint } else { Paint::Bad },
                        &format!("[{why}]"),
                    )?;
                }
                if is_whole { self.write(Stream::Out, "\n") } else { Ok(()) }
            }
            _ => Ok(()),
        }
    }

    pub fn disconnected(&mut self) -> Result {
        self.end_answer()?;
        let text = Stream::Err.paint(Paint::Faint, "[the daemon went away; the session goes on when it is back]");
        self.write(Stream::Err, &(text + "\n"))
    }

    fn say(&mut self, text: &str) -> Result {
        if text.is_empty() {
            return Ok(());
        }
        self.is_mid_line = !text.ends_with('\n');
        self.write(Stream::Out, &Stream::Out.guard(text))
    }

    pub(super) fn aside(&mut self, paint: Paint, text: &str) -> Result {
        self.end_line()?;
        self.write(self.asides, &(self.asides.paint(paint, &output::harmless(text)) + "\n"))
    }

    fn write(&mut self, stream: Stream, text: &str) -> Result {
        self.printer.as_mut().map_or_else(|| stream.write(text), |printer| printer.print(text))
    }

    fn end_answer(&mut self) -> Result {
        (self.is_streaming, self.is_thinking) = (false, false);
        self.end_line()
    }

    pub(super) fn end_line(&mut self) -> Result {
        if std::mem::take(&mut self.is_mid_line) { self.write(Stream::Out, "\n") } else { Ok(()) }
    }

    /// The user has entered a line, below whatever was written last.
    pub(super) fn start_anew(&mut self) {
        self.is_mid_line = false;
        self.printer.iter_mut().for_each(Printer::start_anew);
    }
}
