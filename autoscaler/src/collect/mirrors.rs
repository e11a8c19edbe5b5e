//! Shows the autoscaler's templates and instances as LaunchTemplate and Instance objects.
//!
//! A mirror is read-only, retained and has no finalizer. Nothing reads it back, so deleting it touches no
//! node. Mirrors are kept only while keelson itself runs their kind, since ACK would act on them.

use std::collections::BTreeMap;
use std::time::Duration;

use keelson_api::karpenter::names::label;
use keelson_runtime::kind::Kind;
use keelson_runtime::kubernetes;
use keelson_runtime::reconcile::annotation::{ADOPTION_FIELDS, DELETION_POLICY, READ_ONLY};
use kube::api::{DeleteParams, DynamicObject, ListParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::ClaimExt;
use crate::fault::Fault;
use crate::shared::Shared;

/// Its value is the ID of what the object shows.
pub const MIRROR_OF: &str = "keelson.dev/mirror-of";
const RESYNC: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(1);
const KINDS: [&Kind; 2] = [&keelson_ec2::instance::KIND, &keelson_ec2::launch_template::KIND];

struct Mirror {
    name: String,
    labels: BTreeMap<&'static str, String>,
    spec: Value,
}

/// By the ID of the resource.
type Wanted = BTreeMap<String, Mirror>;

pub async fn run(shared: &Shared) {
    let mut last = Ok(());
    let directory = &shared.context.directory;
    let states = || KINDS.map(|kind| (directory.is_running(kind.name), directory.is_yielding(kind.name)));
    loop {
        let seen = states();
        let mut outcome = sync(shared, &keelson_ec2::instance::KIND, instances(shared)).await;
        // Or each restart would delete these mirrors and make them again.
        if shared.templates.is_listed() || !super::is_in_use(shared) || directory.is_yielding(KINDS[1].name) {
            outcome = outcome.and(sync(shared, &keelson_ec2::launch_template::KIND, templates(shared)).await);
        }
        if let Err(fault) = &outcome
            && outcome != last
        {
            tracing::warn!("mirrors are out of date: {fault}");
        }
        last = outcome;
        sleep(POLL).await;
        let end = Instant::now() + RESYNC;
        while states() == seen
            && Instant::now() < end
            && timeout(POLL, shared.wake.mirrors.notified()).await.is_err()
        {}
    }
}

/// For when the autoscaler stops keeping them.
pub async fn withdraw(shared: &Shared) -> Result<(), Fault> {
    for kind in KINDS {
        sync(shared, kind, Wanted::new()).await?;
    }
    Ok(())
}

fn instances(shared: &Shared) -> Wanted {
    let cluster = shared.cluster();
    let mirrors = cluster.own_claims().filter_map(|claim| {
        let labels = [
            (label::NODE_POOL, claim.pool().to_owned()),
            (label::NODE_CLASS, claim.spec.node_class_ref.name.clone()),
        ];
        Some((
            claim.instance_id()?.to_owned(),
            Mirror { name: claim.name_any(), labels: labels.into(), spec: json!({}) },
        ))
    });
    mirrors.collect()
}

/// The content stays out of the spec, because user data may hold secrets.
fn templates(shared: &Shared) -> Wanted {
    let mirrors = shared.templates.all().into_iter().map(|template| {
        let (labels, spec) =
            ([(label::NODE_CLASS, template.class)].into(), json!({"name": template.name, "data": {}}));
        (template.id.clone(), Mirror { name: template.id, labels, spec })
    });
    mirrors.collect()
}

async fn sync(shared: &Shared, kind: &Kind, mut wanted: Wanted) -> Result<(), Fault> {
    if shared.context.directory.is_yielding(kind.name) {
        wanted.clear();
    } else if !shared.context.directory.is_running(kind.name) {
        return Ok(());
    }
    let (namespace, plural) = (&shared.context.namespace, kind.plural);
    let api =
        Api::<DynamicObject>::namespaced_with(shared.context.kube.clone(), namespace, &kind.api_resource());
    let mut params = ListParams::default().labels(MIRROR_OF).limit(500);
    let mut outcome = Ok(());
    loop {
        let page =
            kubernetes::call(&format!("list {plural} in {namespace}"), api.list_metadata(&params)).await?;
        for stale in page
            .iter()
            .filter(|mirror| mirror.labels().get(MIRROR_OF).and_then(|id| wanted.remove(id)).is_none())
        {
            let (name, params) = (stale.name_any(), DeleteParams::default());
            let deleted =
                kubernetes::call(&format!("delete {plural}/{name}"), api.delete(&name, &params)).await;
            outcome = outcome.and(
                deleted.map(drop).or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) }),
            );
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            break;
        }
    }
    for (id, mirror) in wanted {
        let doing = format!("create {plural}/{}", mirror.name);
        let created =
            kubernetes::call(&doing, api.create(&PostParams::default(), &object(kind, &id, mirror))).await;
        outcome = outcome.and(created.map(drop));
    }
    Ok(outcome?)
}

fn object(kind: &Kind, id: &str, mirror: Mirror) -> DynamicObject {
    let mut object =
        DynamicObject::new(&mirror.name, &kind.api_resource()).data(json!({"spec": mirror.spec}));
    let labels = mirror.labels.into_iter().chain([(MIRROR_OF, id.to_owned())]);
    object.metadata.labels = Some(labels.map(|(key, value)| (key.to_owned(), value)).collect());
    let annotations = [
        (READ_ONLY, "true".to_owned()),
        (DELETION_POLICY, "retain".to_owned()),
        (ADOPTION_FIELDS, json!({kind.id_field: id}).to_string()),
    ];
    object.metadata.annotations = Some(annotations.map(|(key, value)| (key.to_owned(), value)).into());
    object
}
