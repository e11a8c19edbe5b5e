//! IAM: once a policy is in force, a call at the recorded endpoint needs its leave.

mod policy;
mod questions;
mod simulator;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use self::policy::{Access, Decision, Policy};
use self::questions::Questions;
use super::Gateway;
use super::account::Account;
use super::wire::{AwsError, Protocol, Reply, Request};
use super::xml::Element;
use crate::lock;

/// Further ones are not kept, so that a sandbox left up does not grow for ever.
const MAX_DENIALS: usize = 1000;

#[derive(Default)]
pub(super) struct Authorizer(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each must allow a call: the role's own, then its boundaries.
    policies: Vec<Arc<Policy>>,
    used: BTreeSet<String>,
    denials: BTreeSet<String>,
}

impl Gateway {
    /// Puts IAM policy documents in force for every caller, in place of any before. Without one, all is allowed.
    pub fn enforce(&self, documents: &str) -> Result<()> {
        let policy = Arc::new(Policy::parse(documents)?);
        let mut state = lock(&self.shared.authorizer.0);
        (state.policies, state.used) = (vec![policy], BTreeSet::new());
        Ok(())
    }

    /// From now on a call needs the leave of these documents too, as of a permissions boundary.
    pub fn enforce_also(&self, documents: &str) -> Result<()> {
        let policy = Arc::new(Policy::parse(documents)?);
        lock(&self.shared.authorizer.0).policies.push(policy);
        Ok(())
    }

    pub fn stop_enforcing(&self) {
        lock(&self.shared.authorizer.0).policies.clear();
    }

    /// What policies have refused, as `<action> on <ARN>`.
    pub fn denials(&self) -> Vec<String> {
        lock(&self.shared.authorizer.0).denials.iter().cloned().collect()
    }

    pub fn reset_denials(&self) {
        lock(&self.shared.authorizer.0).denials.clear();
    }

    /// The actions that the policy in force allows, and that no call has needed yet.
    pub fn unused_actions(&self) -> Vec<String> {
        let state = lock(&self.shared.authorizer.0);
        let allowed: BTreeSet<_> =
            state.policies.iter().take(1).flat_map(|it| it.allowed_actions()).collect();
        allowed.into_iter().filter(|action| !state.used.contains(*action)).map(str::to_owned).collect()
    }
}

impl Authorizer {
    /// The reply to a call that is not allowed.
    pub async fn refusal(&self, account: &Account, request: &Request) -> Option<Reply> {
        let policies = Some(lock(&self.0).policies.clone()).filter(|policies| !policies.is_empty())?;
        let questions = Questions { account, request, policies: &policies }.all().await;
        let mut state = lock(&self.0);
        for access in &questions {
            let action = &access.action;
            let why = match policies.iter().map(|it| it.decide(access)).max() {
                Some(Decision::NotAllowed) => {
                    format!("because no identity-based policy allows the {action} action")
                }
                Some(Decision::Denied) => "with an explicit deny in an identity-based policy".to_owned(),
                Some(Decision::Allowed) | None => {
                    state.used.insert(action.clone());
                    continue;
                }
            };
            let resource = access.resource.as_deref().unwrap_or("*");
            if state.denials.len() < MAX_DENIALS {
                state.denials.insert(format!("{action} on {resource}"));
            }
            let message =
                format!("The caller is not authorized to perform: {action} on resource: {resource} {why}");
            return Some(denial(request, access, message));
        }
        None
    }
}

fn denial(request: &Request, access: &Access, message: String) -> Reply {
    let error = match request.protocol {
        Protocol::Ec2 => {
            let encoded = uuid::Uuid::new_v4().simple();
            let message = format!(
                "You are not authorized to perform this operation. {message}. Encoded authorization failure message: {encoded}"
            );
            AwsError::new("UnauthorizedOperation", message).with_status(403)
        }
        Protocol::Query => AwsError::new("AccessDenied", message).with_status(403),
        Protocol::Json => AwsError::new("AccessDeniedException", message),
        Protocol::RestJson => AwsError::new("AccessDeniedException", message).with_status(403),
    };
    // A fleet is made even so, and lists the refusal of its launch among its errors.
    if request.action == "CreateFleet"
        && !matches!(access.action.as_str(), "ec2:CreateFleet" | "ec2:CreateTags")
    {
        let item = Element::record("item", &[("errorCode", &error.code), ("errorMessage", &error.message)]);
        let id = Element::leaf("fleetId", format!("fleet-{}", uuid::Uuid::new_v4()));
        return Reply::ok(
            Protocol::Ec2,
            Element::new("CreateFleetResponse", [id, Element::new("errorSet", [item])]),
        );
    }
    error.into_reply(request.protocol)
}
