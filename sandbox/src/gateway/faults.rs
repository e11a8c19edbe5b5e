//! The record of calls, and the faults waiting for them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::gaps::paging;
use super::kinds::{KINDS, Kind, named};
use super::wire::{Reply, Request};

/// Older calls are forgotten, so that a sandbox left up does not grow for ever.
const MAX_CALLS: usize = 100_000;

/// One call that reached the gateway.
#[derive(Clone, Debug, Serialize)]
pub struct Call {
    /// As in IAM: `ec2`, `ssm`, `eks`.
    pub service: String,
    pub action: String,
    /// As on the wire: `CidrBlock`, `Filter.1.Name`.
    pub parameters: BTreeMap<String, String>,
    pub write: bool,
    /// The account has processed it, though a fault may keep the reply from the caller.
    pub processed: bool,
    /// The error code, from the account or from a fault.
    pub error: Option<String>,
}

/// What goes wrong with a call.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Fault {
    /// The call is refused, in the wire format of its protocol.
    Error {
        code: String,
        #[serde(default)]
        message: String,
        #[serde(default = "bad_request")]
        status: u16,
    },
    /// The call is not processed, and gets this body in an HTTP 200.
    Reply { body: String },
    /// The call takes effect, and then the connection is dropped.
    LostReply,
    /// The call takes effect, and is never answered.
    HeldReply,
    /// The call has no effect, and is never answered.
    Hang,
    /// What the call creates stays out of reads for a while. It adds to any other fault.
    Lag { seconds: u32 },
    /// A page of a kind's list has no more items than this, and a token for the rest.
    ShortPage { items: usize },
}

impl Fault {
    /// An error with the HTTP status that AWS gives that code.
    pub fn error(code: &str) -> Self {
        let status = match code {
            "AuthFailure" => 401,
            "UnauthorizedOperation" | "AccessDenied" => 403,
            "InternalError" | "InternalFailure" | "InsufficientInstanceCapacity" => 500,
            "RequestLimitExceeded" | "ServiceUnavailable" | "Unavailable" => 503,
            _ => bad_request(),
        };
        Self::Error { code: code.to_owned(), message: "injected by the sandbox".to_owned(), status }
    }
}

fn bad_request() -> u16 {
    400
}

/// Keeps calls waiting until it is dropped.
#[must_use]
pub struct Hold {
    _release: DropGuard,
}

#[derive(Default)]
pub(super) struct Faults {
    calls: VecDeque<(u64, Call)>,
    admitted: u64,
    rules: Vec<Rule>,
    hidden_until: HashMap<String, Instant>,
    holds: HashMap<String, CancellationToken>,
}

struct Rule {
    action: String,
    /// Text that one of a call's parameters must hold.
    mention: Option<String>,
    fault: Fault,
    remaining: Option<usize>,
}

/// What was decided for a call when it arrived.
pub(super) struct Ticket {
    pub fault: Option<Fault>,
    lag: Option<Fault>,
    number: u64,
    hold: Option<CancellationToken>,
}

impl Ticket {
    pub async fn released(&self) {
        if let Some(hold) = &self.hold {
            hold.cancelled().await;
        }
    }
}

