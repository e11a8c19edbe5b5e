//! Leaves pools, classes, claims, nodes and pods as Karpenter expects them.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use keelson_api::karpenter::names::{annotation, condition as types, finalizer, label, taint};
use keelson_api::karpenter::{EC2NodeClass, NodeClaim, NodePool};
use keelson_runtime::Context;
use keelson_runtime::aws::Service;
use keelson_runtime::kubernetes::KubernetesError;
use keelson_runtime::reconcile::Note;
use keelson_runtime::supervisor::UnitError;
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

use crate::cluster::{self, ClaimExt, Editable, NodeExt, Pod};
use crate::fault::Fault;
use crate::metrics::Metrics;
use crate::options::Options;
use crate::shared::Shared;
use crate::{collect, disruption, node_class, steer};

const AT_ONCE: usize = 16;

/// With a read-only context it only says what it would change. No autoscaler may run meanwhile.
pub async fn hand_back(
    context: Context,
    ec2: Arc<dyn Service>,
    options: Options,
) -> Result<Vec<Note>, Fault> {
    let Some(shared) = &listed(context, ec2, options).await? else { return Ok(Vec::new()) };
    let (pools, classes, claims, mut notes) = {
        let cluster = shared.cluster();
        let unreadable = [
            ("NodePool", Vec::from_iter(cluster.pools.unreadable())),
            ("EC2NodeClass", Vec::from_iter(cluster.classes.unreadable())),
            ("NodeClaim", Vec::from_iter(cluster.claims.unreadable())),
        ];
        let notes = unreadable.iter().flat_map(|(kind, all)| {
            all.iter()
                .map(move |(name, why)| Note::Unfinished(format!("{kind} {name}: it cannot be read: {why}")))
        });
        (
            Vec::from_iter(cluster.own_pools().cloned()),
            Vec::from_iter(cluster.classes.iter().cloned()),
            Vec::from_iter(cluster.own_claims().cloned()),
            Vec::from_iter(notes),
        )
    };
    notes.extend(each(classes, |class| of_class(shared, class)).await);
    notes.extend(each(pools, |pool| of_pool(shared, pool)).await);
    notes.extend(each(claims, |claim| of_claim(shared, claim)).await);
    notes.extend(lift_marks(shared).await);
    Ok(notes)
}

/// For a Karpenter that is there unasked. It would leave keelson's marks on for ever, and nothing would keep the
/// mirrors from ACK.
pub async fn make_way(context: Context, ec2: Arc<dyn Service>, options: Options) -> Result<(), UnitError> {
    let Some(shared) = &listed(context, ec2, options).await? else { return Ok(()) };
    let directory = &shared.context.directory;
    directory.retain(node_class::KIND, |_| false);
    let notes = lift_marks(shared).await;
    // Mirrors are touched only if their kinds run.
    while directory.is_starting() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    collect::withdraw_mirrors(shared).await?;
    match notes.into_iter().find(|note| matches!(note, Note::Unfinished(_))) {
        Some(Note::Unfinished(why)) => Err(why.into()),
        _ => Ok(()),
    }
}

/// `None` without the autoscaler's CRDs.
async fn listed(context: Context, ec2: Arc<dyn Service>, options: Options) -> Result<Option<Shared>, Fault> {
    let metrics = Metrics::register(&Default::default());
    let shared = Shared::new(context, ec2, options, metrics, CancellationToken::new());
    let (shared, _) = shared.map_err(|error| KubernetesError::new("make a client", &error))?;
    let is_installed = cluster::list_once(&shared).await?.is_some();
    Ok(is_installed.then_some(shared))
}

/// Undoes the steering and the moves in hand. Drains go on, and Karpenter lifts the taint that both use by itself.
async fn lift_marks(shared: &Shared) -> Vec<Note> {
    let (nodes, pods) = {
        let cluster = shared.cluster();
        let own = cluster.nodes.iter().filter(|node| node.labels().contains_key(label::NODE_CLASS));
        let marked = cluster.pods.iter().filter(|pod| is_steered(pod) || pod.is_surged());
        (Vec::from_iter(own.cloned()), Vec::from_iter(marked.cloned()))
    };
    let of_node = |node: Arc<Node>| async move {
        let lift = |node: &mut Node| {
            steer::release(node);
            node.remove_taint(taint::LEAVING);
        };
        Vec::from_iter(change(shared, &node, "keelson's cordon and taint removed", lift).await)
    };
    let mut notes = each(pods, |pod| of_pod(shared, pod)).await;
    notes.extend(each(nodes, of_node).await);
    notes
}

async fn of_class(shared: &Shared, class: Arc<EC2NodeClass>) -> Vec<Note> {
    let selectors = match node_class::selectors_for_references(shared, &class).await {
        Ok(selectors) => selectors,
        Err(fault) => return vec![Note::Unfinished(about(&*class, &fault.message))],
    };
    let what = match selectors.is_empty() {
        true => "keelson's hash removed".to_owned(),
        false => format!("references replaced by {selectors}. Put the same into its manifest"),
    };
    let edit = |class: &mut EC2NodeClass| {
        selectors.replace_references(&mut class.spec);
        forget_hash(class, [annotation::CLASS_HASH, annotation::CLASS_HASH_VERSION]);
    };
    Vec::from_iter(change(shared, &class, &what, edit).await)
}

