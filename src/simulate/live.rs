//! Lists a cluster's objects for a simulation. It makes no other call.

use anyhow::Result;
use keelson_runtime::kubernetes::KubernetesError;
use keelson_simulate::{Listing, Settings, Wanted};
use kube::Client;

use crate::cluster::{Objects, Target};
use crate::terminal::show_progress;

pub async fn list(target: &Target, settings: &Settings) -> Result<Listing> {
    let (always, mut listing) = (Wanted::always(settings)?, Listing::default());
    let client = target.connect().await?;
    for wanted in always {
        add(&client, &wanted, &mut listing).await?;
    }
    for wanted in Wanted::for_buffers(&listing, settings) {
        add(&client, &wanted, &mut listing).await?;
    }
    Ok(listing)
}

async fn add(client: &Client, wanted: &Wanted, listing: &mut Listing) -> Result<()> {
    let mut count = 0;
    let take = |page: Vec<_>| {
        count += page.len();
        show_progress(&format!("listing {}: {count}", wanted.resource.plural));
        page.into_iter().try_for_each(|object| listing.add(wanted, object))
    };
    let objects = Objects::new(client, wanted.resource.clone());
    let Err(error) = objects.pages(wanted.namespace.as_deref(), take).await else { return Ok(()) };
    match error.downcast_ref::<KubernetesError>().filter(|_| count == 0 && !wanted.is_essential) {
        // Its CRD is not installed.
        Some(refusal) if refusal.is_not_found() => {}
        Some(refusal) if refusal.is_forbidden() => listing.forbid(wanted),
        _ => return Err(error),
    }
    Ok(())
}
