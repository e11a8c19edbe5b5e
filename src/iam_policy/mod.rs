//! `keelson iam-policy`: the least IAM policy for the chosen kinds. It calls nothing.

mod autoscaler;
mod document;
mod needs;
mod place;
mod sample;
mod template;

use std::io::{ErrorKind, Write};
use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail, ensure};
use keelson_runtime::accounts::is_region;
use keelson_runtime::aws::arn::is_account_id;

use self::document::{Document, Grant, INLINE_LIMIT, IS_ABSENT, MANAGED_LIMIT, NONE_LIKE, split, statements};
use self::needs::Needs;
use self::place::{Arn, Partition, Place};
pub use self::sample::{Installed, Sample, samples};
use crate::selection::{Chosen, Selection};
use crate::terminal::say_aside;

/// The template's node role has a name that starts thus.
const DEFAULT_NODE_ROLES: &str = "KeelsonNodeRole*";
const ROLE: &str = "iam:role/";

#[derive(clap::Args)]
#[group(id = "iam-policy")]
pub struct Options {
    #[command(flatten)]
    selection: Selection,

    /// Hold the autoscaler to this cluster's nodes [default: any autoscaler's]
    #[arg(long, value_name = "NAME", value_parser = crate::run::cluster_name)]
    cluster_name: Option<String>,

    /// Allow only these regions [default: all]
    #[arg(long, visible_alias = "aws-region", value_name = "REGIONS", value_delimiter = ',', value_parser = region)]
    region: Vec<String>,

    /// The partition [default: that of --region, or aws]
    #[arg(long, value_name = "NAME", value_parser = Partition::named)]
    partition: Option<&'static Partition>,

    /// The account in ARNs [default: any]
    #[arg(long, value_name = "ID", value_parser = account)]
    account: Option<String>,

    /// A role that the autoscaler may give to nodes: its name, with any path, or its ARN [default: KeelsonNodeRole*]
    #[arg(long, value_name = "ROLE", value_parser = node_role)]
    node_role: Vec<String>,

    /// The name of the autoscaler's interruption queue [default: none, or a template's own]
    #[arg(long, value_name = "NAME", value_parser = queue)]
    interruption_queue: Option<String>,

    /// Let the autoscaler read the cluster's zonal shifts
    #[arg(long)]
    enable_zonal_shift: bool,

    /// Let the autoscaler retag its running nodes, for classes with tagUpdatePolicy: InPlace
    #[arg(long)]
    tags_in_place: bool,

    /// A role, KMS key, SSM parameter, bucket or delivery stream that manifests may name
    #[arg(long, value_name = "ARN")]
    uses: Vec<Arn>,

    /// A role that the controller may assume, to reach another account
    #[arg(long, value_name = "ARN", value_parser = role)]
    assume_role: Vec<Arn>,

    /// Print only this part, of a policy that is too large for one managed policy
    #[arg(long, value_name = "N")]
    part: Option<NonZeroUsize>,

    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "json")]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    /// A policy document
    Json,
    /// A template for all that must exist in AWS, with this policy
    Cloudformation,
    /// What each action is for
    Reasons,
}

pub fn run(options: &Options) -> Result<()> {
    let mut notes = Vec::new();
    let text = options.render(&mut notes)?;
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            return Err(error).context("cannot print the policy");
        }
        _ => {}
    }
    notes.iter().for_each(|note| say_aside(&format!("note: {note}")));
    Ok(())
}

impl Options {
    fn render(&self, notes: &mut Vec<String>) -> Result<String> {
        ensure!(self.part.is_none() || self.output == Output::Json, "--part is only for --output json");
        let grants = self.grants(&self.selection.resolve()?, &self.place()?, notes)?;
        match self.output {
            Output::Json => self.json(&grants, notes),
            Output::Cloudformation => template::with(&statements(&grants)),
            Output::Reasons => Ok(grants.iter().map(reason).collect()),
        }
    }

    fn place(&self) -> Result<Place> {
        let place = Place::new(self.partition, &self.region)?;
        if self.output == Output::Cloudformation {
            ensure!(
                self.cluster_name.is_none() && self.partition.is_none() && self.account.is_none(),
                "a template takes the cluster, partition and account from its stack: leave those flags out"
            );
            return Ok(template::place(&self.region));
        }
        let roles: Vec<Arn> = self.node_role.iter().filter_map(|role| role.parse().ok()).collect();
        for Arn { text, partition, .. } in self.uses.iter().chain(&self.assume_role).chain(&roles) {
            ensure!(
                *partition == place.partition,
                "{text} is not in the partition {}: see --partition",
                place.partition
            );
        }
        let account = self.account.clone().unwrap_or(place.account);
        Ok(Place { account, cluster: self.cluster_name.clone(), ..place })
    }

