//! An OpenAI-compatible embedding endpoint.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use roost_bundle::Environment;
use roost_gateway::{integrations::web_url, rest::Answer};
use roost_model::network::Network;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::vectors::MAX_DIMENSIONS;
use crate::{Error, Result};

const USUAL_MODEL: &str = "text-embedding-3-small";
const BATCH_TIME: Duration = Duration::from_secs(300);
const QUERY_TIME: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct Embedder {
    pub model: String,
    url: Url,
    key: Option<String>,
    client: reqwest::Client,
}

#[derive(Deserialize)]
struct Embeddings {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Embedder {
    /// `None` if no endpoint is set.
    pub fn of(environment: &Environment) -> Result<Option<Self>> {
        let Some(url) = environment.get("CORPUS_EMBEDDING_URL") else { return Ok(None) };
        let mut url = web_url(url).map_err(|why| Error::invalid(format!("CORPUS_EMBEDDING_URL: {why}")))?;
        let base = url.path().trim_end_matches('/').trim_end_matches("/embeddings").to_owned();
        url.set_path(&format!("{}/embeddings", if url.path() == "/" { "/v1" } else { &base }));
        Ok(Some(Self {
            model: environment.get("CORPUS_EMBEDDING_MODEL").unwrap_or(USUAL_MODEL).into(),
            key: environment.get("CORPUS_EMBEDDING_API_KEY").map(Into::into),
            client: Network::to(&url, |name| environment.get(name).map(Into::into)).client().map_err(Error::invalid)?,
            url,
        }))
    }

    /// Somebody is waiting, and keywords will do, so it is tried once.
    pub async fn embed_query(&self, text: &str) -> Result<Vec<f32>> {
        Ok(self.read(self.send(&[text], QUERY_TIME).await?, 1)?.remove(0))
    }

    pub async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let mut pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(4).build();
        loop {
            let answer = self.send(texts, BATCH_TIME).await?;
            let asked = answer
                .header("retry-after")
                .and_then(|seconds| Duration::try_from_secs_f64(seconds.parse().ok()?).ok());
            match pauses.next().filter(|_| answer.status == 429 || answer.status.is_server_error()) {
                Some(pause) => tokio::time::sleep(asked.unwrap_or(pause).min(LONGEST_PAUSE)).await,
                None => return self.read(answer, texts.len()),
            }
        }
    }

    async fn send(&self, texts: &[&str], limit: Duration) -> Result<Answer> {
        let request =
            self.client.post(self.url.clone()).timeout(limit).json(&json!({"model": self.model, "input": texts}));
        let answer = Answer::to(self.key.iter().fold(request, |request, key| request.bearer_auth(key))).await;
        answer.map_err(|why| Error::invalid(format!("the embedding endpoint failed: {why}")))
    }

    fn read(&self, answer: Answer, count: usize) -> Result<Vec<Vec<f32>>> {
        let failed = |why: String| Error::invalid(format!("the embedding endpoint {why:.400}"));
        if !answer.status.is_success() {
            let said =
                self.key.iter().fold(answer.text().unwrap_or_default(), |said, key| said.replace(key, "[secret]"));
            return Err(failed(format!("answered {}: {said}", answer.status)));
        }
        let Embeddings { mut data } =
            serde_json::from_slice(&answer.body).map_err(|why| failed(format!("gave no embeddings: {why}")))?;
        data.sort_by_key(|one| one.index);
        let is_usable = |one: &Embedding| {
            (1..=MAX_DIMENSIONS).contains(&one.embedding.len()) && one.embedding.iter().all(|value| value.is_finite())
        };
        match data.len() == count && data.iter().all(is_usable) {
            true => Ok(data.into_iter().map(|one| one.embedding).collect()),
            false => Err(failed(format!("did not give {count} vectors of 1 to {MAX_DIMENSIONS} dimensions"))),
        }
    }
}
