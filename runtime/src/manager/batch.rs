//! Merges the reads that arrive together into few paged calls.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join, join_all};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Sender;
use super::resource::tag;
use crate::aws::{AwsError, Cause};
use crate::kind::{Kind, List, Select};
use crate::path;
use crate::util::lock;

/// How long a read waits for company.
const LINGER: Duration = Duration::from_millis(20);
/// How often a batch waits again because it has grown. The passes of a resync arrive spread out.
const LINGER_ROUNDS: usize = 10;
/// EC2's limit for the values of one call's filters.
pub const VALUES_PER_CALL: usize = 200;
/// The lowest limit of the inputs that take a list of IDs, which is that of ECR's names.
const IDS_PER_CALL: usize = 100;
/// Ends a list whose pages never end.
const PAGE_LIMIT: usize = 1000;

type Answer = Result<Vec<Value>, AwsError>;
/// Who waits for each value.
type Waiters = BTreeMap<String, Vec<oneshot::Sender<Answer>>>;

#[derive(Clone, Copy)]
pub struct Query {
    list: &'static List,
    tag: Option<&'static str>,
    /// The call cannot select the values, so one unfiltered list answers for all of them.
    lists_all: bool,
    not_found: &'static [&'static str],
}

impl Query {
    pub fn by_id(list: &'static List, not_found: &'static [&'static str]) -> Self {
        Self { list, tag: None, lists_all: false, not_found }
    }

    pub fn by_tag(kind: &'static Kind, key: &'static str) -> Self {
        Self { list: &kind.read, tag: Some(key), lists_all: !kind.filters_by_tag, not_found: &[] }
    }

    fn name(&self) -> String {
        format!("{:?} {:?}", self.list, self.tag)
    }

    fn values_per_call(&self) -> usize {
        match (self.tag, &self.list.select) {
            _ if self.lists_all => usize::MAX,
            (None, Select::Single(_)) => 1,
            (None, Select::Member(_)) => IDS_PER_CALL,
            _ => VALUES_PER_CALL - self.list.fixed.len(),
        }
    }

    fn input(&self, values: &[&str]) -> Value {
        match (self.tag, &self.list.select) {
            _ if self.lists_all => filtered(self.list, &[]),
            (Some(key), _) => filtered(self.list, &[(&format!("tag:{key}"), values)]),
            (None, Select::Filter(name)) => filtered(self.list, &[(name, values)]),
            // EC2 refuses a page size beside a list of IDs.
            (None, Select::Member(member)) => json!({*member: values}),
            (None, Select::Single(member)) => {
                let mut input = first_page(self.list);
                input[*member] = json!(values.first());
                input
            }
        }
    }

    fn value_of<'a>(&self, item: &'a Value) -> Option<&'a str> {
        self.tag.map_or_else(|| path::text(item, self.list.key), |key| tag(item, key))
    }
}

#[derive(Clone)]
pub struct Batcher {
    sender: Sender,
    open: Arc<Mutex<HashMap<String, Waiters>>>,
}

impl Batcher {
    pub fn new(sender: Sender) -> Self {
        Self { sender, open: Arc::default() }
    }

    /// The items that have `value`, from a call that starts after this one.
    pub async fn fetch(&self, query: Query, value: &str) -> Answer {
        let (sender, receiver) = oneshot::channel();
        lock(&self.open)
            .entry(query.name())
            .or_insert_with(|| {
                tokio::spawn(self.clone().close(query));
                Waiters::new()
            })
            .entry(value.to_owned())
            .or_default()
            .push(sender);
        let lost = || AwsError::bad_reply(self.sender.read(query.list.operation), "its batch was abandoned");
        receiver.await.unwrap_or_else(|_| Err(lost()))
    }

    async fn close(self, query: Query) {
        let mut size = 1;
        for _ in 0..LINGER_ROUNDS {
            tokio::time::sleep(LINGER).await;
            let now = lock(&self.open).get(&query.name()).map_or(0, Waiters::len);
            if std::mem::replace(&mut size, now) == now {
                break;
            }
        }
        let waiters = lock(&self.open).remove(&query.name()).unwrap_or_default();
        let values: Vec<_> = waiters.keys().map(String::as_str).collect();
        let answers =
            join_all(values.chunks(query.values_per_call()).map(|values| self.answer(query, values))).await;
        for (waiting, answer) in waiters.into_values().zip(answers.into_iter().flatten()) {
            let copies = std::iter::repeat_n(answer, waiting.len());
            // A waiter may have been cancelled.
            waiting.into_iter().zip(copies).for_each(|(waiter, copy)| drop(waiter.send(copy)));
        }
    }

    /// An answer for each value, in order. One bad value must not fail the others, so a call that it
    /// may have spoilt is split in two.
    fn answer<'a>(&'a self, query: Query, values: &'a [&'a str]) -> BoxFuture<'a, Vec<Answer>> {
        async move {
            match pages(&self.sender, query.list, query.input(values)).await {
                Ok(items) if query.tag.is_none() && matches!(query.list.select, Select::Single(_)) => {
                    vec![Ok(items)]
                }
                Ok(items) => {
                    let mut by_value: HashMap<String, Vec<Value>> = HashMap::new();
                    for item in items {
                        by_value
                            .entry(query.value_of(&item).unwrap_or_default().to_owned())
                            .or_default()
                            .push(item);
                    }
                    values.iter().map(|value| Ok(by_value.remove(*value).unwrap_or_default())).collect()
                }
                Err(error) if values.len() > 1 && self.may_concern_one(&error) => {
                    let (left, right) = values.split_at(values.len() / 2);
                    let (left, right) = join(self.answer(query, left), self.answer(query, right)).await;
                    left.into_iter().chain(right).collect()
                }
                Err(error) if query.not_found.contains(&error.code.as_str()) => vec![Ok(Vec::new())],
                Err(error) => vec![Err(error); values.len()],
            }
        }
        .boxed()
    }

    /// An IAM policy can allow some names and not others.
    fn may_concern_one(&self, error: &AwsError) -> bool {
        matches!(error.cause, Cause::NotFound | Cause::Invalid)
            || self.sender.kind.not_found.contains(&error.code.as_str())
            || (error.cause == Cause::Denied && self.sender.kind.naming.is_some())
    }
}

