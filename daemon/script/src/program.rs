//! The modules of one version of an agent, and running tasks on them.

use std::{
    collections::HashMap,
    fmt,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::{
    Ask, Host, Module, Note, Reply, Task,
    engine::{Command, Engine, Linked, Modules},
    memory::MEMORY_BYTES,
};

const MAX_RUNNING: usize = 512;
const ENGINES_KEPT: usize = 4;
/// How many of one script's requests are served at a time.
const MAX_UNDER_WAY: usize = 256;
/// For the listeners of `ctx.signal`.
const LAST_WORDS: Duration = Duration::from_millis(50);

/// No engine exists until a task needs one.
pub struct Program {
    modules: Modules,
    /// By lane.
    idle: [Mutex<Vec<Engine>>; 2],
    running: Semaphore,
}

pub enum Outcome {
    Done(Value),
    /// It waits for something that its host will answer in a later run.
    Paused,
}

#[derive(Debug)]
pub struct Thrown {
    pub message: String,
    /// The file and line in the source.
    pub place: Option<(String, u32)>,
    /// A mistake in the code, and not a message that its author wrote.
    pub is_fault: bool,
}

/// What the driver sends.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Message {
    Ask(Ask),
    Note(Note),
    Timer(f64),
    Done(Value),
    Thrown { name: String, message: String, stack: String },
}

type Settled = (u32, Result<Value, String>);

impl Default for Program {
    fn default() -> Self {
        Self { modules: Modules::default(), idle: Default::default(), running: Semaphore::new(MAX_RUNNING) }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.modules.0.read().keys()).finish()
    }
}

impl Thrown {
    fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), place: None, is_fault: false }
    }

    fn out_of_memory() -> Self {
        Self::new(format!("it ran out of memory; a script may use {} MiB", MEMORY_BYTES >> 20))
    }
}

impl fmt::Display for Thrown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.place.iter().try_for_each(|(file, line)| write!(f, " (at {file}:{line})"))
    }
}

impl Program {
    /// The same modules with engines of their own, and so with none of the state that scripts have built up.
    pub fn afresh(&self) -> Self {
        Self { modules: self.modules.clone(), ..Self::default() }
    }

    /// Whether a package is built in.
    pub fn provides(specifier: &str) -> bool {
        matches!(specifier, "@amodalai/core" | "@amodalai/types")
    }

    /// `targets` has the path that each specifier stands for.
    pub fn add(&self, path: String, module: Arc<Module>, targets: HashMap<String, String>) {
        self.modules.0.write().insert(path, Linked { module, targets });
    }

    /// Runs a task that has this long.
    pub async fn run_within(&self, limit: Duration, task: &Task<'_>, host: &dyn Host) -> Result<Value, Thrown> {
        let late = tokio::time::sleep(limit).map(|()| format!("it did not finish within {limit:?}"));
        match self.run(task, host, late).await? {
            Outcome::Done(value) => Ok(value),
            Outcome::Paused => Err(Thrown::new("only a durable tool can pause")),
        }
    }

    /// `stop` ends the task, and says why. So does dropping this future, without a word to the script.
    pub async fn run(
        &self,
        task: &Task<'_>,
        host: &dyn Host,
        stop: impl Future<Output = String>,
    ) -> Result<Outcome, Thrown> {
        let busy = |_| Thrown::new(format!("{MAX_RUNNING} of this agent's scripts are running already"));
        let _running = self.running.try_acquire().map_err(busy)?;
        let idle = &self.idle[task.lane() as usize];
        let engine = idle.lock().pop().map_or_else(|| Engine::start(self.modules.clone()), Ok);
        let mut engine = engine.map_err(|error| Thrown::new(format!("no thread can be started for it: {error}")))?;
        let json = serde_json::to_string(&(task, host.pin())).map_err(|error| Thrown::new(error.to_string()))?;
        let stopped = tokio::select! {
            biased;
            ended = self.drive(&mut engine, host, json) => match ended {
                Ok(outcome) => {
                    let mut idle = idle.lock();
                    if idle.len() < ENGINES_KEPT {
                        idle.push(engine);
                    }
                    return outcome;
                }
                Err(broken) => return Err(broken),
            },
            why = stop => why,
        };
        let _ = engine.end.set(Instant::now() + LAST_WORDS);
        let _ = engine.commands.send(Command { function: "abort", id: 0, json: Value::from(&*stopped).to_string() });
        engine.commands = std::sync::mpsc::channel().0;
        let mut last_words = pin!(futures_util::stream::poll_fn(|context| engine.slices.poll_recv(context)));
        while let Ok(Some(slice)) = tokio::time::timeout(LAST_WORDS * 2, last_words.next()).await {
            for (_, json) in slice.sent {
                if let Ok(Message::Note(note)) = serde_json::from_str(&json) {
                    host.note(note);
                }
            }
        }
        Err(Thrown::new(stopped))
    }

