//! A session's updates as text for people.

use roost_proto::{ApprovalRequested, EndReason, Json, ToolCall, ToolResult, TurnEnded, Update, update::Kind};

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
    /// Those of the latest answer.
    calls: Vec<ToolCall>,
    /// A trigger made the call, so the reply that follows says what came of it.
    is_triggered: bool,
    /// Set when there is a line editor to write above.
    printer: Option<Printer>,
    /// Set when the text is kept, to be written at once.
    gathered: Option<String>,
}

/// A choice is shown as its question.
fn is_shown(call: &ToolCall) -> bool {
    !call.internal && call.name != "ask_choice"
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
        Self {
            asides: Stream::Out,
            is_streaming: false,
            is_thinking: false,
            is_mid_line: false,
            calls: Vec::new(),
            is_triggered: false,
            printer: None,
            gathered: None,
        }
    }

    /// All that [`Self::whole`] would print for these.
    pub fn text_of(updates: &[Update]) -> Result<String> {
        let mut transcript = Self { gathered: Some(String::new()), ..Self::whole() };
        updates.iter().try_for_each(|update| transcript.show(update))?;
        Ok(transcript.gathered.unwrap_or_default())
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
                self.calls.clone_from(&answer.tool_calls);
                self.is_triggered = answer.model.is_empty();
                answer.tool_calls.iter().filter(|call| is_shown(call)).try_for_each(|call| {
                    let usual = || format!("{} {}", call.name, json(&call.arguments));
                    self.aside(Paint::Faint, &format!("→ {}", call.running_label.clone().unwrap_or_else(usual)))
                })
            }
            Some(Kind::Label(label)) => {
                if let Some(call) = self.calls.iter_mut().find(|call| call.id == label.call_id) {
                    call.completed_label = label.completed.clone().or(call.completed_label.take());
                }
                label.running.iter().try_for_each(|running| self.step(running))
            }
            Some(Kind::ToolLog(log)) => self.step(&log.message),
            Some(Kind::ToolReasoning(reasoning)) => self.step(&reasoning.text),
            Some(Kind::Subagent(step)) if !step.text.is_empty() => match (step.step.as_str(), &step.tool) {
                ("tool_call_start", Some(tool)) => self.step(&format!("{} → {tool} {}", step.agent, step.text)),
                ("tool_call_end", _) => self.step(&format!("{} ← {}", step.agent, step.text)),
                _ => self.step(&format!("{}: {}", step.agent, step.text)),
            },
            Some(Kind::Paused(paused)) if paused.until.is_some() => {
                self.step(&format!("sleeping until {}", output::local_time(paused.until)))
            }
            Some(Kind::Choice(choice)) => {
                self.end_line()?;
                let options =
                    choice.options.iter().zip(1..).map(|(option, number)| format!("  {number}. {}\n", option.label));
                self.say(&format!("{}\n{}", choice.question, options.collect::<String>()))
            }
            Some(Kind::ToolResult(_)) if self.is_triggered => Ok(()),
            Some(Kind::ToolResult(result)) if result.ok => {
                match self.calls.iter().find(|call| call.id == result.call_id) {
                    Some(call) if !is_shown(call) => Ok(()),
                    call => self.aside(
                        Paint::Faint,
                        &format!(
                            "← {}",
                            call.and_then(|call| call.completed_label.clone()).unwrap_or_else(|| json(&result.output))
                        ),
                    ),
                }
            }
            Some(Kind::ToolResult(ToolResult { name, output, .. })) => {
                let said = json(output).replacen(&format!(r#"Tool \"{name}\" failed: "#), "", 1);
                self.aside(Paint::Warning, &format!("← {name} failed: {said}"))
            }
            Some(Kind::ApprovalRequested(ApprovalRequested { question, url, about, takes_words, .. })) => {
                if let Some(ToolCall { name, arguments: Some(arguments), .. }) = about.as_ref().filter(|_| !takes_words)
                {
                    // Not clipped, since it is what the person agrees to.
                    self.aside(Paint::Faint, &format!("  → {name} {}", arguments.text))?;
                }
                match question {
                    _ if !is_whole => Ok(()),
                    Some(question) if *takes_words => self.aside(Paint::Warning, question),
                    Some(question) => self.aside(Paint::Warning, &format!("{question} Answer yes or no.")),
                    None => self.aside(Paint::Warning, &format!("Approval required: {url}")),
                }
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

    /// What happens within a call.
    fn step(&mut self, text: &str) -> Result {
        self.aside(Paint::Faint, &format!("  {}", output::clipped(text, TOOL_CHARS)))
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
        match (&mut self.gathered, &mut self.printer) {
            (Some(gathered), _) => gathered.push_str(text),
            (None, Some(printer)) => printer.print(text)?,
            (None, None) => stream.write(text)?,
        }
        Ok(())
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
