//! An index in PostgreSQL with pgvector: one table for each agent, app, corpus and model.

use std::{collections::HashSet, time::Duration};

use roost_model::network::root_cause;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio_postgres::{
    Client, Config, NoTls,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Hash, IndexName, Passage};
use crate::{Error, Result};

const CONNECT_TIME: Duration = Duration::from_secs(10);
const SEARCH_TIME: Duration = Duration::from_secs(15);
/// pgvector indexes no more, so longer vectors are scanned.
const MAX_INDEXED_DIMENSIONS: i32 = 2000;

pub(super) struct Postgres {
    url: String,
    client: Client,
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::invalid(format!("PostgreSQL: {}", root_cause(&error)))
    }
}

fn literal(vector: &[f32]) -> String {
    format!("{vector:?}")
}

impl Postgres {
    /// A server on another machine is held to its certificate, unless the URL says `sslmode=disable`.
    pub async fn connect(url: &str) -> Result<Self> {
        let config: Config = url
            .replace("sslmode=verify-full", "sslmode=require")
            .replace("sslmode=verify-ca", "sslmode=require")
            .parse()?;
        let is_here = |host: &Host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback()),
            Host::Unix(_) => true,
        };
        let is_plain = config.get_ssl_mode() == SslMode::Disable
            || config.get_ssl_mode() == SslMode::Prefer && config.get_hosts().iter().all(is_here);
        let connecting = async {
            if is_plain {
                return Ok(config
                    .connect(NoTls)
                    .await
                    .map(|(client, connection)| (client, tokio::spawn(connection)).0)?);
            }
            let tls = rustls::ClientConfig::with_platform_verifier().map_err(|why| Error::invalid(why.to_string()))?;
            Result::Ok(
                config
                    .connect(MakeRustlsConnect::new(tls))
                    .await
                    .map(|(client, connection)| (client, tokio::spawn(connection)).0)?,
            )
        };
        let late = |_| Error::invalid(format!("PostgreSQL did not answer within {CONNECT_TIME:?}"));
        Ok(Self { url: url.to_owned(), client: tokio::time::timeout(CONNECT_TIME, connecting).await.map_err(late)?? })
    }

    pub fn serves(&self, url: &str) -> bool {
        self.url == url && !self.client.is_closed()
    }

    pub async fn has(&self, name: &IndexName) -> Result<bool> {
        Ok(self.client.query_one("SELECT to_regclass($1) IS NOT NULL", &[&name.table]).await?.get(0))
    }

    async fn hashes_of(&self, query: &str, given: &[&(dyn tokio_postgres::types::ToSql + Sync)]) -> Result<Vec<Hash>> {
        Ok(self
            .client
            .query(query, given)
            .await?
            .iter()
            .filter_map(|row| row.get::<_, &[u8]>(0).try_into().ok())
            .collect())
    }

    pub async fn hashes(&self, name: &IndexName) -> Result<Vec<Hash>> {
        if self.has(name).await? {
            self.hashes_of(&format!("SELECT hash FROM {}", name.table), &[]).await
        } else {
            Ok(Vec::new())
        }
    }

    pub async fn add(&self, name: &IndexName, passages: &[&Passage], vectors: &[Vec<f32>]) -> Result<()> {
        let (table, dimensions) = (&name.table, vectors.first().map_or(1, Vec::len));
        if !self.has(name).await? {
            let columns = format!(
                "hash bytea PRIMARY KEY, source text NOT NULL, content text NOT NULL, embedding vector({dimensions}) NOT NULL"
            );
            self.client
                .batch_execute(&format!(
                    "CREATE EXTENSION IF NOT EXISTS vector; CREATE TABLE IF NOT EXISTS {table} ({columns})"
                ))
                .await?;
        }
        let hashes: Vec<&[u8]> = passages.iter().map(|passage| &passage.hash[..]).collect();
        let (sources, texts): (Vec<&str>, Vec<&str>) =
            passages.iter().map(|passage| (&*passage.source, &*passage.text)).unzip();
        let vectors: Vec<_> = vectors.iter().map(|vector| literal(vector)).collect();
        let rows = "SELECT h, s, c, e::vector FROM unnest($1::bytea[], $2::text[], $3::text[], $4::text[]) AS given(h, s, c, e)";
        self.client
            .execute(
                &format!("INSERT INTO {table} {rows} ON CONFLICT DO NOTHING"),
                &[&hashes, &sources, &texts, &vectors],
            )
            .await?;
        Ok(())
    }

    /// Deletes the passages that are not `wanted`, and indexes the table.
    pub async fn finish(&self, name: &IndexName, known: &HashSet<Hash>, wanted: &HashSet<Hash>) -> Result<()> {
        let (table, gone): (_, Vec<&[u8]>) = (&name.table, known.difference(wanted).map(|hash| &hash[..]).collect());
        self.client.execute(&format!("DELETE FROM {table} WHERE hash = ANY($1)"), &[&gone]).await?;
        let dimensions: i32 =
            self.client.query_one(&format!("SELECT vector_dims(embedding) FROM {table} LIMIT 1"), &[]).await?.get(0);
        if dimensions <= MAX_INDEXED_DIMENSIONS {
            self.client
                .batch_execute(&format!(
                    "CREATE INDEX IF NOT EXISTS {table}_near ON {table} USING hnsw (embedding vector_cosine_ops)"
                ))
                .await?;
        }
        Ok(())
    }

    pub async fn nearest(&self, name: &IndexName, query: &[f32], count: usize) -> Result<Vec<Hash>> {
        let search = async {
            self.client.batch_execute("SET hnsw.ef_search = 200").await?;
            self.hashes_of(
                &format!("SELECT hash FROM {} ORDER BY embedding <=> $1::text::vector LIMIT {count}", name.table),
                &[&literal(query)],
            )
            .await
        };
        tokio::time::timeout(SEARCH_TIME, search)
            .await
            .map_err(|_| Error::invalid(format!("PostgreSQL did not answer within {SEARCH_TIME:?}")))?
    }
}
