//! An index in PostgreSQL with pgvector: one table for each agent, app, corpus and model.

use std::{collections::HashSet, time::Duration};

use roost_model::{Reach, network::root_cause};
use roost_store::PostgresAddress;
use tokio_postgres::{Client, config::Host};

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

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Error::invalid(format!("PostgreSQL did not answer within {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

impl Postgres {
    pub async fn connect(url: &str, environment: &roost_bundle::Environment) -> Result<Self> {
        let PostgresAddress { mut config, tls } =
            PostgresAddress::parse(url).map_err(|why| Error::invalid(why.to_string()))?;
        let connecting = async {
            if let Some(reach) = Reach::of(|name| environment.get(name).map(Into::into)) {
                let ([Host::Tcp(name)], []) = (config.get_hosts(), config.get_hostaddrs()) else {
                    return Err(Error::invalid("the database's URL must name one host"));
                };
                config.hostaddr(reach.addresses_of(name).await.map_err(Error::invalid)?[0]);
            }
            let (client, connection) = config.connect(tls).await?;
            tokio::spawn(connection);
            Ok(client)
        };
        Ok(Self { url: url.to_owned(), client: within(CONNECT_TIME, connecting).await? })
    }

    pub fn serves(&self, url: &str) -> bool {
        self.url == url && !self.client.is_closed()
    }

    pub async fn has(&self, name: &IndexName) -> Result<bool> {
        let look = async {
            let row = self.client.query_one("SELECT to_regclass($1) IS NOT NULL", &[&name.table]).await?;
            Result::Ok(row.get::<_, bool>(0))
        };
        within(SEARCH_TIME, look).await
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
        within(SEARCH_TIME, search).await
    }
}
