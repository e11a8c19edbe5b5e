//! `keelson explain`: why something is pending, still there, not ready or not gone.

mod answer;
mod nodes;
mod objects;
mod subject;

use std::process::ExitCode;

use anyhow::Result;

use self::subject::Sort;
use crate::installation;
use crate::terminal::{Output, Page, say, say_json};

const EXAMPLES: &str = "\
Examples:
  keelson explain pod web-5d8f-x2k -n shop     Why it is pending, pool by pool
  keelson explain node ip-10-0-3-7             Why it is still there
  keelson explain nodepool/general             Why it is not ready, or launches nothing
  keelson explain natgateway out -o json       Why it is not ready or not gone
  keelson explain vpc main                     What is in it, with health";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Pod, Node, NodeClaim, NodePool, EC2NodeClass or an AWS kind, spelt as for kubectl; or KIND/NAME
    kind: String,

    /// The object's name
    name: Option<String>,

    /// The object's namespace [default: the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// How to print the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,

    #[command(flatten)]
    installation: installation::Flags,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let (sort, name) = subject::parse(&options.kind, options.name.as_deref())?;
    let installation = options.installation.find().await?;
    let namespace = installation.namespace(options.namespace.as_deref());
    let answer = match sort {
        Sort::Nodes(sort) => nodes::explain(&installation, sort, namespace, name).await?,
        Sort::Generated(kind) => objects::explain(&installation, kind, namespace, name).await?,
    };
    match options.output {
        Output::Json => say_json(&answer)?,
        Output::Text => {
            let mut page = Page::for_stdout();
            answer.write(&mut page);
            say(page.text());
        }
    }
    Ok(ExitCode::SUCCESS)
}
