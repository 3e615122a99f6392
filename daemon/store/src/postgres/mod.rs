//! The store in a PostgreSQL database, which several processes share.

mod address;
mod line;

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
    ops::Bound,
    sync::Arc,
    time::Duration,
};

use deadpool_postgres::{Manager, Object, Pool};
use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use tokio_postgres::{Row, types::ToSql};

pub use self::address::Address;
pub(crate) use self::line::{Line, Session};
use crate::{
    Batch, Error, FORMAT, Key, Page, Range, Result, decode,
    writer::{Watchers, Writes, stage},
};

const CONNECTIONS: usize = 8;
const DEADLINE: Duration = Duration::from_secs(10);
/// Keys share this many locks, so that no batch can fill the server's table of them.
const LOCKS: u32 = 256;
/// Tells those locks from others in the database.
const LOCK_CLASS: i32 = 0x726f_6f73;
/// A notification holds under 8,000 bytes, and no watched prefix is this long.
const NOTIFIED_KEY_BYTES: usize = 1000;

const TABLES: &str = "
    SELECT pg_advisory_xact_lock(hashtext('roost_format'));
    CREATE TABLE IF NOT EXISTS roost_format (format integer NOT NULL);
    CREATE TABLE IF NOT EXISTS roost_records (key bytea PRIMARY KEY, value bytea NOT NULL);
    CREATE TABLE IF NOT EXISTS roost_blobs (name text PRIMARY KEY, bytes bytea NOT NULL);
    CREATE TABLE IF NOT EXISTS roost_logs (name text, n bigserial, records bytea NOT NULL, PRIMARY KEY (name, n));";

const WRITE: &str = "
    WITH given AS (SELECT * FROM unnest($1::bytea[], $2::bytea[]) AS given(key, value)),
    gone AS (DELETE FROM roost_records WHERE key IN (SELECT key FROM given WHERE value IS NULL)),
    put AS (
        INSERT INTO roost_records SELECT * FROM given WHERE value IS NOT NULL
        ON CONFLICT (key) DO UPDATE SET value = excluded.value
    )
    SELECT pg_notify('roost', encode(substr(key, 1, $3), 'hex')) FROM given";

type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(crate) struct Postgres {
    pool: Pool,
    pub line: Line,
    pub watchers: Watchers,
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Database(innermost(&error))
    }
}

fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// Boxed at once, since every caller of the store would otherwise have room for it in its own future.
fn in_time<T>(work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    let late = |_| Error::Database(format!("it did not answer within {DEADLINE:?}"));
    Box::pin(tokio::time::timeout(DEADLINE, work)).map(move |outcome| outcome.map_err(late)?)
}

/// A connection that goes back to the pool only if its work came to an end, since it may be hung or in a transaction.
struct Borrowed(Option<Object>);

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.0.take().map(Object::take);
    }
}

impl Postgres {
    pub async fn open(url: &str) -> Result<Arc<Self>> {
        let mut address = Address::parse(url)?;
        // The locks of a replica that was cut off within a commit must not outlast it.
        let options = address.config.get_options().unwrap_or_default();
        address.config.options(format!("{options} -c idle_in_transaction_session_timeout={}", DEADLINE.as_millis()));
        let pool = Pool::builder(Manager::new(address.config.clone(), address.tls.clone())).max_size(CONNECTIONS);
        let (pool, watchers) = (pool.build().map_err(|why| Error::Database(why.to_string()))?, Watchers::default());
        let this = Self { pool, line: Line::open(address, watchers.clone()).await?, watchers };
        if this.query("SELECT to_regclass('roost_format') IS NULL", &[]).await?[0].get(0) {
            let first = format!("INSERT INTO roost_format SELECT {FORMAT} WHERE NOT EXISTS (TABLE roost_format)");
            in_time(async { Ok(this.connection().await?.batch_execute(&format!("{TABLES}{first}")).await?) }).await?;
        }
        let found = this.query("TABLE roost_format", &[]).await?;
        match found.first().map(|row| row.get::<_, i32>(0).cast_unsigned()) {
            Some(FORMAT) => Ok(this.into()),
            Some(found) if found > FORMAT => Err(Error::NewerFormat { found }),
            _ => Err(Error::Damaged("the table roost_format does not hold a known format number".into())),
        }
    }

    async fn connection(&self) -> Result<Object> {
        self.pool.get().await.map_err(|why| Error::Database(innermost(&why)))
    }

    async fn query(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        in_time(async {
            let mut borrowed = Borrowed(None);
            let client = borrowed.0.insert(self.connection().await?);
            let rows = client.query(&client.prepare_cached(sql).await?, parameters).await?;
            borrowed.0 = None;
            Ok(rows)
        })
        .await
    }

    /// This machine's, as the server sees it.
    pub async fn own_address(&self) -> Result<Option<IpAddr>> {
        Ok(self.query("SELECT inet_client_addr()", &[]).await?[0].get(0))
    }