    /// The outer error means that the engine is of no more use.
    async fn drive(
        &self,
        engine: &mut Engine,
        host: &dyn Host,
        json: String,
    ) -> Result<Result<Outcome, Thrown>, Thrown> {
        let room = Semaphore::new(MAX_UNDER_WAY);
        let (mut asked, mut timers) = (FuturesUnordered::<BoxFuture<Settled>>::new(), FuturesUnordered::new());
        let (mut command, mut is_pausing) = (Command { function: "start", id: 0, json }, false);
        loop {
            let _ = engine.commands.send(command);
            let slice = engine.slices.recv().await.ok_or_else(Thrown::out_of_memory)?;
            let mut ended = None;
            for (id, json) in slice.sent {
                match serde_json::from_str(&json) {
                    Ok(Message::Ask(ask)) => match host.ask(ask) {
                        Reply::Later => is_pausing = true,
                        Reply::Soon(answer) => asked.push(
                            room.acquire()
                                .then(move |room| answer.map(move |answer| (drop(room), (id, answer)).1))
                                .boxed(),
                        ),
                    },
                    Ok(Message::Note(note)) => host.note(note),
                    Ok(Message::Timer(delay)) => {
                        timers.push(tokio::time::sleep(Duration::from_millis(delay as u64)).map(move |()| id))
                    }
                    // A result does not undo an error that nothing caught.
                    Ok(Message::Done(value)) => ended = ended.or(Some(Ok(Outcome::Done(value)))),
                    Ok(Message::Thrown { name, message, .. })
                        if name == "InternalError" && message == "out of memory" =>
                    {
                        return Err(Thrown::out_of_memory());
                    }
                    Ok(Message::Thrown { name, message, stack }) => {
                        ended = Some(Err(self.thrown(&name, message, &stack)))
                    }
                    Err(why) if id == 0 => {
                        ended = Some(Err(Thrown::new(format!("what it gave cannot be used: {why}"))))
                    }
                    Err(why) => asked.push(std::future::ready((id, Err(format!("bad arguments: {why}")))).boxed()),
                }
            }
            if slice.is_broken {
                return Err(Thrown::out_of_memory());
            }
            if let Some(ended) = ended.or((is_pausing && asked.is_empty()).then_some(Ok(Outcome::Paused))) {
                // A write that the script did not await still happens.
                while asked.next().await.is_some() {}
                return Ok(ended);
            }
            let (id, answer) = tokio::select! {
                biased;
                Some(settled) = asked.next() => settled,
                Some(id) = timers.next() => (id, Ok(Value::Null)),
                else => std::future::pending().await,
            };
            command = match answer {
                Ok(value) => Command { function: "resolve", id, json: value.to_string() },
                Err(why) => Command { function: "reject", id, json: Value::from(why).to_string() },
            };
        }
    }

    fn thrown(&self, name: &str, message: String, stack: &str) -> Thrown {
        let modules = self.modules.0.read();
        let mut places = stack.lines().filter_map(|frame| {
            let frame = frame.trim().strip_prefix("at ")?;
            let place =
                frame.strip_suffix(')').and_then(|frame| frame.split_once(" (")).map_or(frame, |(_, place)| place);
            let mut parts = place.rsplitn(3, ':');
            let (column, line, file) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?);
            Some((file.to_owned(), modules.get(file)?.module.source_line(line, column)))
        });
        let first = places.clone().next();
        let is_fault = ["TypeError", "ReferenceError", "RangeError", "SyntaxError", "InternalError"].contains(&name);
        Thrown { message, place: places.find(|(file, _)| !file.contains("node_modules/")).or(first), is_fault }
    }
}
