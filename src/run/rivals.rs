//! The flags about ACK and Karpenter, and what this controller would have to share with them.

use std::collections::BTreeSet;

use anyhow::Result;
use keelson_runtime::Context;
use keelson_runtime::rivals::{Lookout, Rival, Share};

use super::kinds::namespaces;
use super::options::Switch;
use crate::services::SERVICES;

#[derive(clap::Args)]
#[group(id = "rivals")]
#[command(next_help_heading = "Beside ACK or Karpenter")]
pub struct Options {
    /// Leave a group alone while ACK or Karpenter runs for it
    #[arg(long, value_name = "BOOL", default_value = "true", num_args = 0..=1, default_missing_value = "true")]
    detect_rivals: Switch,

    /// Namespaces whose ACK or Karpenter acts on other objects than keelson, as a,b
    #[arg(long, value_name = "NAMES", value_parser = namespaces)]
    ignore_rivals_in: Vec<Vec<String>>,
}

impl super::Options {
    /// A shadow is there to run beside them.
    pub fn detects_rivals(&self) -> bool {
        self.rivals.detect_rivals && !self.shadow
    }

    pub fn namespaces_without_rivals(&self) -> BTreeSet<String> {
        self.rivals.ignore_rivals_in.concat().into_iter().collect()
    }

    /// One for each group that runs.
    pub fn shares(&self) -> Result<Vec<Share>> {
        let chosen: Vec<_> = self.chosen_kinds()?.into_iter().map(|(kind, _)| kind).collect();
        let of_services = SERVICES.iter().filter_map(|service| {
            let api_group = service.kinds.first()?.name.group;
            let own = chosen.iter().filter(|kind| kind.name.group == api_group);
            let kinds: Vec<_> = own.map(|kind| (kind.name.kind.to_owned(), kind.plural.to_owned())).collect();
            (!kinds.is_empty()).then(|| Share {
                rival: Rival::ack(api_group),
                kinds,
                scope: self.kinds.scope(),
            })
        });
        Ok(of_services.chain(self.groups.runs_autoscaler().then(Share::of_autoscaler)).collect())
    }

    pub(super) fn lookout(&self, context: &Context) -> Result<Option<Lookout>> {
        let shares = self.shares()?;
        let (ignored, tenancy) = (self.namespaces_without_rivals(), self.kinds.tenancy());
        Ok(self.detects_rivals().then(|| Lookout::new(context, shares, ignored).under(tenancy)))
    }
}
