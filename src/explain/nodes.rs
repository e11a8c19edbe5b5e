//! Asks the autoscaler about a pod, a node, a pool or a class.

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use keelson_autoscaler::preview::{Explanation, State};

use super::answer::{Answer, Health};
use super::objects;
use super::subject::NodeSort;
use crate::installation::Installation;
use crate::services;
use crate::terminal::{note, show_progress};

pub async fn explain(
    installation: &Installation,
    sort: NodeSort,
    namespace: &str,
    name: &str,
) -> Result<Answer> {
    show_progress("listing the cluster, and looking up its EC2NodeClasses");
    let preview = installation.preview_of_nodes().await?.context(
        "keelson manages no nodes here: the CRDs of NodePool, NodeClaim and EC2NodeClass are not all installed",
    )?;
    show_progress("working out what keelson would do");
    let explanation = match sort {
        NodeSort::Pod => preview.explain_pod(namespace, name).boxed_local(),
        NodeSort::Node => preview.explain_node(name).boxed_local(),
        NodeSort::Claim => preview.explain_claim(name).boxed_local(),
        NodeSort::Pool => preview.explain_pool(name).boxed_local(),
        NodeSort::Class => preview.explain_class(name).boxed_local(),
    };
    let answer = follow(installation, explanation.await?).await;
    preview.notes().iter().for_each(|text| note(text));
    Ok(answer)
}

/// Goes on into the AWS objects that are among the causes.
fn follow(installation: &Installation, explanation: Explanation) -> LocalBoxFuture<'_, Answer> {
    let Explanation { state, subject, reason, message, causes, objects } = explanation;
    let health = match state {
        State::Good => Health::Good,
        State::Waiting => Health::Waiting,
        State::Bad => Health::Bad,
        State::Neutral => Health::Neutral,
    };
    let mut answer = Answer { subject, health, reason, message, causes: Vec::new() };
    async move {
        for cause in causes {
            answer.causes.push(follow(installation, cause).await);
        }
        for key in objects {
            let Some(kind) = services::kinds().find(|kind| kind.name == key.kind) else { continue };
            let explained = objects::explain(installation, kind, &key.namespace, &key.name).await;
            answer.causes.push(
                explained.unwrap_or_else(|error| Answer::neutral(key.to_string(), format!("{error:#}"))),
            );
        }
        answer
    }
    .boxed_local()
}
