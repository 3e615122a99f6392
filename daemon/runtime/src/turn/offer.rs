//! The tools that a model is offered in one turn: the directory's own, and those of the integrations that its agent
//! names.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use roost_gateway::{Target, integrations::ToolDef, offered_name, policy::Mode};
use roost_model::ToolSpec;
use serde_json::Value;

use super::Turn;
use crate::Level;

pub(super) struct Offer<'a> {
    turn: &'a Turn,
    pub specs: Cow<'a, [ToolSpec]>,
    /// With their integration's id, by the name that the model knows.
    installed: HashMap<String, (&'a str, Arc<ToolDef>)>,
}

impl Turn {
    /// Made from the tools as they were last seen, so no server is waited for.
    pub(super) async fn offer(&self) -> Offer<'_> {
        let mut offer = Offer { turn: self, specs: Cow::from(&self.profile.tools), installed: HashMap::new() };
        for id in &self.profile.integrations {
            let known = async {
                let installation = self.mount.services.gateway.integrations.get(id).map_err(|why| why.to_string())?;
                let tools = installation.known_tools().await.map_err(|why| why.to_string())?;
                Ok::<_, String>((
                    installation.policy(),
                    tools.ok_or_else(|| installation.problem().unwrap_or_default())?,
                ))
            };
            let (policy, list) = match known.await {
                Ok(known) => known,
                Err(why) => {
                    self.log(Level::Warn, format_args!("going on without the tools of {id}: {why}"));
                    continue;
                }
            };
            for tool in &list.tools {
                let name = offered_name(id, tool.name());
                let is_blocked = policy.mode(tool) == Mode::Deny && policy.0.iter().all(|rule| rule.when.is_empty());
                if offer.installed.insert(name.clone(), (id, tool.clone())).is_none() && !is_blocked {
                    let mut parameters = (*tool.spec.input_schema).clone();
                    parameters.insert("type".into(), "object".into());
                    parameters.entry("properties").or_insert_with(|| Value::Object(Default::default()));
                    offer.specs.to_mut().push(ToolSpec {
                        name,
                        description: tool.description().into(),
                        parameters: parameters.into(),
                    });
                }
            }
        }
        offer
    }
}

impl Offer<'_> {
    /// Where a call goes, and the tool's name there.
    pub fn locate<'a>(&'a self, name: &'a str) -> (Target<'a>, &'a str) {
        match self.installed.get(name) {
            Some((integration, tool)) => (Target::Installed(integration), tool.name()),
            None => (Target::Own(&self.turn.permit.version.toolbox, &self.turn.profile.grants), name),
        }
    }

    pub fn only_reads(&self, name: &str) -> bool {
        match self.installed.get(name) {
            Some((_, tool)) => tool.is_read_only(),
            None => self.turn.permit.version.toolbox.get(name).is_none_or(|tool| tool.read_only),
        }
    }
}
