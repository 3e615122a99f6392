//! Finding a connection's operations in its OpenAPI document.

use std::{
    cmp::Reverse,
    sync::Arc,
    time::{Duration, Instant},
};

use roost_bundle::connections::Place;
use roost_store::unblock;
use serde_json::Value;
use tokio::sync::Mutex;

use super::{Connection, Context, Outgoing};
use crate::{
    Arguments, Failure, Result,
    integrations::{ToolDef, ToolList, fetch, web_url},
    openapi::{Document, Layout, tool_name},
    rest::Answer,
};

/// How long a document from a URL is kept.
const FRESH: Duration = Duration::from_secs(60);
const MOST_FOUND: usize = 8;

pub(super) struct Catalogue {
    file: Option<Arc<str>>,
    read: Mutex<Option<(Instant, Arc<ToolList>)>>,
}

impl Catalogue {
    pub fn new(declared: &roost_bundle::Connection) -> Self {
        Self { file: declared.openapi_file.as_ref().map(|(_, text)| text.clone()), read: Mutex::default() }
    }

    /// One that does not know what this one has fetched.
    pub fn apart(self: &Arc<Self>) -> Arc<Self> {
        if self.file.is_some() { self.clone() } else { Self { file: None, read: Mutex::default() }.into() }
    }
}

impl Connection {
    pub fn has_openapi(&self) -> bool {
        self.spec.openapi.is_some()
    }

    /// The operations as they were last read, or read now if they never were.
    pub async fn operations(&self) -> Result<Arc<ToolList>> {
        self.read_operations(Duration::MAX).await
    }

    async fn read_operations(&self, oldest: Duration) -> Result<Arc<ToolList>> {
        let mut read = self.openapi.read.lock().await;
        if let Some((_, list)) = read.as_ref().filter(|(at, _)| self.openapi.file.is_some() || at.elapsed() < oldest) {
            return Ok(list.clone());
        }
        let text = match &self.openapi.file {
            Some(text) => text.clone(),
            None => match &self.tape {
                Some(tape) => {
                    Box::pin(tape.remember(&self.on_tape_as(), "its OpenAPI document", self.fetch_document()))
                        .await?
                        .into()
                }
                None => self.fetch_document().await?.into(),
            },
        };
        let list = Arc::new(unblock(move || Document::parse(&text, None, Layout::Grouped)).await?.tools);
        Ok(read.insert((Instant::now(), list)).1.clone())
    }

    /// The credential goes along only to the API's own origin.
    async fn fetch_document(&self) -> Result<String> {
        let definition = self.site()?.definition();
        let url = &web_url(self.spec.openapi.as_ref().map_or("", |openapi| &openapi.source))?;
        if definition.url().is_none_or(|base| base.origin() != url.origin()) {
            return fetch(url, &definition.variables).await;
        }
        let get = |token: Option<String>| async move {
            let request = definition.client(url)?.get(url.clone()).timeout(definition.call_timeout);
            let answer = Answer::to(request.headers(definition.headers(token.as_deref())?)).await?.unless_refused()?;
            let failed =
                || Failure::Upstream(format!("the OpenAPI document cannot be fetched: HTTP {}", answer.status));
            answer.text().filter(|_| answer.status.is_success()).map(Value::from).ok_or_else(failed)
        };
        Ok(self.authorised(get).await?.as_str().unwrap_or_default().to_owned())
    }

    /// The operations that fit a query best, and how many there are in all. One whose id is the query comes alone.
    pub async fn discover(&self, query: &str, refresh: bool) -> Result<(Vec<Arc<ToolDef>>, usize)> {
        let list = self.read_operations(if refresh { Duration::ZERO } else { FRESH }).await?;
        if let Some(exact) = list.get(&tool_name(query)) {
            return Ok((vec![exact.clone()], list.tools.len()));
        }
        let words: Vec<_> = query
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(|word| word.to_lowercase())
            .collect();
        let mut scored: Vec<_> = list.tools.iter().map(|tool| (0, tool)).collect();
        for word in &words {
            let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
            for ((score, _), weight) in scored.iter_mut().zip(list.weights(stem)) {
                *score += weight * stem.len().min(5);
            }
        }
        scored.retain(|(score, _)| *score > 0 || words.is_empty());
        scored.sort_by_key(|(score, tool)| (Reverse(*score), tool.name().len()));
        Ok((scored.into_iter().take(MOST_FOUND).map(|(_, tool)| tool.clone()).collect(), list.tools.len()))
    }

    /// The request for arguments that are grouped as `path`, `query`, `header` and `body`.
    pub fn outgoing(&self, tool: &Arc<ToolDef>, arguments: &Arguments, context: &Context) -> Result<Outgoing> {
        let operation = tool.operation.as_ref().ok_or_else(|| Failure::Internal("the tool has no operation".into()))?;
        let mut given = Value::from(arguments.clone());
        for (key, injection) in
            self.spec.context_injection.iter().filter(|(_, injection)| injection.r#in != Place::Body)
        {
            let group = serde_json::to_value(injection.r#in).unwrap_or_default();
            let group = group.as_str().unwrap_or_default();
            let declared =
                tool.spec.input_schema.get("properties").map(|groups| &groups[group]["properties"][&injection.field]);
            if let Some((value, declared)) =
                context.get(key).zip(declared.filter(|it| !it.is_null() && !given[group].is_string()))
            {
                let number = value.parse::<i64>().ok().filter(|_| declared["type"] == "integer");
                given[group] = given[group].as_object().cloned().unwrap_or_default().into();
                given[group][&injection.field] = number.map_or_else(|| value.as_str().into(), Value::from);
            }
        }
        tool.validate(&given).map_err(Failure::Invalid)?;
        let flat = Layout::flatten(&given);
        Ok(Outgoing {
            method: operation.method.clone(),
            endpoint: operation.endpoint(&flat)?,
            headers: operation.headers(&flat),
            body: operation.body_of(&flat),
            operation: Some(tool.clone()),
        })
    }
}
