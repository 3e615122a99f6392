//! The daemon's own log, which `roost logs --daemon` shows.

use std::sync::Arc;

use roost_proto::Home;
use roost_runtime::{Journal, Level};
use tracing::{Event, Subscriber};
use tracing_subscriber::{
    Layer,
    filter::{LevelFilter, Targets},
    fmt::{
        FormatFields,
        format::{DefaultFields, Writer},
    },
    layer::{Context, SubscriberExt},
    util::SubscriberInitExt,
};

/// Sends roost's events, other crates' warnings and panics to the journal.
pub(crate) fn start(home: &Home) -> Arc<Journal> {
    let journal = Arc::new(Journal::new(home.logs().join("roostd.log")));
    // rmcp quotes what servers send, which may hold a secret. The gateway reports its failures with those hidden.
    let wanted = Targets::new()
        .with_target("roost", LevelFilter::INFO)
        .with_target("rmcp", LevelFilter::OFF)
        .with_default(LevelFilter::WARN);
    tracing_subscriber::registry().with(wanted).with(ToJournal(journal.clone())).init();
    let for_panics = journal.clone();
    std::panic::set_hook(Box::new(move |panic| {
        eprintln!("roostd {panic}");
        for_panics.write(Level::Error, panic);
    }));
    journal
}

struct ToJournal(Arc<Journal>);

impl<S: Subscriber> Layer<S> for ToJournal {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = match *event.metadata().level() {
            tracing::Level::ERROR => Level::Error,
            tracing::Level::WARN => Level::Warn,
            _ => Level::Info,
        };
        let mut message = String::new();
        if DefaultFields::new().format_fields(Writer::new(&mut message), event).is_ok() {
            self.0.write(level, message);
        }
    }
}
