//! `keelson import`: manifests that adopt a VPC and what is in it.
//!
//! `survey` reads the network, `choice` says what is left out, `spec` describes each resource, `names`
//! names it, and `manifests` joins and orders them. Only `survey` calls anything.

mod choice;
mod manifests;
mod names;
mod spec;
mod survey;
mod yaml;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use keelson_runtime::aws::Aws;
use keelson_runtime::reconcile::ownership::{CLUSTER, OBJECT};
use serde_json::json;

use self::choice::Destination;
use crate::terminal::{note, say, say_json};
use crate::{installation, run};

const EXAMPLES: &str = "\
Examples:
  keelson import --vpc-id vpc-0123456789abcdef0 -n network > network.yaml
  keelson plan -f network.yaml
  kubectl apply -f network.yaml

It needs no cluster. With --context or --kubeconfig, it takes the region and default tags from the
controller there.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The VPC
    #[arg(long, value_name = "ID", value_parser = vpc_id)]
    vpc_id: String,

    /// The objects' namespace [default: none, which leaves it to kubectl]
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,

    /// Also take resources that have ACK's tags. No ACK object may manage them any more
    #[arg(long)]
    include_ack: bool,

    /// YAML documents, or a List in JSON
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    installation: installation::Flags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let (aws, controller, cluster) = connect(&options.installation).await?;
    let network = survey::network(&aws, &options.vpc_id).await?;
    let vpc = &network.vpc().resource;
    let owners_namespace = vpc.tag(OBJECT).and_then(|object| Some(object.split_once('/')?.0));
    let settings = controller.kinds.settings()?;
    let default_tags = settings.iter().take(1).flat_map(|(_, settings)| &settings.default_tags);
    let destination = Destination {
        cluster: cluster.as_deref().or(vpc.tag(CLUSTER)),
        namespace: options.namespace.as_deref().or(owners_namespace),
        default_tags: default_tags.map(|tag| tag.key()).collect(),
        takes_from_ack: options.include_ack,
    };
    let (manifests, notes) = manifests::of(&network, &destination, options.namespace.as_deref());
    notes.iter().for_each(|text| note(text));
    ensure!(!manifests.is_empty(), "nothing of {} can be imported", options.vpc_id);
    match options.output {
        Format::Yaml => manifests.iter().for_each(|it| say(&format!("---\n{}", yaml::text(it).trim_end()))),
        Format::Json => say_json(&json!({"apiVersion": "v1", "kind": "List", "items": manifests}))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// With the cluster's name, if anything gives it.
async fn connect(flags: &installation::Flags) -> Result<(Aws, run::Options, Option<String>)> {
    let (aws, options) = if flags.target.is_given() {
        let found = flags.find().await?;
        (found.context.aws, found.options)
    } else {
        flags.aws_alone().await?
    };
    let cluster = Some(options.cluster_name.clone()).filter(|name| name != crate::installation::UNNAMED);
    Ok((aws, options, cluster))
}

/// It goes into filters, where `*` and `?` are wildcards.
fn vpc_id(text: &str) -> Result<String, &'static str> {
    let is_number = |it: &str| (8..=17).contains(&it.len()) && it.bytes().all(|it| it.is_ascii_hexdigit());
    let is_id = text.strip_prefix("vpc-").is_some_and(is_number);
    is_id.then(|| text.to_owned()).ok_or("it must be an ID such as vpc-0123456789abcdef0")
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let is_label = text.len() <= 63 && names::is_name(text) && !text.contains('.');
    is_label.then(|| text.to_owned()).ok_or("it must be up to 63 lower-case letters, digits and inner dashes")
}
