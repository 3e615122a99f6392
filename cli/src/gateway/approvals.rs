//! `roost approvals`.

use std::time::Duration;

use roost_proto::{
    Approval, ApprovalRef, ApprovalState, ApproveRequest, ChangeSettingsRequest, DenyRequest, Empty,
    ListApprovalsRequest,
};

use super::{owner::Proof, request_id, seconds, watch};
use crate::{
    caller,
    daemon::Daemon,
    error::Result,
    output::{self, Output, Paint, Stream},
    settings::Settings,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the calls that wait for the owner
    List {
        /// Also those that are decided or expired
        #[arg(short, long)]
        all: bool,
    },
    /// Show one with its exact arguments
    Show { id: String },
    /// Show each as it comes; on a terminal, decide it with one key
    Watch,
    /// Let calls run once; needs the owner
    Approve {
        /// Ids, their first characters, or URLs
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// Also allow the tool from now on, with any arguments
        #[arg(long)]
        always: bool,
        /// For the durable tool that asked, or the answer to an OpenCode question
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
        #[command(flatten)]
        proof: Proof,
    },
    /// Refuse calls
    Deny {
        /// Ids, their first characters, or URLs
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// What the agent is told
        #[arg(long)]
        reason: Option<String>,
    },
    /// Show or change how long requests last and how you hear of them; a change needs the owner
    Settings {
        /// How long a request waits, and an approval stays usable
        #[arg(long, value_name = "DURATION", value_parser = seconds)]
        expiry: Option<Duration>,
        /// Whether to raise desktop notifications
        #[arg(long, value_name = "on|off", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
        desktop: Option<bool>,
        /// Where to post a notice of each request and each lost login; `off` for nowhere
        #[arg(long, value_name = "URL")]
        webhook: Option<String>,
        #[command(flatten)]
        proof: Proof,
    },
}

pub async fn run(out: Output, command: Command) -> Result {
    let daemon = Daemon::connect().await?;
    if let (Command::Watch | Command::List { .. }, Some(url)) = (&command, Settings::instance()?.url) {
        output::note(format_args!("These are this machine's requests. Calls to {url} are decided there."));
    }
    let decided = match command {
        Command::Watch => return watch::run(out, daemon).await,
        Command::List { all } => {
            let list = daemon.approvals().list(ListApprovalsRequest { all }).await?.into_inner().approvals;
            let row = |approval: &Approval| {
                let (tool, args) = (subject(approval), approval.args.as_ref().map_or("", |args| &args.text));
                [
                    format!("{:.8}", approval.id),
                    output::name_of(approval.state()),
                    output::ago(approval.requested_at),
                    tool,
                    output::clipped(&exact(args), 60),
                ]
            };
            return out.list(
                &list,
                ["ID", "STATE", "ASKED", "TOOL", "ARGUMENTS"],
                row,
                "Nothing is waiting for approval.",
            );
        }
        Command::Show { id } => {
            let approval = daemon.approvals().get(ApprovalRef { id: request_id(&id) }).await?.into_inner();
            return out.result(&approval, || card(&approval));
        }
        Command::Settings { expiry, desktop, webhook, proof } => {
            let webhook = webhook.map(|url| if url == "off" { String::new() } else { url });
            return settings(
                out,
                &daemon,
                &proof,
                ChangeSettingsRequest { expiry: expiry.map(Into::into), desktop, webhook, env: Default::default() },
            )
            .await;
        }
        Command::Approve { ids, always, note, proof } => {
            let (ids, mut needs_owner): (Vec<_>, _) = (ids.iter().map(|id| request_id(id)).collect(), always);
            for id in &ids {
                let approval = daemon.approvals().get(ApprovalRef { id: id.clone() }).await?.into_inner();
                needs_owner |= !approval.confirmation;
                if caller::is_attended() {
                    Stream::Err.write(&format!("{}\n\n", card(&approval)))?;
                }
            }
            match needs_owner {
                true if note.is_some() => {
                    return Err(crate::error::Error::new("--note goes with an agent's own questions"));
                }
                true => proof.given(&daemon).await?.approvals().approve(ApproveRequest { ids, always }).await?,
                false => daemon.approvals().confirm(roost_proto::ConfirmRequest { ids, note }).await?,
            }
        }
        Command::Deny { ids, reason } => {
            daemon.approvals().deny(DenyRequest { ids: ids.iter().map(|id| request_id(id)).collect(), reason }).await?
        }
    };
    let decided = decided.into_inner().approvals;
    out.result(&decided, || decided.iter().map(outcome).collect::<Vec<_>>().join("\n"))
}

async fn settings(out: Output, daemon: &Daemon, proof: &Proof, change: ChangeSettingsRequest) -> Result {
    let settings = match change == ChangeSettingsRequest::default() {
        true => daemon.owner().get_settings(Empty {}).await?,
        false => {
            proof
                .given(daemon)
                .await?
                .owner()
                .change_settings(ChangeSettingsRequest { env: caller::variables(), ..change })
                .await?
        }
    };
    let settings = settings.into_inner();
    out.result(&settings, || {
        output::fields([
            ("Expiry", Some(humantime::format_duration(Duration::from_secs(settings.expiry_seconds)).to_string())),
            ("Desktop", Some(if settings.desktop { "on" } else { "off" }.into())),
            ("Webhook", Some(settings.webhook.clone().unwrap_or("off".into()))),
            ("Also at", settings.public_url.clone()),
        ])
    })
}

pub(super) fn outcome(approval: &Approval) -> String {
    let verb = match approval.state() {
        ApprovalState::Denied => "Denied",
        _ if approval.always => "Allowed from now on:",
        _ => "Approved once:",
    };
    format!("{verb} {}", subject(approval))
}

pub fn subject(approval: &Approval) -> String {
    output::clipped(format!("{} {}", approval.integration, approval.tool).trim_start(), 300)
}

/// With the characters spelt out that would hide or reorder text on a screen.
fn exact(json: &str) -> String {
    let is_hidden = |c: char| {
        c != '\n'
            && (c.is_control()
                || unicode_width::UnicodeWidthChar::width(c) == Some(0)
                || matches!(c, '\u{2028}'..='\u{202e}'))
    };
    json.chars()
        .map(|c| {
            if is_hidden(c) {
                c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
            } else {
                c.to_string()
            }
        })
        .collect()
}

pub(super) fn card(approval: &Approval) -> String {
    let title = Stream::Out.paint(Paint::Strong, &subject(approval));
    let about = output::fields([
        ("From", Some(approval.caller.clone())),
        ("It says", approval.info.as_deref().map(exact)),
        (
            if approval.confirmation { "It asks" } else { "The tool" },
            Some(output::clipped(&approval.description, if approval.confirmation { 1000 } else { 200 }))
                .filter(|text| !text.is_empty()),
        ),
        ("State", Some(output::name_of(approval.state())).filter(|_| approval.state() != ApprovalState::Pending)),
        ("Reason", approval.reason.clone()),
        ("Expires", Some(output::local_time(approval.expires_at))),
        ("Link", Some(approval.url.clone())),
    ]);
    let arguments = exact(&serde_json::to_string_pretty(&approval.args).unwrap_or_default());
    format!("{title}\n{about}\n{arguments}").replace('\n', "\n  ")
}
