//! The AWS endpoint: moto, with its gaps closed, its calls recorded and faults on demand.
//!
//! A request is decoded (`wire`), recorded and perhaps faulted (`faults`), held to any IAM policy
//! (`authorization`), and answered by the `account`, which passes it through the `gaps` to moto (`upstream`).

mod account;
mod authorization;
mod catalogue;
mod control;
mod faults;
mod gaps;
mod kinds;
mod parameters;
mod upstream;
mod wire;
mod xml;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use tokio::net::TcpListener;
use tokio::sync::watch;

use self::account::Account;
pub(crate) use self::account::{Machine, Machines};
pub(crate) use self::catalogue::{Catalogue, InstanceType};
use self::faults::Faults;
pub use self::faults::{Call, Fault, Hold};
pub use self::gaps::capacity::Shortage;
pub(crate) use self::gaps::images::{self, Family};
pub use self::gaps::notices::InstanceTrouble;
pub(crate) use self::upstream::Upstream;
pub use self::wire::dropped_connection;
use self::wire::{AwsError, Reply, Request};
pub use self::xml::Element;
use crate::control_plane::Cluster;
use crate::lock;
use crate::tools::Tools;

/// A handle on the emulated account.
#[derive(Clone)]
pub struct Gateway {
    shared: Arc<Shared>,
}

struct Shared {
    account: Account,
    authorizer: authorization::Authorizer,
    faults: Mutex<Faults>,
    endpoint: String,
    direct_endpoint: String,
    at_start: BTreeSet<String>,
}

impl Gateway {
    pub(crate) async fn start(moto: Upstream, tools: &Tools, cluster: Cluster) -> Result<Self> {
        let account = Account::new(moto, Catalogue::load(&tools.catalogue())?, cluster);
        gaps::fixtures::create_node_role(&account).await.context("cannot create the node role")?;
        let (front, direct) =
            (TcpListener::bind("127.0.0.1:0").await?, TcpListener::bind("127.0.0.1:0").await?);
        let shared = Shared {
            at_start: account.inventory().await.context("cannot list the new account")?,
            account,
            authorizer: Default::default(),
            faults: Mutex::default(),
            endpoint: format!("http://{}", front.local_addr()?),
            direct_endpoint: format!("http://{}", direct.local_addr()?),
        };
        let gateway = Self { shared: Arc::new(shared) };
        let front_routes = Router::new().fallback(serve).with_state(gateway.clone());
        let direct_routes = control::routes().fallback(serve_directly).with_state(gateway.clone());
        tokio::spawn(axum::serve(front, front_routes).into_future());
        tokio::spawn(axum::serve(direct, direct_routes).into_future());
        Ok(gateway)
    }

    /// Where calls are recorded and faulted.
    pub fn endpoint(&self) -> &str {
        &self.shared.endpoint
    }

    /// Where they are not.
    pub fn direct_endpoint(&self) -> &str {
        &self.shared.direct_endpoint
    }

    /// The base URL of this handle's HTTP form.
    pub fn control_endpoint(&self) -> String {
        format!("{}{}", self.direct_endpoint(), control::PREFIX)
    }

