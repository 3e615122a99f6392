//! The console's list of traces, and one trace as a waterfall.

use axum::{
    extract::{Path, State},
    http::StatusCode,
    response::Html,
};
use maud::{Markup, html};
use roost_proto::{Spend, Trace, milliseconds};
use roost_runtime::Runtime;

use super::{
    Failure,
    console::{page, when},
};
use crate::{reports, wire::name_of};

pub(super) const LISTED: usize = 100;
/// So that the shortest span can still be seen, in percent.
const THINNEST: f64 = 0.4;

fn badge(trace: &Trace) -> Markup {
    let state = match trace.status.as_str() {
        "completed" => "ready",
        "running" | "failed" => &trace.status,
        _ => "interrupted",
    };
    html! { span.badge data-state=(state) { (trace.status.replace('_', " ")) } }
}

/// Two cells, which are empty where no model was called.
fn spent(spend: Option<Spend>) -> Markup {
    let spend = spend.filter(|spend| spend.calls > 0);
    html! {
        td.figure { (spend.map(|spend| spend.count_text(spend.tokens())).unwrap_or_default()) }
        td.figure { (spend.as_ref().map(Spend::cost_text).unwrap_or_default()) }
    }
}

/// `origin` is the heading over each trace's `mount`.
pub(super) fn table(traces: &[Trace], base: &str, origin: &str) -> Markup {
    html! {
        table.list.report.traces {
            thead { tr {
                th { "Message" } th { (origin) } th { "Status" } th { "Started" }
                th.figure { "Time" } th.figure { "Tokens" } th.figure { "Cost" }
            } }
            tbody { @for trace in traces { tr {
                td.words { a href={ (base) "/" (trace.id) } { (if trace.title.is_empty() { &trace.id } else { &trace.title }) } }
                td { (trace.mount) } td { (badge(trace)) } td { (when(trace.started_at)) }
                td.figure { (milliseconds(trace.duration_ms)) } (spent(trace.spend))
            } } }
        }
    }
}

pub(super) async fn list(State(runtime): State<Runtime>) -> Result<Html<String>, Failure> {
    let mounts: Vec<_> = runtime.mounts().all().iter().map(|mount| mount.id.clone()).collect();
    let traces = reports::outlines(&runtime, runtime.sessions().traces(&mounts, None, LISTED).await?);
    let content = html! {
        h1 { "Traces" }
        @if traces.is_empty() {
            p.empty { "Each turn of an agent leaves a trace. Start one with " code { "roost chat" } "." }
        } @else {
            (table(&traces, "/traces", "Mount"))
            @if traces.len() == LISTED { p.muted { "These are the latest " (LISTED) ". " code { "roost traces -n" } " lists more." } }
        }
    };
    Ok(page("Traces", content))
}

pub(super) async fn waterfall(State(runtime): State<Runtime>, Path(id): Path<String>) -> (StatusCode, Html<String>) {
    match runtime.sessions().trace(&id).await {
        Ok(trace) => (StatusCode::OK, page("Traces", drawn(&reports::trace(&runtime, trace)))),
        Err(error) => {
            let content = html! { h1 { "No such trace" } div.problem { (error.message) } };
            (Failure::from(error).status, page("Traces", content))
        }
    }
}

pub(super) fn drawn(trace: &Trace) -> Markup {
    let spend = trace.spend.unwrap_or_default();
    let percent = |ms: f64| ms / trace.duration_ms.max(0.001) * 100.0;
    html! {
        h1 { (if trace.title.is_empty() { &trace.id } else { &trace.title }) }
        p.muted { (badge(trace)) " " (trace.mount) " · " (trace.agent) " · " (when(trace.started_at)) " · " code { (trace.id) } }
        @if let Some(error) = &trace.error { div.problem { (error) } }
        (super::usage::figures(&[
            ("Time", milliseconds(trace.duration_ms)), ("Model calls", spend.calls.to_string()),
            ("Tokens", spend.count_text(spend.tokens())), ("Cost", spend.cost_text()),
        ]))
        @if trace.spans.is_empty() { p.empty { "No part of this turn has ended." } } @else {
            table.list.report.waterfall {
                thead { tr { th { "Span" } th.track { "Timeline" } th.figure { "Time" } th.figure { "Tokens" } th.figure { "Cost" } } }
                tbody { @for span in &trace.spans { tr data-kind=(name_of(span.kind())) data-failed[span.error.is_some()] {
                    td.words { div.nested {
                        @for _ in 1..span.depth { span.indent {} }
                        div {
                            span.kind { (name_of(span.kind())) } " " (span.name)
                            @if let Some(detail) = &span.detail { " " span.muted { (detail) } }
                            @if let Some(error) = &span.error { div.error { (error) } }
                        }
                    } }
                    td.track { svg role="img" aria-label={ "from " (milliseconds(span.start_ms)) } {
                        @let width = percent(span.duration_ms).clamp(THINNEST, 100.0);
                        rect x=(format!("{:.2}%", percent(span.start_ms).min(100.0 - width))) width=(format!("{width:.2}%")) height="100%" rx="2" {}
                    } }
                    td.figure { (milliseconds(span.duration_ms)) } (spent(span.spend))
                } } }
            }
        }
    }
}
