//! Every kind of credential that a request can carry.

use std::{fmt, str::FromStr};

use jiff::{SignedDuration, Timestamp};
use roost_gateway::{Failure, digest};
use roost_proto::HubToken;
use roost_store::{Batch, random_id};
use serde::{Deserialize, Serialize};

use super::{Role, User};
use crate::{
    Hub, Result,
    records::{checked_name, expiring, missing, new_id, table},
};

const MAX_TOKENS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Cli,
    Observer,
    Operator,
    Admin,
    /// Opens one organisation's model gateway.
    Gateway,
    /// A runner's key.
    Runner,
    /// A browser's, at the hub itself.
    Session,
    /// A browser's, at one runner's origin.
    Surface,
    /// Stands for its parent once, at one runner's origin or tunnel.
    Ticket,
}

impl Kind {
    /// Those that a user can make.
    pub const OFFERED: [Self; 4] = [Self::Cli, Self::Observer, Self::Operator, Self::Admin];

    /// The most that it can do, whatever the role of its user.
    pub(super) fn ceiling(self) -> Option<Role> {
        match self {
            Self::Observer => Some(Role::Viewer),
            Self::Cli | Self::Operator => Some(Role::Operator),
            Self::Admin | Self::Session => Some(Role::Admin),
            Self::Gateway | Self::Runner | Self::Surface | Self::Ticket => None,
        }
    }

    pub fn lifetime(self) -> Option<SignedDuration> {
        match self {
            Self::Session | Self::Surface => Some(SignedDuration::from_hours(30 * 24)),
            Self::Ticket => Some(SignedDuration::from_mins(1)),
            _ => None,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Kind {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self> {
        super::by_name(&Self::OFFERED, "kind of token", text)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    pub id: String,
    pub name: String,
    pub kind: Kind,
    /// The id of a user or, for a key, a surface's token and a ticket, of a runner.
    pub holder: String,
    /// The one organisation that it is for.
    pub org: Option<String>,
    pub created_at: Timestamp,
    pub(crate) era: u32,
    pub(crate) hash: String,
    /// The hash of the token that it stands for, or that made it.
    pub(crate) parent: Option<String>,
}

impl Token {
    pub(crate) fn new(kind: Kind, holder: &str, name: &str) -> Self {
        let (id, created_at) = (new_id("tok"), Timestamp::now());
        Self {
            id,
            name: name.into(),
            kind,
            holder: holder.into(),
            org: None,
            created_at,
            era: 0,
            hash: String::new(),
            parent: None,
        }
    }

    fn listing(&self) -> roost_store::Key {
        table("tokens-of").text(&self.holder).text(&self.id)
    }

    fn removal(&self) -> Batch {
        Batch::new().delete(table("token").text(&self.hash)).delete(self.listing())
    }

    pub fn described(self, secret: Option<String>) -> HubToken {
        HubToken { id: self.id, name: self.name, kind: self.kind.to_string(), token: secret }
    }
}

pub(crate) fn rejected() -> Failure {
    Failure::NotOwner("this credential is unknown, expired or revoked".into())
}

impl Hub {
    /// Returns the record, and the secret that is shown this once.
    pub(crate) async fn issue(&self, token: Token) -> Result<(Token, String)> {
        let secret = format!("roost_{}_{}", token.kind, random_id(40));
        let token = Token { hash: digest(&secret), ..token };
        let batch = match token.kind.lifetime() {
            Some(lifetime) => expiring("token", &token.hash, token.created_at + lifetime, &token),
            None if self.tokens_of(&token.holder).await?.len() >= MAX_TOKENS => {
                return Err(Failure::Conflict(format!("there are {MAX_TOKENS} tokens already; revoke some")));
            }
            None => Batch::new().put(table("token").text(&token.hash), &token).put(token.listing(), &token.hash),
        };
        self.store.commit(batch).await?;
        Ok((token, secret))
    }

    /// A cli token is for all of its user's organisations, and any other for one.
    pub async fn create_token(&self, user: &User, kind: Kind, org: Option<&str>, name: &str) -> Result<HubToken> {
        let mut token = user.token(kind, &checked_name(name)?);
        if kind != Kind::Cli {
            let org =
                org.ok_or_else(|| Failure::Invalid(format!("an {kind} token is for one organisation; name it")))?;
            if self.member(org, &user.id).await?.map(|member| member.role) < kind.ceiling() {
                let name = self.org(Some(org)).await?.name;
                return Err(Failure::Denied(format!(
                    "{} has no role in {name} that is enough for an {kind} token",
                    user.email
                )));
            }
            token.org = Some(org.into());
        }
        self.issue(token).await.map(|(token, secret)| token.described(Some(secret)))
    }

    /// Those that do not expire, oldest first.
    pub async fn tokens_of(&self, holder: &str) -> Result<Vec<Token>> {
        let mut tokens: Vec<Token> = self.indexed(table("tokens-of").text(holder), "token").await?;
        tokens.sort_by_key(|token| token.created_at);
        Ok(tokens)
    }

    pub(crate) async fn without_tokens(&self, holder: &str) -> Result<Batch> {
        Ok(self.tokens_of(holder).await?.iter().map(Token::removal).fold(Batch::new(), Batch::and))
    }

    pub async fn revoke_token(&self, holder: &str, id: &str) -> Result<Token> {
        let token = self.tokens_of(holder).await?.into_iter().find(|token| token.id == id);
        let token = token.ok_or_else(|| missing("token", id))?;
        self.sign_out(&token).await.map(|()| token)
    }

    pub async fn sign_out(&self, token: &Token) -> Result<()> {
        if token.kind == Kind::Runner
            && let Some(runner) = self.record("runner", &token.holder).await?
        {
            return self.revoke_key(&runner).await;
        }
        let made =
            self.tokens_of(&token.holder).await?.into_iter().filter(|other| other.parent.as_ref() == Some(&token.hash));
        self.revoke(made.fold(token.removal(), |batch, made| batch.and(made.removal()))).await
    }

    /// Commits what may take a right away, and cuts whatever relied on it.
    pub(crate) async fn revoke(&self, batch: Batch) -> Result<()> {
        self.store.commit(batch.add(crate::replicas::rights(), 1)).await?;
        self.review_passes().await;
        Ok(())
    }

    pub(crate) async fn token(&self, hash: &str) -> Result<Token> {
        self.record("token", hash).await?.filter(is_current).ok_or_else(rejected)
    }

    pub(crate) async fn derive(&self, kind: Kind, parent: &str, runner: &str) -> Result<String> {
        Ok(self.issue(Token { parent: Some(parent.into()), ..Token::new(kind, runner, "") }).await?.1)
    }

    /// Uses a ticket up. Returns the hash of its parent, and the id of its runner.
    pub(crate) async fn redeem(&self, ticket: &str) -> Result<(String, String)> {
        let hash = digest(ticket);
        let is_ticket = self.token(&hash).await?.kind == Kind::Ticket;
        let ticket: Option<Token> = if is_ticket { self.take("token", &hash).await? } else { None };
        ticket.and_then(|ticket| Some((ticket.parent?, ticket.holder))).ok_or_else(rejected)
    }
}

fn is_current(token: &Token) -> bool {
    token.kind.lifetime().is_none_or(|lifetime| Timestamp::now() < token.created_at + lifetime)
}
