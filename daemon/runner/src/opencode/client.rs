//! OpenCode's HTTP API, in terms that hold for both major versions. `v1` and `v2` have their shapes.

use std::{collections::HashSet, path::Path, time::Duration};

use futures_util::{Stream, TryStreamExt, stream};
use reqwest::{Method, RequestBuilder, StatusCode};
use roost_gateway::rest::Answer;
use roost_model::network::Network;
use roost_runtime::{Error, ErrorKind, engine::Major};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    asking::{Reply, Request},
    history::{Message, Session},
    v1, v2,
};

pub(super) const DEADLINE: Duration = Duration::from_secs(120);
/// A session comes whole, with its images.
const MAX_REPLY_BYTES: usize = 1 << 30;
const SESSIONS_A_PAGE: usize = 100;
const MESSAGES_A_PAGE: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Login {
    pub user: String,
    pub password: String,
}

#[derive(Clone)]
pub(crate) struct Client {
    pub major: Major,
    pub url: String,
    pub login: Option<Login>,
    /// The one that requests are about.
    pub directory: String,
    http: reqwest::Client,
}

pub(super) enum Probe {
    Serving { major: Major, version: String },
    Locked,
    Other,
    Silent,
}

/// An error of the kind `Stopped` means that the server was not reached, and may be later.
pub(super) type Result<T> = roost_runtime::Result<T>;

pub(super) fn is_outage(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Stopped)
}

pub(super) fn read<T: DeserializeOwned>(answer: &Answer) -> Result<T> {
    roost_store::decode(&answer.body).map_err(|why| Error::invalid(format!("OpenCode's answer cannot be read: {why}")))
}

pub(super) fn without_nulls(mut body: Value) -> Value {
    body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    body
}

/// A page, newest first, and the cursor of the next.
type Page<T> = (Vec<T>, Option<String>);

fn paged<T: Send, F: Future<Output = Result<Page<T>>> + Send>(
    page: impl Fn(Option<String>) -> F + Send,
) -> impl Stream<Item = Result<T>> + Send {
    let pages = stream::try_unfold(Some(None), move |cursor: Option<Option<String>>| {
        let next = cursor.map(&page);
        async move {
            let Some(next) = next else { return Result::Ok(None) };
            let (items, cursor) = next.await?;
            let cursor = cursor.filter(|_| !items.is_empty()).map(Some);
            Ok(Some((stream::iter(items.into_iter().map(Ok)), cursor)))
        }
    });
    pages.try_flatten()
}

impl Client {
    pub(super) fn new(major: Major, port: u16, login: Option<Login>, directory: &Path) -> Result<Self> {
        let url = format!("http://127.0.0.1:{port}");
        let http = Network::to(&roost_gateway::integrations::web_url(&url)?, |_| None)
            .without_redirects()
            .client()
            .map_err(Error::invalid)?;
        Ok(Self { major, url, login, directory: directory.display().to_string(), http })
    }

    fn bare(&self, method: Method, path: &str, query: &[(&str, &str)]) -> RequestBuilder {
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let request =
            self.http.request(method, format!("{}{path}{}{query}", self.url, if query.is_empty() { "" } else { "?" }));
        self.login.iter().fold(request, |request, login| request.basic_auth(&login.user, Some(&login.password)))
    }