fn first_page(list: &List) -> Value {
    let size = list.paging.as_ref().and_then(|paging| paging.size);
    size.map_or_else(|| json!({}), |(member, size)| json!({member: size}))
}

pub fn filtered(list: &List, filters: &[(&str, &[&str])]) -> Value {
    let mut input = first_page(list);
    let fixed = list.fixed.iter().map(|(name, value)| json!({"name": name, "values": [value]}));
    for filter in filters.iter().map(|(name, values)| json!({"name": name, "values": values})).chain(fixed) {
        path::set(&mut input, &format!("{}[]", list.filters), filter);
    }
    input
}

/// Follows a list to its end. A page may be short or empty and still not be the last.
pub async fn pages(sender: &Sender, list: &List, mut input: Value) -> Answer {
    let operation = sender.read(list.operation);
    let (mut items, mut tokens) = (Vec::new(), BTreeSet::new());
    loop {
        let page = sender.send(operation, &input).await?;
        items.extend(path::all(&page, list.items).into_iter().cloned());
        let next = list.paging.as_ref().and_then(|paging| Some((paging, path::text(&page, paging.next)?)));
        let Some((paging, token)) = next.filter(|(_, token)| !token.is_empty()) else {
            return Ok(items);
        };
        if !tokens.insert(token.to_owned()) || tokens.len() > PAGE_LIMIT {
            return Err(AwsError::bad_reply(operation, "its pages do not end"));
        }
        input[paging.token] = json!(token);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aws::Failure;
    use crate::fixture::{self, WIDGET};
    use crate::manager::Manager;

    fn listed(ids: &[Value]) -> Vec<Value> {
        ids.iter().map(|id| json!({"widgetID": id, "state": "available"})).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn reads_that_arrive_together_share_calls_and_follow_empty_pages() {
        let service = fixture::service(|_, input| {
            let ids = input["filters"][0]["values"].as_array().unwrap();
            Ok(match input["nextToken"].as_str() {
                None => json!({"widgets": [], "nextToken": "more"}),
                Some(_) => json!({"widgets": listed(ids)}),
            })
        });
        let manager = Manager::new(&WIDGET, service.clone());
        let ids: Vec<_> = (0..450).map(|number| format!("w-{number}")).collect();
        let found = join_all(ids.iter().map(|id| manager.get(id))).await;
        assert_eq!(found.into_iter().map(|found| found.unwrap().unwrap().id).collect::<Vec<_>>(), ids);
        assert_eq!(service.calls(), 3 * 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_batch_stays_open_while_reads_keep_coming_but_not_for_ever() {
        let service = fixture::service(|_, _| Ok(json!({"widgets": []})));
        let manager = &Manager::new(&WIDGET, service.clone());
        join_all((0..50).map(async |number| {
            tokio::time::sleep(Duration::from_millis(7) * number).await;
            manager.get(&format!("w-{number}")).await.unwrap();
        }))
        .await;
        assert_eq!(service.calls(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn one_missing_or_malformed_id_does_not_fail_its_batch() {
        let service = fixture::service(|_, input| {
            let ids = input["filters"][0]["values"].as_array().unwrap();
            match (ids.contains(&json!("bad")), ids.contains(&json!("w-gone"))) {
                (true, _) => Err(Failure::answered(400, "InvalidWidgetID.Malformed", "")),
                (_, true) => Err(Failure::answered(400, "InvalidWidgetID.NotFound", "")),
                _ => Ok(json!({"widgets": listed(ids)})),
            }
        });
        let manager = Manager::new(&WIDGET, service);
        let found = join_all(["w-1", "bad", "w-gone", "w-2"].map(|id| manager.get(id))).await;
        let found: Vec<_> =
            found.into_iter().map(|one| one.map(|one| one.is_some()).map_err(|e| e.cause)).collect();
        assert_eq!(found, [Ok(true), Err(Cause::Invalid), Ok(false), Ok(true)]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_item_that_fails_inside_a_successful_reply_is_an_error_or_a_missing_resource() {
        let service = fixture::service(|_, input| {
            Ok(json!({"unsuccessful": [{"error": {"code": input["id"], "message": "no"}}]}))
        });
        let manager = Manager::new(&WIDGET, service);
        assert_eq!(manager.delete("InvalidWidgetID.NotFound").await, Ok(false));
        assert_eq!(manager.delete("DependencyViolation").await.unwrap_err().cause, Cause::InUse);
    }

    #[tokio::test(start_paused = true)]
    async fn pages_that_never_end_are_an_error_and_not_a_short_list() {
        let service = fixture::service(|_, _| Ok(json!({"widgets": [], "nextToken": "again"})));
        let error = Manager::new(&WIDGET, service).list(&[]).await.unwrap_err();
        assert!(error.to_string().contains("pages do not end"), "{error}");
    }
}
