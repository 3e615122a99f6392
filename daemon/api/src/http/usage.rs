//! The console's page of what models have cost.

use std::collections::BTreeMap;

use axum::{extract::State, response::Html};
use jiff::{ToSpan, civil::Date};
use maud::{Markup, html};
use roost_proto::{Cap, Grouping, Plan, Spend, UsageReport, UsageRequest, UsageRow, dollars, thousands};
use roost_runtime::{Runtime, spend::today};
use serde::Deserialize;

use super::{Failure, console, request::Params};
use crate::{reports, wire::name_of};

const SPANS: [u32; 3] = [7, 30, 90];
const MOST_DAYS: u32 = 366;
const SESSIONS: u32 = 20;

#[derive(Deserialize)]
pub(super) struct Span {
    days: Option<u32>,
}

pub(super) async fn page(State(runtime): State<Runtime>, Params(span): Params<Span>) -> Result<Html<String>, Failure> {
    let days = span.days.unwrap_or(30).clamp(1, MOST_DAYS);
    let request =
        |by: Grouping| UsageRequest { days: Some(days), by: vec![by.into()], limit: SESSIONS, ..Default::default() };
    let daily = reports::usage(&runtime, &request(Grouping::Day)).await?;
    let mut tables = Vec::new();
    for (by, heading, column) in [
        (Grouping::Agent, "By agent", "Agent"),
        (Grouping::Model, "By model", "Model"),
        (Grouping::Session, "Latest sessions", "Session"),
    ] {
        tables.push((heading, column, reports::usage(&runtime, &request(by)).await?.rows));
    }
    let (caps, total) = (reports::caps(&runtime).await?.caps, daily.spend.unwrap_or_default());
    let content = html! {
        div.titled {
            h1 { "Usage" }
            nav.choices aria-label="Period" { @for span in SPANS {
                a href={ "?days=" (span) } aria-current=[(span == days).then_some("true")] { (span) " days" }
            } }
        }
        @if let Some(problem) = &daily.prices_problem { div.problem { (problem) } }
        @if total.calls == 0 { p.empty { "No model was called in these " (days) " days." } } @else {
            (figures(&[("Cost", total.cost_text()), ("Tokens", total.count_text(total.tokens())), ("Model calls", thousands(total.calls))]))
            @if !daily.unpriced_models.is_empty() && daily.prices_problem.is_none() {
                p.muted { "No price is known for " (daily.unpriced_models.join(", ")) ". Add it to " code { (daily.prices_file) } "." }
            }
            @if total.unreported_calls > 0 {
                p.muted { "A + marks a sum that lacks calls whose usage was never reported, as when they were cancelled." }
            }
            div.charts {
                @if total.known_cost_usd > 0.0 { (chart("Known cost by day", &daily, |spend| spend.known_cost_usd, dollars)) }
                (chart("Tokens by day", &daily, |spend| spend.tokens().unwrap_or(0) as f64, |count| thousands(count as u64)))
            }
        }
        @if !daily.plans.is_empty() { h2 { "Plans" } (plan_table(&daily.plans)) }
        @for (mount, resources) in BTreeMap::from_iter(&daily.resources) { h2 { "The machine of " (mount) } (figures(&resources.figures())) }
        @if !caps.is_empty() { h2 { "Caps" } (cap_table(&caps)) }
        @for (heading, column, rows) in tables.iter().filter(|(.., rows)| !rows.is_empty()) { h2 { (heading) } (table(column, rows)) }
    };
    Ok(console::page("Usage", content))
}

pub(super) fn figures(figures: &[(&str, String)]) -> Markup {
    html! { dl.figures { @for (label, value) in figures { div { dt { (label) } dd { (value) } } } } }
}

/// A bar for each day, also for those without calls.
fn chart(title: &str, daily: &UsageReport, measure: fn(&Spend) -> f64, show: fn(f64) -> String) -> Markup {
    let value = |day: Date| {
        let row = daily.rows.iter().find(|row| row.day() == day.to_string());
        (day, row.and_then(|row| row.spend.as_ref()).map_or(0.0, measure))
    };
    let first = daily.since.parse().unwrap_or(today());
    let bars: Vec<_> = first.series(1.day()).take_while(|day| *day <= today()).map(value).collect();
    let highest = bars.iter().map(|(_, value)| *value).fold(0.0, f64::max);
    html! { figure.chart {
        figcaption { (title) span.muted { "up to " (show(highest)) } }
        svg role="img" aria-label=(title) viewBox={ "0 0 " (bars.len()) " 100" } preserveAspectRatio="none" {
            @for (place, (day, value)) in bars.iter().enumerate().filter(|(_, (_, value))| *value > 0.0) {
                @let height = (value / highest * 100.0).max(1.0);
                rect x=(place as f64 + 0.125) y=(format!("{:.1}", 100.0 - height)) width="0.75" height=(format!("{height:.1}")) {
                    title { (day) ": " (show(*value)) }
                }
            }
        }
        div.axis.muted { span { (first.strftime("%b %-d")) } span { (today().strftime("%b %-d")) } }
    } }
}

fn table(column: &str, rows: &[UsageRow]) -> Markup {
    html! { table.list.report {
        thead { tr { th { (column) } @for name in ["Calls", "Input", "Cached", "Output", "Cost"] { th.figure { (name) } } } }
        tbody { @for row in rows { tr {
            td.words {
                @if let Some(session) = &row.session {
                    a href={ "/traces/" (session) } { (if row.title().is_empty() { session } else { row.title() }) }
                } @else if let Some(model) = &row.model { (model) } @else { (row.mount()) " · " (row.agent()) }
            }
            @for cell in row.spend.unwrap_or_default().cells() { td.figure { (cell) } }
        } } }
    } }
}

fn cap_table(caps: &[Cap]) -> Markup {
    html! { table.list.report.shares {
        thead { tr { th { "For" } th { "Per" } th.track { "Share" } th.figure { "Used" } th.figure { "Cap" } } }
        tbody { @for cap in caps { tr {
            @let (limit, used) = (cap.usd.or(cap.tokens.map(|count| count as f64)), cap.used_usd.or(cap.used_tokens.map(|count| count as f64)));
            td.words { (cap.whose()) } td { (name_of(cap.per())) }
            td.track { @if let Some((limit, used)) = limit.zip(used) { meter max=(limit) high=(limit * 0.8) optimum="0" value=(used) {} } }
            td.figure { @if used.is_some() && used >= limit { span.badge data-state="failed" { "reached" } " " } (cap.used_text()) }
            td.figure { (cap.limit_text()) }
        } } }
    } }
}

pub(super) fn plan_table(plans: &[Plan]) -> Markup {
    html! { table.list.report.shares {
        thead { tr { th { "Plan" } th { "Window" } th.track { "Share" } th.figure { "Used" } th.figure { "Resets" } } }
        tbody { @for plan in plans { @for window in &plan.windows { tr {
            td.words { (plan.title()) " " span.muted { "as of " (console::when(plan.read_at)) } } td { (window.name) }
            td.track { meter max="100" high="80" optimum="0" value=(window.used_percent) {} }
            td.figure { (format!("{:.0}%", window.used_percent)) } td.figure { (console::when(window.resets_at)) }
        } } } }
    } }
}
