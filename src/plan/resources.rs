//! Has the reconciler rehearse the proposed objects.

use anyhow::{Result, bail};
use keelson_runtime::accounts::Surroundings;
use keelson_runtime::directory::ObjectKey;
use keelson_runtime::reconcile::{Foreseen, Preview};
use keelson_runtime::util::name_some;

use super::manifests::Sort;
use super::proposal::{Proposal, Survey};
use crate::installation::Installation;
use crate::services;
use crate::terminal::{note, show_progress};

/// Of the proposals, and of the stored objects that `keys` name.
pub async fn foresee(
    installation: &Installation,
    survey: Survey,
    proposals: &[Proposal],
    mut keys: Vec<ObjectKey>,
) -> Result<Vec<Foreseen>> {
    let Installation { context, options, .. } = installation;
    let surroundings = Surroundings::new(context.clone(), options.kinds.policy()?);
    let mut preview = Preview::new(context.clone(), surroundings.clone());
    for (kind, settings, accounts) in services::with_accounts(&context.aws, options.chosen_kinds()?) {
        let outline = survey.schemas.get(&kind.name).map(|schema| schema.outline.clone());
        preview.add_kind(kind, settings, accounts, outline);
    }
    for (key, object) in survey.objects {
        services::kinds()
            .filter(|kind| kind.name == key.kind)
            .for_each(|kind| preview.add_object(kind, object.clone()));
    }
    for Proposal { manifest, after, .. } in proposals {
        if let (Sort::Resource(kind), Some(after)) = (manifest.sort, after) {
            preview.add_object(kind, after.clone());
            keys.push(manifest.key.clone());
        }
    }
    let total = keys.len();
    let ignored: Vec<_> = keys.into_iter().filter(|key| !preview.ask_about(key)).collect();
    if !ignored.is_empty() {
        note(&format!("the controller's flags leave out {}", name_some(&ignored, 5)));
    }
    if ignored.len() == total {
        return Ok(Vec::new());
    }
    // Or every object would fail with the same words.
    show_progress("reaching AWS");
    let account = &context.aws.account().await?.id;
    let (region, cluster, namespace) = (context.aws.region(), &context.cluster_name, &context.namespace);
    note(&format!(
        "as the controller of {cluster} in the namespace {namespace}, in the account {account} and {region}"
    ));
    tokio::select! {
        foreseen = preview.run(|done| show_progress(&format!("comparing with AWS: {done} of {total}"))) => Ok(foreseen),
        () = surroundings.follow() => bail!("the watch of namespaces has ended"),
    }
}
