//! Writing a turn's events together with its timed work and what that cost.

use roost_store::Batch;

use crate::{
    Result,
    mounts::Mount,
    sessions::{Kind, Writer},
    spend::{self, Entry},
    traces::Timeline,
};

impl Mount {
    pub(crate) async fn write(&self, writer: &mut Writer, kinds: Vec<Kind>, timeline: &Timeline) -> Result<()> {
        let (taken, ledger, name) = (timeline.take(), &self.services.ledger, &self.record().name);
        let spent = Entry::of(&self.id, name, &taken.spans);
        let Some(observers) = &self.services.observers else {
            // An eval's session is thrown away, but its money is spent.
            spend::book(&ledger.store, spent).await;
            return writer.record_timed(kinds, taken, Vec::new(), Batch::new()).await.map(drop);
        };
        taken
            .spans
            .iter()
            .filter(|_| taken.at.is_none())
            .for_each(|span| observers.metrics.count_span(name, span, || ledger.prices.current()));
        let notes = self.notes_for_hub(writer, &kinds);
        for turn in writer.record_timed(kinds, taken, spent, notes).await? {
            observers.metrics.count_turn(name, &turn);
            observers.sweeper.turn_ended.notify_one();
        }
        Ok(())
    }
}
