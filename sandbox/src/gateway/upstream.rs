//! Calls to moto, as it is.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use http::header;

use super::parameters::Parameters;
use super::wire::{AwsError, AwsResult, Reply, Request};
use super::xml::Element;
use crate::moto::exchange;
use crate::{REGION, lock};

const DEADLINE: Duration = Duration::from_secs(300);
const REMEMBERED_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Upstream {
    address: String,
    region: String,
    role_key: Option<String>,
    reads: Arc<Mutex<Reads>>,
}

/// EC2's replies since the last call that may have changed anything. The gateway filters lists itself, and moto
/// takes long over a whole one.
#[derive(Debug, Default)]
struct Reads {
    /// By the role's key, the region and the request.
    replies: HashMap<(Option<String>, String, Vec<u8>), Reply>,
    bytes: usize,
    other_calls: u64,
}

impl Upstream {
    pub fn new(address: String) -> Self {
        Self { address, region: REGION.to_owned(), role_key: None, reads: Arc::default() }
    }

    /// The same moto, in the account and region that `request` was signed for.
    pub fn as_caller_of(&self, request: &Request) -> Self {
        Self { region: request.region.clone(), role_key: request.role_key.clone(), ..self.clone() }
    }

    /// An EC2 call.
    pub async fn call(&self, action: &str, parameters: impl Into<Parameters>) -> AwsResult<Element> {
        self.query("ec2", action, parameters).await
    }

    pub async fn query(
        &self,
        service: &str,
        action: &str,
        parameters: impl Into<Parameters>,
    ) -> AwsResult<Element> {
        self.forward(&Request::query(service, action, parameters.into())).await?.into_xml()
    }

    pub async fn forward(&self, request: &Request) -> AwsResult<Reply> {
        if request.service != "ec2" || !request.action.starts_with("Describe") {
            let reply = self.send(request).await;
            let mut reads = lock(&self.reads);
            *reads = Reads { other_calls: reads.other_calls + 1, ..Reads::default() };
            return reply;
        }
        let key = (self.role_key.clone(), self.region.clone(), request.body.to_vec());
        let calls_before = match &*lock(&self.reads) {
            reads if reads.replies.contains_key(&key) => return Ok(reads.replies[&key].clone()),
            reads => reads.other_calls,
        };
        let reply = self.send(request).await?;
        let mut reads = lock(&self.reads);
        if reply.status.is_success() && reads.other_calls == calls_before && reads.bytes < REMEMBERED_BYTES {
            reads.bytes += reply.body.len();
            reads.replies.insert(key, reply.clone());
        }
        Ok(reply)
    }

    async fn send(&self, request: &Request) -> AwsResult<Reply> {
        // moto picks the account, region and service from the scope. Only keys that it issued reach it.
        let key = self.role_key.as_deref().unwrap_or("sandbox");
        let scope = format!("{key}/20260101/{}/{}/aws4_request", self.region, request.service);
        let mut builder = http::Request::builder()
            .method(&request.method)
            .uri(format!("http://{}{}", self.address, request.path))
            .header(header::AUTHORIZATION, format!("AWS4-HMAC-SHA256 Credential={scope}, Signature=0"));
        for name in ["content-type", "x-amz-target"] {
            if let Some(value) = request.headers.get(name) {
                builder = builder.header(name, value);
            }
        }
        let outgoing = builder.body(Body::from(request.body.clone())).map_err(AwsError::internal)?;
        let (mut parts, body) = exchange(outgoing, DEADLINE).await.map_err(AwsError::internal)?.into_parts();
        for name in [header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION] {
            parts.headers.remove(name);
        }
        Ok(Reply {
            status: parts.status,
            headers: parts.headers,
            body: String::from_utf8_lossy(&body).into_owned(),
        })
    }
}
