//! What an agent may do with a gateway, whether that is this daemon's or another server.

mod local;
mod remote;

use std::{cmp::Reverse, sync::Arc, time::Duration};

use roost_gateway::{
    Call, Caller, Failure, Gateway, Result, Target,
    integrations::{ToolDef, ToolList},
    policy::Mode,
};
use roost_proto::{Decision, Effect, Installed, Integration, ToolOutline, ToolPage};
use serde_json::Value;

pub use self::{local::installed, remote::Remote};

/// How long one wait for a decision is held.
const LONGEST_WAIT: Duration = Duration::from_secs(240);
/// Small enough that a client reads each page into the memory of the last.
const PAGE: usize = 256;

#[derive(Clone)]
pub enum Backend {
    Local(Arc<Gateway>, Caller),
    Remote(Remote),
}

/// One integration's tools.
struct Searched {
    id: Arc<str>,
    list: Arc<ToolList>,
    modes: Arc<[Mode]>,
    /// `None` for a tool that does not match, and zero unless words were searched for.
    scores: Vec<Option<usize>>,
}

impl Searched {
    fn new(id: &str, list: Arc<ToolList>, modes: Arc<[Mode]>, words: &[String]) -> Self {
        Self { id: id.into(), scores: list.scores(id, words), list, modes }
    }
}

/// The tools of some integrations, and what is wrong with them.
#[derive(Default)]
pub struct Found {
    integrations: Vec<Searched>,
    pub problems: Vec<String>,
}

impl Backend {
    pub async fn integrations(&self) -> Result<Vec<Integration>> {
        let mut all = match self {
            Self::Local(gateway, _) => local::integrations(gateway),
            Self::Remote(remote) => remote.integrations().await?,
        };
        all.sort_by_key(|integration| !integration.installed);
        Ok(all)
    }

    pub async fn installed(&self, id: &str) -> Result<Installed> {
        match self {
            Self::Local(gateway, _) => Ok(installed(&*gateway.integrations.get(id)?, None).await),
            Self::Remote(remote) => remote.installed(id).await,
        }
    }

    pub async fn tools(&self, integration: Option<&str>) -> Result<Found> {
        self.search(integration, "", false).await
    }

    /// The tools that have all of the words.
    pub async fn search(&self, integration: Option<&str>, query: &str, refresh: bool) -> Result<Found> {
        let words: Vec<_> = query.split_whitespace().map(str::to_lowercase).collect();
        match self {
            Self::Local(gateway, _) => local::tools(gateway, integration, &words, refresh).await,
            Self::Remote(_) if refresh => Err(Failure::Invalid("only this machine's gateway can be refreshed".into())),
            Self::Remote(remote) => remote.tools(integration, &words).await,
        }
    }

    /// The tool as MCP describes it, with `execution_mode`.
    pub async fn describe(&self, integration: &str, tool: &str) -> Result<Value> {
        match self {
            Self::Local(gateway, _) => {
                let installation = gateway.integrations.get(integration)?;
                let tool = installation.tools().await?.require(integration, tool)?;
                Ok(described(&tool, installation.policy().mode(&tool)))
            }
            Self::Remote(remote) => remote.describe(integration, tool).await,
        }
    }

    pub async fn call(&self, integration: &str, tool: &str, arguments: &Value, info: Option<&str>) -> Result<Value> {
        match self {
            Self::Local(gateway, caller) => {
                gateway
                    .call(Call {
                        caller,
                        target: Target::Installed(integration),
                        tool,
                        arguments,
                        info,
                        approval: None,
                    })
                    .await
            }
            Self::Remote(remote) => remote.call(integration, tool, arguments, info).await,
        }
    }

    pub async fn wait(&self, id: &str, patience: Option<Duration>) -> Result<Decision> {
        match self {
            // Only the whole id will do, since it is all that a key needs to have the call run.
            Self::Local(..) if id.len() != 36 => {
                Err(Failure::NotFound(format!("there is no approval request `{id:.40}`")))
            }
            Self::Local(gateway, _) => Ok(local::decision(
                &gateway.approvals.wait(id, patience.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT)).await?,
            )),
            Self::Remote(remote) => remote.wait(id, patience).await,
        }
    }
}

/// A tool as MCP describes it, and more.
#[derive(serde::Serialize)]
pub struct Described<'a> {
    #[serde(flatten)]
    spec: &'a rmcp::model::Tool,
    execution_mode: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    integration_id: Option<&'a str>,
}

impl<'a> Described<'a> {
    pub fn new(tool: &'a ToolDef, mode: Mode, integration_id: Option<&'a str>) -> Self {
        Self { spec: &tool.spec, execution_mode: mode.as_str(), integration_id }
    }
}

pub fn described(tool: &ToolDef, mode: Mode) -> Value {
    serde_json::json!(Described::new(tool, mode, None))
}

impl Found {
    fn matches(&self) -> impl Iterator<Item = (usize, (&Arc<str>, &ToolDef, Mode))> {
        self.integrations.iter().flat_map(|Searched { id, list, modes, scores }| {
            let each = list.tools.iter().zip(modes.iter()).zip(scores);
            each.filter_map(move |((tool, mode), score)| Some(((*score)?, (id, &**tool, *mode))))
        })
    }

    pub fn each(&self) -> impl Iterator<Item = (&Arc<str>, &ToolDef, Mode)> {
        self.matches().map(|(_, found)| found)
    }

    /// After a search, the best come first.
    pub fn ranked(&self) -> Vec<(&Arc<str>, &ToolDef, Mode)> {
        let mut all: Vec<_> = self.matches().collect();
        if all.first().is_some_and(|(score, _)| *score > 0) {
            all.sort_by_cached_key(|(score, (_, tool, _))| (Reverse(*score), tool.name().len()));
        }
        all.into_iter().map(|(_, found)| found).collect()
    }

    pub fn pages(&self, limit: usize) -> Vec<ToolPage> {
        let matching = self.ranked();
        let shown = || matching.iter().take(limit);
        let longest = |name: Option<&str>| name.unwrap_or_default().to_owned();
        let outline = ToolOutline {
            problems: self.problems.clone(),
            total: matching.len() as u32,
            longest_integration: longest(shown().map(|found| &**found.0).max_by_key(|id| id.len())),
            longest_tool_name: longest(shown().map(|found| found.1.name()).max_by_key(|name| name.len())),
        };
        let shown = &matching[..limit.min(matching.len())];
        let mut pages: Vec<_> =
            shown.chunk_by(|a, b| Arc::ptr_eq(a.0, b.0)).flat_map(|run| run.chunks(PAGE)).map(page).collect();
        pages.resize_with(pages.len().max(1), ToolPage::default);
        pages[0].outline = Some(outline);
        pages
    }
}

fn page(tools: &[(&Arc<str>, &ToolDef, Mode)]) -> ToolPage {
    let texts: Vec<_> = tools.iter().flat_map(|(_, tool, _)| [tool.name(), tool.description()]).collect();
    ToolPage {
        integration: tools[0].0.to_string(),
        text: texts.concat(),
        lengths: texts.iter().map(|text| text.len() as u32).collect(),
        modes: tools.iter().map(|(.., mode)| effect_of(*mode).into()).collect(),
        outline: None,
    }
}

pub fn effect_of(mode: Mode) -> Effect {
    match mode {
        Mode::Ask => Effect::Ask,
        Mode::Allow => Effect::Allow,
        Mode::Deny => Effect::Deny,
    }
}