impl Faults {
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().map(|(_, call)| call)
    }

    pub fn reset_calls(&mut self) {
        self.calls.clear();
    }

    pub fn inject(&mut self, action: &str, fault: Fault, times: Option<usize>) {
        self.rules.push(Rule { action: action.to_owned(), mention: None, fault, remaining: times });
    }

    pub fn inject_mentioning(&mut self, action: &str, text: &str, fault: Fault) {
        self.rules.push(Rule {
            action: action.to_owned(),
            mention: Some(text.to_owned()),
            fault,
            remaining: None,
        });
    }

    pub fn hold(&mut self, action: &str) -> Hold {
        let token = CancellationToken::new();
        self.holds.insert(action.to_owned(), token.clone());
        Hold { _release: token.drop_guard() }
    }

    pub fn clear(&mut self) {
        self.rules.clear();
        self.hidden_until.clear();
    }

    pub fn admit(&mut self, request: &Request) -> Ticket {
        let is_lag = |fault: &Fault| matches!(fault, Fault::Lag { .. });
        // A dry run has a name of its own, so that it is not taken for the call that it tries.
        let is_dry_run = request.parameters.get("DryRun") == Some("true");
        let action = format!("{}{}", if is_dry_run { "DryRun" } else { "" }, request.action);
        let fault = self.draw(&action, request, |fault| !is_lag(fault));
        let reaches_account = matches!(fault, None | Some(Fault::LostReply | Fault::HeldReply));
        let lag = self.draw(&action, request, |fault| reaches_account && is_lag(fault));
        let hold = self.holds.get(&action).cloned();
        let call = Call {
            service: request.service.clone(),
            action,
            parameters: request.parameters.0.clone(),
            write: request.is_write() && !is_dry_run,
            processed: false,
            error: if let Some(Fault::Error { code, .. }) = &fault { Some(code.clone()) } else { None },
        };
        if self.calls.len() == MAX_CALLS {
            self.calls.pop_front();
        }
        self.admitted += 1;
        self.calls.push_back((self.admitted, call));
        Ticket { fault, lag, number: self.admitted, hold }
    }

    /// Records the account's reply, and returns it as lag lets the caller see it.
    pub fn complete(&mut self, ticket: &Ticket, request: &Request, mut reply: Reply) -> Reply {
        let now = Instant::now();
        self.hidden_until.retain(|_, until| *until > now);
        if let Some(Fault::Lag { seconds }) = ticket.lag {
            let until = now + Duration::from_secs(seconds.into());
            self.hidden_until.extend(created_ids(request, &reply).into_iter().map(|id| (id, until)));
            self.hidden_until.extend(named::created(request, &reply).map(|name| (name, until)));
        }
        if !request.is_write() && !self.hidden_until.is_empty() {
            reply = self.without_hidden(request, &reply).unwrap_or(reply);
        }
        if let Some(Fault::ShortPage { items }) = ticket.fault {
            reply = paging::shortened(request, &reply, items).unwrap_or(reply);
        }
        if let Some((_, call)) = self.calls.iter_mut().rfind(|(number, _)| *number == ticket.number) {
            call.processed = true;
            call.error = reply.error().map(|error| error.code);
        }
        reply
    }

    fn draw(&mut self, action: &str, request: &Request, wanted: impl Fn(&Fault) -> bool) -> Option<Fault> {
        self.rules.retain(|rule| rule.remaining != Some(0));
        let mentions = |text: &String| request.parameters.0.values().any(|value| value.contains(text));
        let rules = self.rules.iter_mut().filter(|rule| rule.mention.as_ref().is_none_or(mentions));
        let rule = rules.filter(|rule| wanted(&rule.fault)).find(|rule| {
            rule.action.strip_suffix('*').map_or(rule.action == action, |prefix| action.starts_with(prefix))
        })?;
        rule.remaining = rule.remaining.map(|times| times - 1);
        Some(rule.fault.clone())
    }

    /// A read that names a hidden resource fails; one that filters just does not see it.
    fn without_hidden(&self, request: &Request, reply: &Reply) -> Option<Reply> {
        let hidden = |id: &str| self.hidden_until.contains_key(id);
        if let Some(name) = named::names(request).iter().find(|name| hidden(name)) {
            return Some(named::missing(request, name).into_reply(request.protocol));
        }
        let mut named = request.parameters.0.iter().filter(|(name, _)| name.contains("Id"));
        if let Some((_, id)) = named.find(|(_, value)| hidden(value)) {
            let kind = Kind::of(id)?;
            return Some(kind.missing(id).into_reply(request.protocol));
        }
        let kind = Kind::described_by(&request.action)?;
        let mut xml = reply.clone().into_xml().ok()?;
        xml.entry(kind.set).children.retain(|item| !hidden(item.text(kind.id)));
        Some(Reply::ok(request.protocol, xml))
    }
}

fn created_ids(request: &Request, reply: &Reply) -> Vec<String> {
    let xml = reply.clone().into_xml().unwrap_or_default();
    let paths = KINDS.iter().flat_map(|kind| kind.creates).filter(|(action, _)| *action == request.action);
    paths.flat_map(|(_, path)| xml.texts(path)).map(str::to_owned).collect()
}
