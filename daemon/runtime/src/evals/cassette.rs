//! The files in which evals are recorded, and setting an agent up to be recorded or replayed.
//!
//! A replay runs with a stand-in for each secret variable, whatever that is set to, and the recording has the same
//! stand-ins. So it needs no key, and matches on any machine.

use std::{collections::BTreeMap, fs, io, os::unix::fs::PermissionsExt, path::PathBuf, sync::Arc};

use roost_bundle::{Tier, Variables};
use roost_gateway::tape::{Mismatch, Recording, Tape, is_secret_name};
use roost_model::{Choice, Message, Request, ToolSpec};
use roost_store::unblock;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use similar::TextDiff;
use url::Url;

use super::{Cassettes, Outcome, bench::Bench};
use crate::{Version, mounts::Inputs};

const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 256 << 20;
/// A value this long, with a digit and no space, is taken for a secret whatever its name.
const TOKEN_CHARS: usize = 16;
/// A shorter value is part of too much other text to be replaced.
const HIDDEN_CHARS: usize = 4;
const DIFF_LINES: usize = 60;
const DIFF_LINE_CHARS: usize = 400;
pub(super) const ADVICE: &str = "record it anew with --rerecord";

/// A format that users keep.
#[derive(Serialize, Deserialize)]
pub(super) struct Cassette {
    format: u32,
    /// Of the conversation.
    pub duration_ms: f64,
    #[serde(flatten)]
    pub premise: Premise,
    #[serde(flatten)]
    pub recording: Recording,
}

/// What a replay needs in order to load the agent as it was.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Premise {
    had_model: bool,
    /// As a flag, a variable or amodal.json gave it.
    named_model: Option<String>,
    judge_model: Option<String>,
    /// The stand-ins, by the names of their variables.
    variables: Variables,
}

impl Cassettes {
    pub(super) fn file(&self, id: &str, repetition: u32) -> PathBuf {
        self.dir.join(if repetition == 1 { format!("{id}.json") } else { format!("{id}.run-{repetition}.json") })
    }
}

impl Cassette {
    pub fn new(premise: Premise, recording: Recording, duration_ms: f64) -> Self {
        Self { format: FORMAT, duration_ms, premise, recording }
    }

    pub async fn read(file: PathBuf) -> Result<Option<Self>, String> {
        let read = |file: &PathBuf| match fs::metadata(file) {
            Err(why) if why.kind() == io::ErrorKind::NotFound => Ok(None),
            Ok(found) if !found.is_file() || found.len() > MAX_BYTES => {
                Err(io::Error::other(format!("it is not a file of up to {} MiB", MAX_BYTES >> 20)))
            }
            _ => match serde_json::from_str(&roost_bundle::text_of(&fs::read(file)?)?)? {
                cassette @ Self { format: FORMAT, .. } => Ok(Some(cassette)),
                Self { format, .. } => {
                    Err(io::Error::other(format!("it has format {format}, and this roost reads {FORMAT}")))
                }
            },
        };
        unblock(move || read(&file).map_err(|why| format!("{} cannot be read: {why}; {ADVICE}", file.display()))).await
    }

    pub async fn write(self, file: PathBuf) -> Result<(), String> {
        let write = move |file: &PathBuf| {
            let dir = file.with_file_name("");
            fs::create_dir_all(&dir)?;
            let mut new = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(dir)?;
            io::Write::write_all(&mut new, (serde_json::to_string_pretty(&self)? + "\n").as_bytes())?;
            io::Result::Ok(new.persist(file).map(drop)?)
        };
        unblock(move || write(&file).map_err(|why| format!("{} cannot be written: {why}", file.display()))).await
    }
}

/// A request to a model without the ids of its calls, which change nothing of what it asks.
pub(crate) fn model_request(request: &Request) -> Value {
    let message = |message: &Message| match message {
        Message::User { text, .. } => json!({ "user": text }),
        Message::Assistant { answer, outputs } => {
            let calls = answer.tool_calls.iter().zip(outputs);
            let calls = calls
                .map(|(call, output)| json!({"tool": call.name, "arguments": call.arguments, "result": output.text}));
            json!({"assistant": answer.text, "calls": calls.collect::<Value>()})
        }
    };
    let messages: Value = request.earlier_messages().iter().chain(request.messages).map(message).collect();
    let tool = |ToolSpec { name, description, parameters }: &ToolSpec| {
        let parameters: Value = roost_store::decode(parameters.get().as_bytes()).unwrap_or_default();
        json!({"name": name, "description": description, "parameters": parameters})
    };
    json!({"system": request.system, "tools": request.tools.iter().map(tool).collect::<Value>(), "messages": messages})
}

/// What is wrong, with the lines that differ.
pub(super) fn difference(Mismatch { with, recorded, actual }: &Mismatch) -> String {
    let lines = |request: &Value| format!("{request:#}\n").replace("\\n", "\n");
    let (old, new) = (recorded.as_ref().map(lines).unwrap_or_default(), lines(actual));
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&old, &new);
    let diff = diff.unified_diff().context_radius(2).header("recorded", "now").to_string();
    // Long lines are shown from just before the first place at which the two differ.
    let same = old.chars().zip(new.chars()).take_while(|(old, new)| old == new);
    let skipped = same.fold(0, |column, (same, _)| if same == '\n' { 0 } else { column + 1 }) / (DIFF_LINE_CHARS / 2)
        * (DIFF_LINE_CHARS / 2);
    let shown = |line: &str| match line.char_indices().nth(skipped.saturating_sub(20)).filter(|_| skipped > 0) {
        Some((start, _)) => format!("\n{line:.1}…{:.DIFF_LINE_CHARS$}", &line[start..]),
        None => format!("\n{line:.DIFF_LINE_CHARS$}"),
    };
    let what = if recorded.is_some() { "differs from its recording" } else { "is not in the recording" };
    format!("a request to {with} {what}; {ADVICE}{}", diff.lines().take(DIFF_LINES).map(shown).collect::<String>())
}