    fn grants(&self, chosen: &Chosen, place: &Place, notes: &mut Vec<String>) -> Result<Vec<Grant>> {
        let mut needs = needs_of_kinds(chosen, place, &self.uses)?;
        if chosen.has_autoscaler() {
            autoscaler::add(&mut needs, &self.node_roles(notes));
            let named = self.interruption_queue.as_deref().map(queue_arn);
            let of_template = (self.output == Output::Cloudformation).then(|| template::QUEUE.to_owned());
            named.or(of_template).iter().for_each(|queue| autoscaler::add_queue(&mut needs, queue));
            if self.enable_zonal_shift {
                autoscaler::add_zonal_shift(&mut needs);
            }
            if self.tags_in_place {
                autoscaler::add_retagging(&mut needs);
            }
            if place.cluster.is_none() {
                notes.push(
                    "without --cluster-name, the autoscaler may end the nodes of other clusters".into(),
                );
            }
        } else {
            for (flag, is_given) in [
                ("--node-role", !self.node_role.is_empty()),
                ("--interruption-queue", self.interruption_queue.is_some()),
                ("--enable-zonal-shift", self.enable_zonal_shift),
                ("--tags-in-place", self.tags_in_place),
            ] {
                ensure!(!is_given, "{flag} is for the autoscaler, which is not among --groups");
            }
        }
        // A Pod Identity's session has tags, which pass on to the next.
        let assume = Grant::new("other accounts", &["sts:AssumeRole", "sts:TagSession"]);
        needs.add(assume.on(self.assume_role.iter().map(|role| &role.text)));

        let starts = || needs.takes.keys().copied();
        if let Some(arn) = self.uses.iter().find(|arn| !starts().any(|start| arn.what.starts_with(start))) {
            let hint =
                if arn.what.starts_with(ROLE) { "; the autoscaler's roles go in --node-role" } else { "" };
            bail!("--uses names {}, which none of the chosen kinds can use{hint}", arn.text);
        }
        let is_unnamed = |start: &&str| !self.uses.iter().any(|arn| arn.what.starts_with(start));
        let explained = |start: &str| match self.output {
            Output::Reasons => {
                format!("\n  {start}* for {}", Vec::from_iter(needs.takes[start].clone()).join("; "))
            }
            _ => format!(" {start}*"),
        };
        let unnamed: String = starts().filter(is_unnamed).map(explained).collect();
        if !unnamed.is_empty() {
            notes.push(format!("manifests can name none of these until --uses does:{unnamed}"));
        }
        Ok(needs.grants)
    }

    fn node_roles(&self, notes: &mut Vec<String>) -> Vec<String> {
        let arn = |role: &str| match role.starts_with("arn:") {
            true => role.to_owned(),
            false => format!("arn:{{partition}}:iam::{{account}}:role/{}", role.trim_start_matches('/')),
        };
        let mut roles: Vec<_> = self.node_role.iter().map(|role| arn(role)).collect();
        if self.output == Output::Cloudformation {
            roles.push(template::NODE_ROLE.to_owned());
        } else if roles.is_empty() {
            notes.push(format!("without --node-role, nodes may have only roles named {DEFAULT_NODE_ROLES}"));
            roles.push(arn(DEFAULT_NODE_ROLES));
        }
        roles
    }

    fn json(&self, grants: &[Grant], notes: &mut Vec<String>) -> Result<String> {
        let statements = statements(grants);
        let (parts, whole) = (split(&statements, str::len)?, Document::new(statements));
        let (size, count) = (whole.compact().len(), parts.len());
        if let Some(number) = self.part {
            let part =
                parts.get(number.get() - 1).with_context(|| format!("the policy's last part is {count}"))?;
            return part.pretty();
        }
        if count > 1 {
            let inline = if size <= INLINE_LIMIT { "attach it as an inline policy, or " } else { "" };
            notes.push(format!(
                "the policy has {size} characters, and a managed policy holds {MANAGED_LIMIT}: \
                 {inline}make one of each --part from 1 to {count}"
            ));
        }
        whole.pretty()
    }
}

fn needs_of_kinds<'a>(chosen: &Chosen, place: &'a Place, uses: &'a [Arn]) -> Result<Needs<'a>> {
    let mut needs = Needs::new(place, uses);
    for entry in chosen.service_kinds() {
        let mut kinds = crate::services::kinds();
        let kind = kinds.find(|it| it.name.group == entry.api_group && it.name.kind == entry.kind);
        needs.add_kind(kind.with_context(|| format!("this build has no code for {}", entry.crd_name()))?);
    }
    Ok(needs)
}

fn queue_arn(name: &str) -> String {
    format!("arn:{{partition}}:sqs:*:{{account}}:{name}")
}

fn reason(grant: &Grant) -> String {
    let list = |items: &std::collections::BTreeSet<String>| Vec::from_iter(items.clone()).join(", ");
    let conditions = grant.conditions.iter().map(|((operator, key), values)| match *operator {
        NONE_LIKE => format!("  if {key} is not {}\n", list(values)),
        IS_ABSENT => format!("  if {key} is given\n"),
        _ => format!("  if {key} is {}\n", list(values)),
    });
    let conditions: String = conditions.collect();
    format!("{}\n  {}\n  on {}\n{conditions}", grant.why, list(&grant.actions), list(&grant.resources))
}

fn region(text: &str) -> Result<String, &'static str> {
    is_region(text).then(|| text.to_owned()).ok_or("it must be a name such as us-east-1")
}

fn account(text: &str) -> Result<String, &'static str> {
    let is_id = is_account_id(text);
    is_id.then(|| text.to_owned()).ok_or("it must be 12 digits")
}

fn queue(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
    (is_plain && (1..=80).contains(&text.len())).then(|| text.to_owned()).ok_or("it must be a queue's name")
}

fn role(text: &str) -> Result<Arn, &'static str> {
    Some(text.parse::<Arn>()?).filter(|arn| arn.what.starts_with(ROLE)).ok_or("it must be the ARN of a role")
}

fn node_role(text: &str) -> Result<String, &'static str> {
    if text.starts_with("arn:") {
        return role(text).map(|arn| arn.text);
    }
    let is_name = !text.trim_matches('/').is_empty() && role(&format!("arn:aws:iam::*:role/{text}")).is_ok();
    (is_name && !text.contains(':')).then(|| text.to_owned()).ok_or("it must be a role's name or ARN")
}
