//! An administrator's reads and writes, which outlast a restart of the API server.

use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::{Method, Request, header};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use crate::arena::Arena;

pub const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
pub const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
pub const CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const NODES: &str = "/api/v1/nodes";
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

const PATIENCE: Duration = Duration::from_secs(120);
const ATTEMPT: Duration = Duration::from_secs(20);

impl Arena {
    /// Null if it does not exist.
    pub async fn get(&self, path: &str) -> Result<Value> {
        self.request(Method::GET, path, &Value::Null).await
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(items(&self.get(path).await?["items"]).to_vec())
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<()> {
        self.request(Method::POST, path, object).await.map(drop)
    }

    pub async fn patch(&self, path: &str, patch: &Value) -> Result<()> {
        self.request(Method::PATCH, path, patch).await.map(drop)
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.request(Method::DELETE, path, &Value::Null).await.map(drop)
    }

    async fn request(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let sort = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let (client, deadline) = (self.sandbox.client(), Instant::now() + PATIENCE);
        loop {
            let request = Request::builder().method(&method).uri(path).header(header::CONTENT_TYPE, sort);
            let error = match timeout(ATTEMPT, client.request(request.body(body.clone())?)).await {
                Ok(Ok(reply)) => return Ok(reply),
                // An earlier attempt may have had its effect.
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => return Ok(Value::Null),
                Ok(Err(kube::Error::Api(status))) if status.code == 404 && method != Method::POST => {
                    return Ok(Value::Null);
                }
                Ok(Err(error)) => anyhow::Error::from(error),
                Err(error) => error.into(),
            };
            let is_refused =
                matches!(error.downcast_ref(), Some(kube::Error::Api(it)) if [400, 422].contains(&it.code));
            if is_refused || Instant::now() > deadline {
                return Err(error).with_context(|| format!("{method} {path}"));
            }
            sleep(Duration::from_millis(500)).await;
        }
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|it| it["type"] == name).unwrap_or(&Value::Null)
}

pub fn is_ready(object: &Value) -> bool {
    let ready = condition(object, "Ready");
    ready["status"] == "True"
        && ready["observedGeneration"] == object["metadata"]["generation"]
        && !is_deleting(object)
}