/// The stand-ins for a version's variables: by name, and by the text that each replaces.
fn stand_ins(version: &Version) -> (Variables, Vec<(String, String)>) {
    let (mut by_name, mut by_value) = (Variables::new(), BTreeMap::<String, String>::new());
    for name in version.environment.variables().map(|variable| variable.name) {
        let value = version.environment.get(name).unwrap_or_default();
        let url = Url::parse(value).ok().filter(Url::has_host);
        let is_token = value.len() >= TOKEN_CHARS
            && value.contains(|c: char| c.is_ascii_digit())
            && !value.contains(char::is_whitespace)
            && !value.starts_with('/');
        let is_setting = name.ends_with("MODEL") || name.starts_with("OTEL_") && !name.ends_with("HEADERS");
        if is_setting || !(is_secret_name(name) || url.is_some() || is_token) {
            continue;
        }
        let label = name.to_lowercase().replace('_', "-");
        let is_public = version.source.snapshot.publishes(value);
        let own = match &url {
            _ if is_public && !is_secret_name(name) => value.to_owned(),
            // A URL's secret is in its password, its path or its query.
            Some(url) => {
                by_value.extend(
                    url.password()
                        .filter(|word| word.len() >= HIDDEN_CHARS)
                        .map(|word| (word.into(), format!("secret-{label}"))),
                );
                let origin = url.origin().ascii_serialization();
                match value.strip_prefix(&origin) {
                    _ if is_secret_name(name) || !url.origin().is_tuple() => format!("http://{label}.invalid"),
                    Some("" | "/") => value.to_owned(),
                    _ => format!("{origin}/{label}{}", if value.ends_with('/') { "/" } else { "" }),
                }
            }
            None => format!("secret-{label}"),
        };
        // A word such as `test` may do as a key, and be all over the agent's files.
        let is_replaced = value.len() >= HIDDEN_CHARS && !(is_public && value.len() < TOKEN_CHARS / 2);
        by_name
            .insert(name.into(), if is_replaced { by_value.entry(value.into()).or_insert(own).clone() } else { own });
    }
    (by_name, by_value.into_iter().filter(|(value, by)| value != by).collect())
}

fn named_model(version: &Version) -> Option<String> {
    let manifest = version.bundle.manifest.model(Tier::Default).map(|slot| &*slot.model);
    version.source.inputs.model.model.as_deref().or(version.environment.get("MODEL")).or(manifest).map(Into::into)
}

/// What came of a live run, as a replay would show it: with a stand-in for each secret.
pub(super) fn without_secrets(outcome: Outcome, version: &Version, tape: Option<&Tape>) -> Outcome {
    let mut json = json!(outcome);
    match tape {
        Some(tape) => tape.hide(&mut json),
        None => Tape::new(None, &stand_ins(version).1).hide(&mut json),
    }
    serde_json::from_value(json).unwrap_or_else(Outcome::of_error)
}

impl Bench {
    pub(super) fn for_recording(&self, version: &Version) -> (Premise, Tape) {
        let (variables, stand_ins) = stand_ins(version);
        let had_model = version.route(&self.services.default_model.get(), Tier::Default, None).is_ok();
        (
            Premise { had_model, named_model: named_model(version), judge_model: self.judge_model.clone(), variables },
            Tape::new(None, &stand_ins),
        )
    }

    pub(super) async fn for_replay(
        &self,
        premise: Premise,
        recording: Recording,
    ) -> Result<(Arc<Version>, Tape), String> {
        let live = self.live.as_deref().ok();
        if let Some((then, now)) =
            premise.named_model.as_ref().zip(live.and_then(named_model)).filter(|(then, now)| *then != now)
        {
            return Err(format!("it was recorded with the model {then}, and {now} is asked for; {ADVICE}"));
        }
        if let Some(now) = self.judge_model.as_ref().filter(|_| self.judge_model != premise.judge_model) {
            return Err(format!("it was not recorded with the judge {now}; {ADVICE}"));
        }
        let tape = Tape::new(Some(recording), &live.map(|live| stand_ins(live).1).unwrap_or_default());
        let mut replays = self.replays.lock().await;
        if let Some(known) = replays.get(&premise) {
            return Ok((known.clone()?, tape));
        }
        // The tape answers before any model is reached. A provider that does not exist leaves the agent without one.
        let provider = if premise.had_model { "openai-chat" } else { "none in the recording" };
        let model = Choice {
            provider: Some(provider.into()),
            base_url: Some("http://replay.invalid".into()),
            ..Choice::of_model("recorded".into())
        };
        let shell = self.inputs.saved().into_iter().chain(premise.variables.clone()).collect();
        let inputs = Inputs {
            cwd: self.inputs.cwd.clone(),
            model,
            shell,
            is_deployed: self.inputs.is_deployed,
            ..Inputs::default()
        };
        let version = Version::read(&self.services, &self.record.dir, inputs).await.version;
        let version = version.map(Arc::new).map_err(|problems| self.record.unloadable(&problems).message);
        Ok((replays.entry(premise).or_insert(version).clone()?, tape))
    }
}
