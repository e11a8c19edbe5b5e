//! A token bucket per action, sized as EC2 documents its own, so that bursts wait here instead of
//! being throttled there.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::Semaphore;

use super::{Effect, Operation};
use crate::util::lock;

/// How many settled resources are compared with their specs at once, which bounds the memory of a resync.
const ROUTINE_AT_ONCE: usize = 250;

pub struct Limits {
    buckets: Mutex<HashMap<(&'static str, &'static str), Arc<DefaultDirectRateLimiter>>>,
    pub routine: Semaphore,
}

impl Default for Limits {
    fn default() -> Self {
        Self { buckets: Mutex::default(), routine: Semaphore::new(ROUTINE_AT_ONCE) }
    }
}

impl Limits {
    pub async fn admit(&self, operation: Operation) {
        let bucket = lock(&self.buckets)
            .entry((operation.service, operation.name))
            .or_insert_with(|| Arc::new(RateLimiter::direct(quota(operation))))
            .clone();
        bucket.until_ready().await;
    }
}

fn quota(operation: Operation) -> Quota {
    let (burst, per_minute) = match (operation.name, operation.effect) {
        (_, Effect::Read) => (100, 1200),
        ("RunInstances", _) => (5, 120),
        ("CreateTags" | "DeleteTags", _) => (100, 600),
        ("TerminateInstances", _) => (100, 300),
        ("CreateVpcEndpoint" | "ModifyVpcEndpoint" | "DeleteVpcEndpoints", _) => (4, 18),
        (name, _) if name.ends_with("NatGateway") || name.contains("VpcEndpointServiceConfiguration") => {
            (10, 60)
        }
        _ => (50, 300),
    };
    let positive = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
    Quota::per_minute(positive(per_minute)).allow_burst(positive(burst))
}
