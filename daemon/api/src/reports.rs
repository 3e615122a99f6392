//! Usage, caps and traces as `roost.v1` messages, which the command line and the console both show.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use jiff::{ToSpan, civil::Date, tz::TimeZone};
use roost_proto::{self as proto, Grouping, UsageReport, UsageRequest, UsageRow};
use roost_runtime::{
    Error, Result, Runtime,
    report::spend,
    spend::{Charge, Limit, Period, Total, today},
    traces::{Outline, Trace},
};

const USUAL_DAYS: u32 = 30;
const USUAL_SESSIONS: usize = 50;

pub const PERIODS: [(Period, proto::Period); 4] = [
    (Period::Day, proto::Period::Day),
    (Period::Session, proto::Period::Session),
    (Period::Month, proto::Period::Month),
    (Period::Total, proto::Period::Total),
];

fn name_of(runtime: &Runtime, mount: &str) -> Option<String> {
    runtime.mounts().with_id(mount).ok().map(|mount| mount.record().name.clone())
}

/// Charges, each with the row that says all about it.
async fn charges(runtime: &Runtime, request: &UsageRequest, since: Date) -> Result<Vec<(UsageRow, Charge)>> {
    if request.session.is_none() && !request.by().any(|by| by == Grouping::Session) {
        let entries = runtime.ledger().since(since).await?.into_iter().map(|entry| {
            let mount = name_of(runtime, &entry.mount).or(Some(entry.mount_name));
            (UsageRow { day: Some(entry.day.to_string()), mount, ..UsageRow::default() }, entry.charge)
        });
        // A mount that has been removed is still known by its name.
        let found: Vec<_> = entries.filter(|(row, _)| request.mount.is_none() || row.mount == request.mount).collect();
        request.mount.as_ref().filter(|_| found.is_empty()).map(|name| runtime.mounts().named(name)).transpose()?;
        return Ok(found);
    }
    if request.by().any(|by| by == Grouping::Day) {
        return Err(Error::invalid("a session's usage is not kept by day"));
    }
    let sessions = match &request.session {
        Some(id) => vec![runtime.sessions().find(id).await?],
        None => {
            let only = request.mount.as_ref().map(|name| runtime.mounts().named(name)).transpose()?;
            let mounts: Vec<_> = only
                .map_or_else(|| runtime.mounts().all(), |one| vec![one])
                .iter()
                .map(|mount| mount.id.clone())
                .collect();
            let limit = if request.limit == 0 { USUAL_SESSIONS } else { request.limit as usize };
            let (mut latest, zone) = (runtime.sessions().list(&mounts, None, limit).await?, TimeZone::system());
            latest.retain(|session| zone.to_datetime(session.updated_at).date() >= since);
            latest
        }
    };
    let rows = sessions.into_iter().flat_map(|session| {
        let mount = name_of(runtime, &session.mount);
        let row = UsageRow { session: Some(session.id), title: Some(session.title), mount, ..UsageRow::default() };
        session.spent.0.into_iter().map(move |charge| (row.clone(), charge))
    });
    Ok(rows.collect())
}

/// Days are in order, and all else from the costliest down.
pub async fn usage(runtime: &Runtime, request: &UsageRequest) -> Result<UsageReport> {
    let since = match &request.since {
        Some(day) => {
            day.trim().parse().map_err(|_| Error::invalid(format!("`{day:.40}` is not a day, as in 2027-01-31")))?
        }
        None => today().saturating_sub(i64::from(request.days.unwrap_or(USUAL_DAYS).clamp(1, 100_000) - 1).days()),
    };
    let (prices, has) = (&runtime.ledger().prices, |wanted| request.by().any(|by| by == wanted));
    let (tariff, mut groups, mut unpriced) = (prices.current(), BTreeMap::<_, Total>::new(), BTreeSet::new());
    for (row, charge) in charges(runtime, request, since).await? {
        let total = Total::of([&charge], &tariff);
        unpriced.extend((total.unpriced_calls > 0).then(|| charge.model.clone()));
        let key = (
            row.day.filter(|_| has(Grouping::Day)),
            row.session.zip(row.title).filter(|_| has(Grouping::Session)),
            row.mount.filter(|_| [Grouping::Mount, Grouping::Agent, Grouping::Session].into_iter().any(has)),
            has(Grouping::Agent).then_some(charge.agent),
            has(Grouping::Model).then_some(charge.model),
        );
        *groups.entry(key).or_default() += total;
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_cached_key(|((day, ..), total)| (day.clone(), Reverse((total.known_cost, total.reported.total()))));
    let sum = groups.iter().map(|(_, total)| *total).sum();
    let rows = groups.into_iter().map(|((day, session, mount, agent, model), total)| {
        let (session, title) = session.unzip();
        UsageRow { day, session, mount, agent, model, title, spend: Some(spend(total)) }
    });
    let (mut plans, mut resources) = (Vec::<proto::Plan>::new(), HashMap::new());
    for mount in runtime
        .mounts()
        .all()
        .iter()
        .filter(|mount| request.mount.as_ref().is_none_or(|name| *name == mount.record().name))
    {
        let Some(runner) = mount.engine().map(|engine| engine.report().borrow().clone()) else { continue };
        resources.extend(runner.resources.map(|own| (mount.record().name.clone(), own)));
        plans.extend(runner.plans);
    }
    // Runners on one machine mostly share a login, whose latest reading is the one to keep.
    plans.sort_by_cached_key(|plan| {
        (plan.provider.clone(), plan.name.clone(), Reverse(plan.read_at.map(jiff::Timestamp::from)))
    });
    plans.dedup_by(|a, b| (&a.provider, &a.name) == (&b.provider, &b.name));
    Ok(UsageReport {
        plans,
        resources,
        since: since.to_string(),
        spend: Some(spend(sum)),
        rows: rows.collect(),
        unpriced_models: unpriced.into_iter().collect(),
        prices_file: prices.path.display().to_string(),
        prices_problem: tariff.problem().cloned(),
    })
}

pub async fn caps(runtime: &Runtime) -> Result<proto::CapList> {
    let split = |limit| match limit {
        Limit::Cost(cost) => (Some(cost.usd()), None),
        Limit::Tokens(count) => (None, Some(count)),
    };
    let mut caps = Vec::new();
    for cap in runtime.ledger().caps().iter() {
        let (usd, tokens) = split(cap.limit);
        let (used_usd, used_tokens) =
            if cap.period == Period::Session { (None, None) } else { split(runtime.ledger().used(cap, &[]).await?) };
        let per =
            PERIODS.iter().find(|(period, _)| *period == cap.period).map(|(_, per)| *per).unwrap_or_default().into();
        let mount = cap.mount.as_ref().map(|id| name_of(runtime, id).unwrap_or_default());
        caps.push(proto::Cap { mount, agent: cap.agent.clone(), per, usd, tokens, used_usd, used_tokens });
    }
    Ok(proto::CapList { caps })
}

pub fn outlines(runtime: &Runtime, outlines: Vec<Outline>) -> Vec<proto::Trace> {
    let tariff = runtime.ledger().prices.current();
    outlines
        .iter()
        .map(|outline| outline.report(name_of(runtime, &outline.mount).unwrap_or_default(), &tariff))
        .collect()
}

pub fn trace(runtime: &Runtime, trace: Trace) -> proto::Trace {
    trace.report(name_of(runtime, &trace.outline.mount).unwrap_or_default(), &runtime.ledger().prices.current())
}
