//! automations/<name>.json and .md, and the tools that have a schedule.

use std::{collections::BTreeMap, time::Duration};

use croner::Cron;
use jiff::{Timestamp, tz::TimeZone};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    Environment, Problem, Secret, Tool, Trigger,
    loader::{File, Loader},
    markdown::{Markdown, labelled},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "When")]
pub struct Schedule {
    /// The expression, with its time zone if it names one.
    pub text: String,
    cron: Cron,
    zone: Option<TimeZone>,
}

#[derive(Deserialize)]
struct When {
    #[serde(alias = "schedule", alias = "expression")]
    cron: String,
    timezone: Option<String>,
}

impl TryFrom<When> for Schedule {
    type Error = String;

    fn try_from(When { cron, timezone }: When) -> Result<Self, String> {
        let text = cron.split_whitespace().collect::<Vec<_>>().join(" ");
        let unknown = |name: &str| format!("there is no time zone `{name}`; name one such as Europe/Oslo");
        let schedule = Self {
            cron: text.parse().map_err(|why| format!("`{text}` is not a schedule such as `0 9 * * 1-5`: {why}"))?,
            zone: timezone.as_deref().map(|name| TimeZone::get(name.trim()).map_err(|_| unknown(name))).transpose()?,
            text: timezone.iter().fold(text, |text, zone| format!("{text} {zone}")),
        };
        Ok(schedule)
    }
}

impl Schedule {
    /// The first time after `time`, if there is one.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let local = Timestamp::from_second(time.as_second())
            .ok()?
            .to_zoned_datetime(self.zone.clone().unwrap_or_else(TimeZone::system));
        self.cron.find_next_occurrence(&local, false).ok().map(|next| next.timestamp())
    }
}

#[derive(Debug)]
pub struct Automation {
    pub title: String,
    pub work: Work,
    pub schedule: Option<Schedule>,
    pub takes_webhooks: bool,
    pub delivery: Delivery,
    pub alert: Alert,
}

#[derive(Debug)]
pub enum Work {
    Prompt(String),
    Tool { name: String, input: Map<String, Value> },
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Delivery {
    pub targets: Vec<Recipient>,
    pub include_result: Option<bool>,
    pub template: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Alert {
    pub targets: Vec<Recipient>,
    pub after: u32,
    cooldown_minutes: Option<u32>,
}

impl Alert {
    pub fn cooldown(&self) -> Duration {
        Duration::from_mins(self.cooldown_minutes.unwrap_or(60).into())
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Recipient {
    Webhook {
        url: Secret<String>,
        /// The variable that should hold the URL, if it is not set.
        #[serde(skip)]
        unset: Option<String>,
    },
    /// The mount's log.
    Callback,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Start {
    Cron,
    Webhook,
    Manual,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Declared {
    title: Option<String>,
    prompt: String,
    schedule: Option<String>,
    timezone: Option<String>,
    trigger: Option<Start>,
    delivery: Delivery,
    failure_alert: Alert,
}

pub(crate) fn load(
    loader: &mut Loader,
    environment: &mut Environment,
    tools: &BTreeMap<String, Tool>,
) -> BTreeMap<String, Automation> {
    let mut all = loader.collect("automations", |loader, item| {
        let stem = item.stem("json").or(item.stem("md"))?;
        let file = loader.file(&item.path)?;
        let mut declared = loader.keep(if item.stem("md").is_some() { of_markdown(&file) } else { file.json() })?;
        for target in declared.delivery.targets.iter_mut().chain(&mut declared.failure_alert.targets) {
            if let Recipient::Webhook { url, unset } = target {
                *unset = environment.fill(loader, &file, &mut url.0).filter(|_| url.0.is_empty());
            }
        }
        if declared.prompt.trim().is_empty() {
            loader.warnings.push(file.problem("it has no prompt, so it can only be run with an event").at(1));
        }
        Some((stem.to_owned(), loader.keep(declared.checked(&file, stem))?))
    });
    for tool in tools.values() {
        for trigger in &tool.triggers {
            let Trigger::Schedule { schedule, input } = trigger else { continue };
            let mut names =
                (1..).map(|number| if number == 1 { tool.name.clone() } else { format!("{}-{number}", tool.name) });
            let automation = Automation {
                title: tool.name.clone(),
                work: Work::Tool { name: tool.name.clone(), input: input.clone() },
                schedule: Some(Schedule::clone(schedule)),
                takes_webhooks: false,
                delivery: Delivery::default(),
                alert: Alert::default(),
            };
            all.insert(names.find(|name| !all.contains_key(name)).unwrap_or_default(), automation);
        }
    }
    all
}

fn of_markdown(file: &File) -> Result<Declared, Problem> {
    let markdown = Markdown::new(file);
    let mut sections = markdown.body.split("\n##").map(|section| section.split_once('\n').unwrap_or((section, "")));
    let head = markdown.body.split("\n##").next().unwrap_or_default();
    let field = |label| {
        let found = head.lines().find_map(|line| labelled(line.trim_start_matches(['#', '-']), label));
        found.map(|value| value.trim_matches(['`', '"']).to_owned()).filter(|value| !value.is_empty())
    };
    let missing = || file.problem("there is no `## Check` section; put the prompt under one").at(1);
    let (_, first) = sections.find(|(title, _)| title.trim().eq_ignore_ascii_case("check")).ok_or_else(missing)?;
    let deeper = sections.take_while(|(title, _)| title.starts_with('#'));
    let prompt = deeper.fold(first.to_owned(), |prompt, (title, text)| format!("{prompt}\n##{title}\n{text}"));
    let trigger = match field("trigger").map(|kind| kind.to_lowercase()).as_deref() {
        Some("webhook") => Some(Start::Webhook),
        Some("manual") => Some(Start::Manual),
        _ => None,
    };
    let (title, schedule, timezone) = (field("automation"), field("schedule"), field("timezone"));
    Ok(Declared { title, schedule, timezone, trigger, prompt: prompt.trim().into(), ..Declared::default() })
}

impl Declared {
    fn checked(self, file: &File, stem: &str) -> Result<Automation, Problem> {
        let schedule = match (self.trigger, self.schedule) {
            (Some(Start::Cron), None) => return Err(file.problem_with("cron", "a cron trigger needs a `schedule`")),
            (Some(Start::Cron) | None, Some(cron)) => {
                let when = When { cron: cron.clone(), timezone: self.timezone };
                Some(Schedule::try_from(when).map_err(|why| file.problem_with(&cron, why))?)
            }
            _ => None,
        };
        Ok(Automation {
            title: self.title.unwrap_or_else(|| stem.to_owned()),
            work: Work::Prompt(self.prompt),
            schedule,
            takes_webhooks: self.trigger == Some(Start::Webhook),
            delivery: self.delivery,
            alert: self.failure_alert,
        })
    }
}
