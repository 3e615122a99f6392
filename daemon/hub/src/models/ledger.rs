//! What each member has used of each model this month. Quotas are checked in memory, and the store trails by a moment.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use roost_model::Cost;
use roost_store::{Batch, Key};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::{Hub, Result, records::table};

const LINGER: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(30);

/// A stored format.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Of the calls whose price is known.
    pub cost: Cost,
    pub unpriced_calls: u64,
    /// Those that were cut, or whose provider gave no counts.
    pub estimated_calls: u64,
}

/// A stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    /// An e-mail address.
    pub member: String,
    pub model: String,
    #[serde(flatten)]
    pub tally: Tally,
}

/// An organisation and a month.
pub(super) type Account = (String, String);

#[derive(Default)]
struct Sums {
    total: Tally,
    by_member: HashMap<String, Tally>,
}

#[derive(Default)]
pub(super) struct Ledger {
    sums: Mutex<HashMap<Account, Sums>>,
    /// By account, member and model.
    unsaved: Mutex<BTreeMap<(Account, String, String), Tally>>,
    has_unsaved: Notify,
    saving: tokio::sync::Mutex<()>,
}

impl Tally {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    pub fn add(&mut self, more: Self) {
        self.calls += more.calls;
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cost += more.cost;
        self.unpriced_calls += more.unpriced_calls;
        self.estimated_calls += more.estimated_calls;
    }
}

impl Sums {
    fn add(&mut self, member: &str, tally: Tally) {
        self.total.add(tally);
        self.by_member.entry(member.into()).or_default().add(tally);
    }
}

pub(super) fn account_of(org: &str) -> Account {
    (org.into(), Timestamp::now().strftime("%Y-%m").to_string())
}

fn key_of((org, month): &Account) -> Key {
    table("usage").text(org).text(month)
}

impl Hub {
    /// What the organisation has used, and what the member has.
    pub(super) async fn used(&self, account: &Account, member: &str) -> Result<(Tally, Tally)> {
        let (sums, read) = (&self.models.ledger.sums, |sums: &Sums| {
            (sums.total, sums.by_member.get(member).copied().unwrap_or_default())
        });
        if let Some(known) = sums.lock().get(account) {
            return Ok(read(known));
        }
        self.load_sums(account).await?;
        Ok(sums.lock().get(account).map(read).unwrap_or_default())
    }

    async fn load_sums(&self, account: &Account) -> Result<()> {
        let (ledger, _saving, mut stored) =
            (&self.models.ledger, self.models.ledger.saving.lock().await, Sums::default());
        self.all::<Row>(key_of(account)).await?.iter().for_each(|row| stored.add(&row.member, row.tally));
        let (mut sums, unsaved) = (ledger.sums.lock(), ledger.unsaved.lock());
        unsaved
            .iter()
            .filter(|((own, ..), _)| own == account)
            .for_each(|((_, member, _), tally)| stored.add(member, *tally));
        sums.insert(account.clone(), stored);
        Ok(())
    }

    /// For when another replica has added to them. Those that cannot be read stay as they are.
    pub(crate) async fn reload_sums(&self) {
        let mut known: Vec<_> = self.models.ledger.sums.lock().keys().cloned().collect();
        known.retain(|account| *account == account_of(&account.0));
        for account in known {
            let _ = self.load_sums(&account).await;
        }
    }

    pub(super) fn charge(&self, account: Account, Row { member, model, tally }: Row) {
        let (ledger, mut sums) = (&self.models.ledger, self.models.ledger.sums.lock());
        sums.get_mut(&account).into_iter().for_each(|sums| sums.add(&member, tally));
        ledger.unsaved.lock().entry((account, member, model)).or_default().add(tally);
        ledger.has_unsaved.notify_one();
    }

    /// What cannot be written is kept for the next time.
    pub(crate) async fn save_usage(&self) -> Result<()> {
        let (ledger, _saving) = (&self.models.ledger, self.models.ledger.saving.lock().await);
        let taken = std::mem::take(&mut *ledger.unsaved.lock());
        let add = |batch: Batch, ((account, member, model), more): ((Account, String, String), Tally)| {
            batch.update(key_of(&account).text(&member).text(&model), move |old: Option<Row>| {
                let mut row = old.unwrap_or(Row { member, model, tally: Tally::default() });
                row.tally.add(more);
                Some(row)
            })
        };
        let batch = taken.clone().into_iter().fold(Batch::new(), add);
        let outcome = if batch.is_empty() { Ok(()) } else { self.store.commit(batch).await };
        for (key, tally) in taken.into_iter().filter(|_| outcome.is_err()) {
            ledger.unsaved.lock().entry(key).or_default().add(tally);
        }
        Ok(outcome?)
    }

    pub(crate) async fn keep_saving_usage(self: Arc<Self>) {
        loop {
            self.models.ledger.has_unsaved.notified().await;
            tokio::time::sleep(LINGER).await;
            // On a task of its own, so that a stop cannot drop the rows that it has taken.
            let hub = self.clone();
            if let Ok(Err(why)) = tokio::spawn(async move { hub.save_usage().await }).await {
                tracing::error!("the model gateway's usage is not stored: {why}");
                tokio::time::sleep(RETRY).await;
                self.models.ledger.has_unsaved.notify_one();
            }
        }
    }

    /// This month's, by member and model.
    pub async fn model_usage(&self, org: &str) -> Result<Vec<Row>> {
        self.save_usage().await?;
        self.all(key_of(&account_of(org))).await
    }
}