async fn of_pool(shared: &Shared, pool: Arc<NodePool>) -> Vec<Note> {
    if pool.metadata.deletion_timestamp.is_some() && cluster::has_finalizer(&*pool, finalizer::NODE_POOL) {
        return vec![Note::Unfinished(about(&*pool, "it is being deleted"))];
    }
    let edit = |pool: &mut NodePool| {
        pool.finalizers_mut().retain(|name| name != finalizer::NODE_POOL);
        forget_hash(pool, [annotation::POOL_HASH, annotation::POOL_HASH_VERSION]);
        pool.status
            .iter_mut()
            .for_each(|status| status.conditions.retain(|it| it.type_ != types::FULLY_SUPPORTED));
    };
    let paused = pool.annotations().contains_key(annotation::PAUSE_DISRUPTION).then(|| {
        let why =
            format!("Karpenter ignores {}. A budget of 0 nodes does the same", annotation::PAUSE_DISRUPTION);
        Note::CannotGoBack(about(&*pool, &why))
    });
    change(shared, &pool, "keelson's finalizer and hash removed", edit)
        .await
        .into_iter()
        .chain(paused)
        .collect()
}

async fn of_claim(shared: &Shared, claim: Arc<NodeClaim>) -> Vec<Note> {
    let has_record =
        [annotation::LAUNCH_ID, annotation::INSTANCE_ID].iter().any(|it| claim.annotation(it).is_some());
    if has_record && !claim.is(types::LAUNCHED) {
        return vec![Note::Unfinished(about(
            &*claim,
            "its launch is under way, so Karpenter would launch a second instance",
        ))];
    }
    let edit = |claim: &mut NodeClaim| {
        claim.annotations_mut().retain(|key, _| key != annotation::REPLACES && key != annotation::OFFERINGS);
        [types::STAYING, types::TAGS_UPDATED].into_iter().for_each(|it| claim.remove_condition(it));
    };
    let excused = claim.annotation(annotation::DRIFT_EXCUSED).map(|excuses| {
        Note::CannotGoBack(about(
            &*claim,
            &format!("Karpenter may replace it for drift that keelson excused: {excuses}"),
        ))
    });
    change(shared, &claim, "keelson's conditions removed", edit).await.into_iter().chain(excused).collect()
}

async fn of_pod(shared: &Shared, pod: Arc<Pod>) -> Vec<Note> {
    let outcome = match pod.is_surged() {
        _ if shared.is_preview() => Ok(()),
        true => disruption::undo_surge(shared, &pod).await,
        false => shared.nominate(&pod, None).await,
    };
    let what = if pod.is_surged() { "given back to its ReplicaSet" } else { "keelson's nomination removed" };
    vec![match outcome {
        Ok(()) => Note::Changed(format!("Pod {}: {what}", pod.key())),
        Err(error) => Note::Unfinished(format!("Pod {}: {error}", pod.key())),
    }]
}

fn is_steered(pod: &Pod) -> bool {
    pod.steered_to.is_some() && pod.node.is_none()
}

/// Karpenter then gives the object and its claims hashes of its own, and compares none of keelson's meanwhile.
fn forget_hash(object: &mut impl ResourceExt, [hash, version]: [&str; 2]) {
    if object.annotations().get(version).is_some_and(|it| it == crate::identity::HASH_VERSION) {
        object.annotations_mut().retain(|key, _| key != hash && key != version);
    }
}

/// Nothing if the object is as `edit` would leave it.
async fn change<K: Editable>(
    shared: &Shared,
    object: &Arc<K>,
    what: &str,
    edit: impl Fn(&mut K),
) -> Option<Note> {
    let [before, mut after] = [(); 2].map(|()| {
        // An empty list or map and a missing one are the same to the API server.
        let mut copy = K::clone(object);
        let metadata = copy.meta_mut();
        metadata.annotations.get_or_insert_default();
        metadata.labels.get_or_insert_default();
        metadata.finalizers.get_or_insert_default();
        copy
    });
    edit(&mut after);
    if before == after {
        return None;
    }
    Some(match shared.edit_latest(&object.name_any(), edit).await {
        Ok(()) => Note::Changed(about(&**object, what)),
        Err(error) => Note::Unfinished(about(&**object, &error.to_string())),
    })
}

fn about<K: Editable>(object: &K, what: &str) -> String {
    format!("{} {}: {what}", K::kind(&()), object.name_any())
}

async fn each<T, F: Future<Output = Vec<Note>>>(all: Vec<T>, work: impl FnMut(T) -> F) -> Vec<Note> {
    stream::iter(all).map(work).buffered(AT_ONCE).concat().await
}
