//! Keeps what nodes have taught in a ConfigMap, so that it outlasts them and this process.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use keelson_api::karpenter::names::LEARNED_CAPACITY;
use keelson_runtime::kubernetes::{self, KubernetesError};
use kube::Api;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use serde_json::json;
use tokio::time::sleep;

use crate::shared::Shared;

/// Each plan learns too, so this only bounds how long a figure goes unstored.
const INTERVAL: Duration = Duration::from_secs(10);

pub async fn learn_capacity(shared: &Shared) {
    shared.catalogue.wanted.cancelled().await;
    let (mut is_loaded, mut last) = (false, Ok(()));
    loop {
        // A write before the first read could replace a lower figure.
        let outcome = match is_loaded {
            false => load(shared).await,
            true if shared.is_preview() => Ok(()),
            true => save(shared).await,
        };
        is_loaded |= outcome.is_ok();
        shared.catalogue.learned_tried.cancel();
        if let Err(error) = &outcome
            && outcome != last
        {
            tracing::warn!("what nodes report will be forgotten at a restart: {error}");
        }
        last = outcome;
        sleep(INTERVAL).await;
        let cluster = shared.cluster();
        shared.catalogue.market().learn(&cluster, Timestamp::now());
    }
}

fn api(shared: &Shared) -> Api<ConfigMap> {
    Api::namespaced(shared.context.kube.clone(), &shared.context.namespace)
}

pub async fn load(shared: &Shared) -> Result<(), KubernetesError> {
    let doing = format!("read the ConfigMap {LEARNED_CAPACITY}");
    let stored = kubernetes::call(&doing, api(shared).get_opt(LEARNED_CAPACITY)).await?;
    shared.catalogue.market().load_learned(&stored.and_then(|map| map.data).unwrap_or_default());
    Ok(())
}

async fn save(shared: &Shared) -> Result<(), KubernetesError> {
    let changes = shared.catalogue.market().learned.changes();
    if changes.is_empty() {
        return Ok(());
    }
    let api = api(shared);
    let (doing, patch) =
        (format!("write the ConfigMap {LEARNED_CAPACITY}"), Patch::Merge(json!({"data": changes})));
    match kubernetes::call(&doing, api.patch(LEARNED_CAPACITY, &PatchParams::default(), &patch)).await {
        Err(error) if error.is_not_found() => {
            let metadata = ObjectMeta { name: Some(LEARNED_CAPACITY.to_owned()), ..ObjectMeta::default() };
            let data = Some(shared.catalogue.market().learned.to_stored());
            let map = ConfigMap { metadata, data, ..ConfigMap::default() };
            kubernetes::call(&doing, api.create(&PostParams::default(), &map)).await?
        }
        outcome => outcome?,
    };
    shared.catalogue.market().learned.note_saved(&changes);
    Ok(())
}