    /// The path is without the `/api` of v2.
    pub(super) fn request(&self, method: Method, path: &str, query: &[(&str, &str)]) -> RequestBuilder {
        match self.major {
            Major::V1 => self.bare(method, path, &[query, &[("directory", &self.directory)]].concat()),
            Major::V2 => self.bare(method, &format!("/api{path}"), query),
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Answer> {
        Self::send_patiently(request.timeout(DEADLINE)).await
    }

    pub(super) async fn send_patiently(request: RequestBuilder) -> Result<Answer> {
        let unreached = |why| Error::new(ErrorKind::Stopped, format!("OpenCode is not reached: {why}"));
        let answer = Answer::up_to(MAX_REPLY_BYTES, request).await.map_err(unreached)?;
        if answer.status.is_success() {
            return Ok(answer);
        }
        let said: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        let why = said["data"]["message"].as_str().or(said["message"].as_str()).unwrap_or_default();
        let kind = if answer.status == StatusCode::NOT_FOUND { ErrorKind::NotFound } else { ErrorKind::Invalid };
        Err(Error::new(kind, format!("OpenCode answered {}: {why:.500}", answer.status)))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        read(&self.send(self.request(Method::GET, path, query)).await?)
    }

    pub(super) async fn post(&self, path: &str, body: Value) -> Result<Answer> {
        self.send(self.request(Method::POST, path, &[]).json(&without_nulls(body))).await
    }

    /// Each version answers the other's path with a web page, so only the body tells them apart.
    pub(super) async fn probe(&self, patience: Duration) -> Probe {
        let mut doors = [(Major::V1, "/global/health"), (Major::V2, "/api/info")];
        doors.sort_by_key(|(major, _)| *major != self.major);
        for (major, path) in doors {
            let asking = self.bare(Method::GET, path, &[]).timeout(patience).header("connection", "close");
            let Ok(answer) = Answer::to(asking).await else { return Probe::Silent };
            let said: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
            match said["version"].as_str() {
                _ if answer.status == StatusCode::UNAUTHORIZED => return Probe::Locked,
                Some(version) if said["healthy"] == true || said["pid"].is_number() => {
                    return Probe::Serving { major, version: format!("{version:.40}") };
                }
                _ => {}
            }
        }
        Probe::Other
    }

    /// For a server that may have only just opened its port.
    pub(super) async fn probe_twice(&self) -> Probe {
        match self.probe(Duration::from_secs(1)).await {
            Probe::Silent => self.probe(Duration::from_secs(3)).await,
            probe => probe,
        }
    }

    /// With a title, so that no call to a model goes to making one.
    pub(super) async fn create(&self, title: &str) -> Result<String> {
        Ok(match self.major {
            Major::V1 => read::<v1::Session>(&self.post("/session", json!({ "title": title })).await?)?.id,
            Major::V2 => {
                read::<v2::Data<v2::Session>>(
                    &self.post("/session", json!({"title": title, "location": {"directory": self.directory}})).await?,
                )?
                .data
                .id
            }
        })
    }

    pub(super) async fn session(&self, id: &str) -> Result<Session> {
        let path = format!("/session/{id}");
        Ok(match self.major {
            Major::V1 => self.get::<v1::Session>(&path, &[]).await?.into(),
            Major::V2 => self.get::<v2::Data<v2::Session>>(&path, &[]).await?.data.into(),
        })
    }

    /// Those of this directory, or of all.
    pub(super) async fn sessions(&self, is_of_all: bool) -> Result<Vec<Session>> {
        let page = |cursor: Option<String>| async move {
            let limit = SESSIONS_A_PAGE.to_string();
            let directory = Some(("directory", &*self.directory)).filter(|_| !is_of_all);
            let query: Vec<_> = [("limit", &*limit)]
                .into_iter()
                .chain(directory)
                .chain(cursor.as_deref().map(|cursor| ("cursor", cursor)))
                .collect();
            Ok(match self.major {
                Major::V1 => {
                    let answer = self.send(self.bare(Method::GET, "/experimental/session", &query)).await?;
                    (
                        read::<Vec<v1::Session>>(&answer)?.into_iter().map(Into::into).collect(),
                        answer.header("x-next-cursor").map(Into::into),
                    )
                }
                Major::V2 => self.get::<v2::Paged<v2::Session>>("/session", &query).await?.into_page(SESSIONS_A_PAGE),
            })
        };
        paged(page).try_collect().await
    }

    /// Newest first. The first page is small, since it is mostly all that is read.
    pub(super) fn messages<'a>(&'a self, session: &'a str) -> impl Stream<Item = Result<Message>> + Send + 'a {
        paged(move |cursor: Option<String>| async move {
            let size = if cursor.is_some() { MESSAGES_A_PAGE * 16 } else { MESSAGES_A_PAGE };
            let (path, limit, name) =
                (format!("/session/{session}/message"), size.to_string(), ["before", "cursor"][self.major as usize]);
            let query: Vec<_> =
                [("limit", &*limit)].into_iter().chain(cursor.as_deref().map(|cursor| (name, cursor))).collect();
            Ok(match self.major {
                Major::V1 => {
                    let answer = self.send(self.request(Method::GET, &path, &query)).await?;
                    (
                        read::<Vec<v1::Message>>(&answer)?.into_iter().rev().map(Into::into).collect(),
                        answer.header("x-next-cursor").map(Into::into),
                    )
                }
                Major::V2 => self.get::<v2::Paged<v2::Message>>(&path, &query).await?.into_page(size),
            })
        })
    }

    /// The sessions that are working. v1 knows only those of this directory.
    pub(super) async fn busy(&self) -> Result<HashSet<String>> {
        let states: serde_json::Map<String, Value> = match self.major {
            Major::V1 => self.get("/session/status", &[]).await?,
            Major::V2 => self.get::<v2::Data<_>>("/session/active", &[]).await?.data,
        };
        Ok(states.into_iter().filter(|(_, state)| state["type"] != "idle").map(|(id, _)| id).collect())
    }

    pub(super) async fn abort(&self, session: &str) -> Result<()> {
        self.post(&format!("/session/{session}/{}", ["abort", "interrupt"][self.major as usize]), json!({}))
            .await
            .map(drop)
    }

    pub(super) async fn delete(&self, session: &str) -> Result<()> {
        self.send(self.request(Method::DELETE, &format!("/session/{session}"), &[])).await.map(drop)
    }

    /// The permission requests and the questions that are open in this directory.
    pub(super) async fn requests(&self) -> Result<Vec<Request>> {
        fn both(a: Vec<impl Into<Request>>, b: Vec<impl Into<Request>>) -> Vec<Request> {
            a.into_iter().map(Into::into).chain(b.into_iter().map(Into::into)).collect()
        }
        let here = [("location[directory]", &*self.directory)];
        Ok(match self.major {
            Major::V1 => both(
                self.get::<Vec<v1::Permission>>("/permission", &[]).await?,
                self.get::<Vec<v1::Questions>>("/question", &[]).await?,
            ),
            Major::V2 => both(
                self.get::<v2::Data<Vec<v2::Permission>>>("/permission/request", &here).await?.data,
                self.get::<v2::Data<Vec<v2::Form>>>("/form", &here).await?.data,
            ),
        })
    }

    pub(super) async fn reply(&self, Request { id, session, .. }: &Request, reply: Reply) -> Result<()> {
        let word = |is_yes| if is_yes { "once" } else { "reject" };
        match (self.major, reply) {
            (Major::V1, Reply::Permission { is_yes, reason }) => {
                self.post(&format!("/permission/{id}/reply"), json!({"reply": word(is_yes), "message": reason})).await
            }
            (Major::V2, Reply::Permission { is_yes, reason }) => {
                self.post(
                    &format!("/session/{session}/permission/{id}/reply"),
                    json!({"decision": word(is_yes), "message": reason}),
                )
                .await
            }
            (Major::V1, Reply::Answers(answers)) => {
                let lists =
                    answers.into_iter().map(|(_, answer)| if answer.is_array() { answer } else { json!([answer]) });
                self.post(&format!("/question/{id}/reply"), json!({"answers": lists.collect::<Value>()})).await
            }
            (Major::V2, Reply::Answers(answers)) => {
                self.post(&format!("/session/{session}/form/{id}/reply"), json!({"answer": Value::from_iter(answers)}))
                    .await
            }
            (Major::V1, Reply::Declined) => self.post(&format!("/question/{id}/reject"), json!({})).await,
            (Major::V2, Reply::Declined) => {
                self.send(self.request(Method::DELETE, &format!("/session/{session}/form/{id}"), &[])).await
            }
        }
        .map(drop)
    }
}
