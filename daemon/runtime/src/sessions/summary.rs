//! What is known about a session without reading its log.

use jiff::Timestamp;
use roost_model::Usage;
use serde::{Deserialize, Serialize};

use super::{Aside, Event, Kind, Reason, Source, SubagentStep};
use crate::spend::Charges;

const TITLE_CHARS: usize = 80;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub id: String,
    /// The mount's id.
    pub mount: String,
    pub scope: String,
    pub title: String,
    pub tags: Vec<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub activity: Activity,
    /// Without what a fork has copied.
    #[serde(default)]
    pub spent: Charges,
    /// The id that an outside agent knows it by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<String>,
    /// The ledger has the charges of this many of its events.
    pub booked: Option<u64>,
    /// Steps of an outside agent that the ledger has and the log may lack: the key of the last one of each write.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copied: Vec<String>,
}

/// The part of a summary that follows from the events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub state: State,
    /// Of the latest turn.
    pub agent: String,
    pub model: Option<String>,
    /// Of the latest message.
    pub source: Source,
    pub messages: u64,
    /// The sum of what providers reported.
    pub reported: Usage,
    /// Some call went unreported, so the true sum is unknown.
    pub unreported: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Idle,
    Running,
    Interrupted,
    Failed,
}

impl Activity {
    pub fn usage(&self) -> Option<Usage> {
        (!self.unreported).then_some(self.reported)
    }

    fn count(&mut self, usage: Option<Usage>) {
        self.unreported |= usage.is_none();
        self.reported = Usage::sum(Some(self.reported), usage).unwrap_or(self.reported);
    }
}

impl Summary {
    pub(crate) fn new(mount: &str, scope: &str) -> Self {
        let (id, now) = (roost_store::random_id(12), Timestamp::now());
        Self {
            id,
            mount: mount.to_owned(),
            scope: scope.to_owned(),
            created_at: now,
            updated_at: now,
            ..Self::default()
        }
    }

    pub(super) fn apply(&mut self, event: &Event) {
        if !matches!(event.kind, Kind::FollowedUp { .. }) {
            self.updated_at = self.updated_at.max(event.at);
        }
        let activity = &mut self.activity;
        match &event.kind {
            Kind::User(message) => {
                activity.messages += 1;
                activity.source = message.options.source;
                if self.title.is_empty() {
                    self.title = title_of(&message.text);
                }
            }
            Kind::TurnStarted { agent, .. } => {
                activity.state = State::Running;
                activity.agent.clone_from(agent);
            }
            Kind::Assistant { answer, .. } => {
                activity.messages += u64::from(!answer.is_blank());
                activity.model = Some(answer.model.clone()).filter(|model| !model.is_empty()).or(activity.model.take());
                activity.count(answer.usage);
            }
            Kind::Compacted { usage, .. }
            | Kind::Aside { aside: Aside::Subagent { step: SubagentStep::Thought { usage, .. }, .. }, .. } => {
                activity.count(*usage)
            }
            Kind::TurnEnded(ending) => {
                activity.state = match ending.reason {
                    Reason::Interrupted => State::Interrupted,
                    Reason::Failed => State::Failed,
                    _ => State::Idle,
                }
            }
            Kind::Joined { .. } | Kind::ToolResult(_) | Kind::ApprovalRequested { .. } | Kind::Notice { .. } => {}
            Kind::Aside { .. } | Kind::Paused { .. } | Kind::Resumed { .. } | Kind::FollowedUp { .. } => {}
            Kind::Held { .. } | Kind::Released => {}
        }
    }
}

pub(crate) fn title_of(message: &str) -> String {
    let mut title = String::new();
    for word in message.split_whitespace() {
        if title.chars().count() + word.chars().take(TITLE_CHARS).count() >= TITLE_CHARS {
            return if title.is_empty() { format!("{word:.TITLE_CHARS$}…") } else { title + "…" };
        }
        title.extend([if title.is_empty() { "" } else { " " }, word]);
    }
    title
}