    /// The calls since the last reset, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        self.calls_where(|_| true)
    }

    pub fn calls_of(&self, action: &str) -> Vec<Call> {
        self.calls_where(|call| call.action == action)
    }

    /// The calls that are meant to change something, whether or not they did.
    pub fn writes(&self) -> Vec<Call> {
        self.calls_where(|call| call.write)
    }

    pub fn count(&self, action: &str) -> usize {
        lock(&self.shared.faults).calls().filter(|call| call.action == action).count()
    }

    pub fn reset_calls(&self) {
        lock(&self.shared.faults).reset_calls();
    }

    /// Faults every call of `action` until the faults are cleared. A trailing `*` matches any ending.
    pub fn inject(&self, action: &str, fault: Fault) {
        lock(&self.shared.faults).inject(action, fault, None);
    }

    /// Faults the next `times` calls of `action`.
    pub fn inject_times(&self, action: &str, fault: Fault, times: usize) {
        lock(&self.shared.faults).inject(action, fault, Some(times));
    }

    /// Faults the calls of `action` that have `text` in a parameter, until the faults are cleared.
    pub fn inject_mentioning(&self, action: &str, text: &str, fault: Fault) {
        lock(&self.shared.faults).inject_mentioning(action, text, fault);
    }

    /// Makes the calls of `action` wait, and lets them go on when the result is dropped.
    pub fn hold(&self, action: &str) -> Hold {
        lock(&self.shared.faults).hold(action)
    }

    /// Also reveals what lag was hiding. A call that already hangs goes on hanging.
    pub fn clear_faults(&self) {
        lock(&self.shared.faults).clear();
    }

    /// Makes launches that match fail for lack of capacity.
    pub fn exhaust_capacity(&self, shortage: Shortage) {
        lock(&self.shared.account.shortages).push(shortage);
    }

    pub fn restore_capacity(&self) {
        lock(&self.shared.account.shortages).clear();
    }

    /// Calls EC2 directly, with parameters as they are on the wire (`Filter.1.Value.1`).
    ///
    /// An error displays as `<code>: <message>`.
    pub async fn ec2(&self, action: &str, parameters: &[(&str, &str)]) -> Result<Element> {
        self.query("ec2", action, parameters).await
    }

    /// Calls IAM directly, as [`Gateway::ec2`] does EC2.
    pub async fn iam(&self, action: &str, parameters: &[(&str, &str)]) -> Result<Element> {
        self.query("iam", action, parameters).await
    }

    /// Calls ECR directly, with the JSON that is on the wire.
    pub async fn ecr(&self, action: &str, input: serde_json::Value) -> Result<serde_json::Value> {
        Ok(self.answer(Request::ecr(action, &input), None).await.into_json()?)
    }

    /// The IDs of the VPCs, subnets, security groups, live instances and launch templates, and the ARNs of
    /// the roles, policies, instance profiles and repositories, that were not there at the start.
    pub async fn leftovers(&self) -> Result<Vec<String>> {
        Ok(self.shared.account.inventory().await?.difference(&self.shared.at_start).cloned().collect())
    }

    pub(crate) fn machines(&self) -> watch::Receiver<Machines> {
        self.shared.account.machines.subscribe()
    }

    async fn query(&self, service: &str, action: &str, parameters: &[(&str, &str)]) -> Result<Element> {
        Ok(self.answer(Request::query(service, action, parameters.into()), None).await.into_xml()?)
    }

    fn calls_where(&self, keep: impl Fn(&Call) -> bool) -> Vec<Call> {
        lock(&self.shared.faults).calls().filter(|call| keep(call)).cloned().collect()
    }

    /// Runs in a task of its own: as in AWS, a call takes full effect even if the caller hangs up.
    async fn answer(&self, request: Request, ticket: Option<faults::Ticket>) -> Reply {
        let (shared, protocol) = (self.shared.clone(), request.protocol);
        let task = tokio::spawn(async move {
            let refusal = match ticket {
                Some(_) => shared.authorizer.refusal(&shared.account, &request).await,
                None => None,
            };
            let reply = match refusal {
                Some(refusal) => Ok(refusal),
                None if request.action == "SimulatePrincipalPolicy" => shared.authorizer.simulate(&request),
                None => shared.account.answer(&request).await,
            };
            let mut reply = reply.unwrap_or_else(|error| error.into_reply(protocol));
            if let Some(ticket) = ticket {
                reply = lock(&shared.faults).complete(&ticket, &request, reply);
            }
            reply
        });
        task.await.unwrap_or_else(|error| AwsError::internal(error).into_reply(protocol))
    }
}

async fn serve(State(gateway): State<Gateway>, request: Request) -> Response {
    let ticket = lock(&gateway.shared.faults).admit(&request);
    ticket.released().await;
    let fault = ticket.fault.clone();
    match &fault {
        Some(Fault::Error { code, message, status }) => {
            return AwsError::new(code, message)
                .with_status(*status)
                .into_reply(request.protocol)
                .into_response();
        }
        Some(Fault::Reply { body }) => return Reply::ok(request.protocol, body.clone()).into_response(),
        Some(Fault::Hang) => return std::future::pending().await,
        _ => {}
    }
    let reply = gateway.answer(request, Some(ticket)).await;
    match fault {
        Some(Fault::LostReply) => dropped_connection(),
        Some(Fault::HeldReply) => std::future::pending().await,
        _ => reply.into_response(),
    }
}

async fn serve_directly(State(gateway): State<Gateway>, request: Request) -> Reply {
    gateway.answer(request, None).await
}