    pub async fn get(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        let rows = self.query("SELECT value FROM roost_records WHERE key = $1", &[&key.as_bytes()]).await?;
        Ok(rows.first().map(|row| row.get(0)))
    }

    async fn entries(&self, range: &Range) -> Result<Vec<(Key, Vec<u8>)>> {
        let (start, end) = match range.bounds() {
            (Bound::Included(start), Bound::Excluded(end)) => (start.as_bytes().to_vec(), end),
            (Bound::Excluded(after), Bound::Excluded(end)) => ([after.as_bytes(), &[0]].concat(), end),
            _ => unreachable!("a range starts at or after a key, and ends before one"),
        };
        let order = if range.is_reversed { "DESC" } else { "ASC" };
        let sql =
            format!("SELECT key, value FROM roost_records WHERE key >= $1 AND key < $2 ORDER BY key {order} LIMIT $3");
        let rows = self.query(&sql, &[&start, &end.as_bytes(), &(range.limit as i64)]).await?;
        Ok(rows.iter().map(|row| (Key::from_bytes(row.get(0)), row.get(1))).collect())
    }

    pub async fn range<T: DeserializeOwned>(&self, range: &Range) -> Result<Page<T>> {
        range.page(self.entries(range).await?.into_iter().map(Ok), |bytes| decode(&bytes))
    }

    pub async fn keys(&self, prefix: &Key) -> Result<Vec<Key>> {
        Ok(self.entries(&Range::new(prefix.clone())).await?.into_iter().map(|(key, _)| key).collect())
    }

    /// Locks are taken in order, so no two commits wait for each other.
    pub async fn commit(&self, batch: Batch) -> Result<()> {
        let keys = batch.expectations.iter().map(|(key, _)| key).chain(batch.changes.iter().map(|(key, _)| key));
        let keys: Vec<_> = keys.map(|key| key.as_bytes().to_vec()).collect();
        let locks: BTreeSet<_> = keys.iter().map(|key| (crc32fast::hash(key) % LOCKS).cast_signed()).collect();
        let locks: Vec<_> = locks.into_iter().collect();
        in_time(async {
            let mut borrowed = Borrowed(None);
            let client = borrowed.0.insert(self.connection().await?);
            let query = async |sql: &str, parameters: Parameters<'_>| {
                client.query(&client.prepare_cached(sql).await?, parameters).await
            };
            client.batch_execute("BEGIN ISOLATION LEVEL READ COMMITTED").await?;
            query("SELECT pg_advisory_xact_lock($1, n) FROM unnest($2::integer[]) AS n", &[&LOCK_CLASS, &locks])
                .await?;
            let rows = query("SELECT key, value FROM roost_records WHERE key = ANY($1)", &[&keys]).await?;
            let stored: HashMap<&[u8], &[u8]> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
            let mut writes = Writes::new();
            let staged = stage(|key| Ok(stored.get(key.as_bytes()).map(|value| value.to_vec())), &mut writes, batch);
            let (keys, values): (Vec<_>, Vec<_>) = writes.iter().map(|(key, value)| (key.as_bytes(), value)).unzip();
            query(WRITE, &[&keys, &values, &(NOTIFIED_KEY_BYTES as i32)]).await?;
            client.batch_execute("COMMIT").await?;
            borrowed.0 = None;
            staged
        })
        .await
    }

    pub async fn read_log<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>> {
        let mut records = Vec::new();
        for row in self.query("SELECT records FROM roost_logs WHERE name = $1 ORDER BY n", &[&name]).await? {
            records.append(&mut decode(row.get(0))?);
        }
        Ok(records)
    }

    pub async fn append_log(&self, name: &str, json: &[u8]) -> Result<()> {
        self.query("INSERT INTO roost_logs (name, records) VALUES ($1, $2)", &[&name, &json]).await.map(drop)
    }

    pub async fn replace_log(&self, name: &str, json: &[u8]) -> Result<()> {
        let sql = "WITH gone AS (DELETE FROM roost_logs WHERE name = $1) INSERT INTO roost_logs (name, records) VALUES ($1, $2)";
        self.query(sql, &[&name, &json]).await.map(drop)
    }

    pub async fn delete_logs(&self, name: &str) -> Result<()> {
        self.query("DELETE FROM roost_logs WHERE name = $1 OR starts_with(name, $1 || '/')", &[&name]).await.map(drop)
    }

    pub async fn put_blob(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let sql = "INSERT INTO roost_blobs VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET bytes = excluded.bytes";
        self.query(sql, &[&name, &bytes]).await.map(drop)
    }

    pub async fn get_blob(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.query("SELECT bytes FROM roost_blobs WHERE name = $1", &[&name]).await?.first().map(|row| row.get(0)))
    }

    pub async fn delete_blob(&self, name: &str) -> Result<()> {
        self.query("DELETE FROM roost_blobs WHERE name = $1", &[&name]).await.map(drop)
    }
}
