//! The EC2 front: answers reads of the copies from the gateway's replies about the seed, and passes all else on.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use axum::body::{Body, Bytes};
use axum::http::{Request, header};
use axum::response::{IntoResponse, Response};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use keelson_sandbox::{Element, Gateway};
use tokio::sync::OnceCell;

use super::copies::{Copies, Template, vary};
use super::server::{Front, lock};

/// The reads whose replies can hold copies.
const READS: [&str; 13] = [
    "DescribeAddresses",
    "DescribeInstanceStatus",
    "DescribeInstances",
    "DescribeInternetGateways",
    "DescribeNatGateways",
    "DescribeNetworkInterfaces",
    "DescribeRouteTables",
    "DescribeSecurityGroupRules",
    "DescribeSecurityGroups",
    "DescribeSubnets",
    "DescribeVpcAttribute",
    "DescribeVpcEndpoints",
    "DescribeVpcs",
];

/// As on the wire, with the action.
type Parameters = BTreeMap<String, String>;

pub struct Ec2 {
    gateway: Gateway,
    copies: Arc<Copies>,
    /// The seed does not change, so the gateway is asked each question once.
    replies: Mutex<HashMap<Parameters, Arc<OnceCell<Arc<Canned>>>>>,
    /// The calls of each action.
    calls: Mutex<BTreeMap<String, usize>>,
    /// The names and IDs in the items that were sent.
    read: Mutex<HashSet<String>>,
}

struct Canned {
    whole: Template,
    /// The name of its list, unless that is empty.
    list: Option<String>,
    items: Vec<Template>,
}

impl Ec2 {
    pub fn new(gateway: Gateway, copies: Arc<Copies>) -> Self {
        Self { gateway, copies, replies: Mutex::default(), calls: Mutex::default(), read: Mutex::default() }
    }

    pub fn calls(&self) -> BTreeMap<String, usize> {
        lock(&self.calls).clone()
    }

    /// Names a copy of these words of the seed that no reply has held.
    pub fn unread(&self, words: &[String]) -> Option<String> {
        let read = lock(&self.read);
        let mut all = words.iter().flat_map(|word| (0..self.copies.count).map(|number| vary(word, number)));
        all.find(|word| !read.contains(word)).map(|word| format!("no reply has held {word}"))
    }

    pub fn forget_reads(&self) {
        lock(&self.read).clear();
    }

    async fn canned(&self, question: Parameters) -> Result<Arc<Canned>> {
        let cell = lock(&self.replies).entry(question.clone()).or_default().clone();
        let ask = async || {
            let pairs = question.iter().filter(|(name, _)| !["Action", "Version"].contains(&name.as_str()));
            let pairs: Vec<_> = pairs.map(|(name, value)| (name.as_str(), value.as_str())).collect();
            let reply = self.gateway.ec2(&question["Action"], &pairs).await?;
            ensure!(reply.text("nextToken").is_empty(), "the seed takes more than a page");
            let template = |element: &Element| self.copies.template(&element.to_string());
            let list = reply.children.iter().find(|child| !child.all("item").is_empty());
            let items = list.iter().flat_map(|list| &list.children).map(template).collect();
            Ok(Arc::new(Canned { whole: template(&reply), list: list.map(|list| list.name.clone()), items }))
        };
        cell.get_or_try_init(ask).await.cloned()
    }

    async fn describe(&self, mut parameters: Parameters) -> Result<String> {
        let size = parameters.remove("MaxResults").map_or(Ok(usize::MAX), |size| size.parse())?;
        let skipped = parameters.remove("NextToken").map_or(Ok(0), |token| token.parse())?;
        let action = parameters["Action"].clone();
        // A route table that is found by its subnet has not had its own pass.
        let is_lookup = parameters.values().any(|value| value.starts_with("association."));
        let (mut found, mut distinct) = (Vec::new(), HashSet::new());
        for (question, copy) in questions(parameters, &self.copies) {
            let canned = self.canned(question).await?;
            if action.ends_with("Attribute") {
                return Ok(canned.whole.copy(copy.unwrap_or_default()));
            }
            for (index, item) in canned.items.iter().enumerate() {
                let numbers = copy.map_or(0..self.copies.count_of(item), |number| number..number + 1);
                // Two values of a filter may find the same item.
                let identity = item.copy(0);
                let new = numbers.filter(|number| distinct.insert((identity.clone(), *number)));
                found.extend(new.map(|number| (canned.clone(), index, number)));
            }
        }
        let (mut items, end) = (String::new(), size.saturating_add(skipped));
        for (canned, index, number) in found.iter().take(end).skip(skipped) {
            let item = &canned.items[*index];
            items += &item.copy(*number);
            if !is_lookup {
                lock(&self.read).extend(item.gaps().map(|word| vary(word, *number)));
            }
        }
        let list = found.first().and_then(|(canned, ..)| canned.list.as_ref());
        let list = list.map(|name| format!("<{name}>{items}</{name}>")).unwrap_or_default();
        let next = if end < found.len() { format!("<nextToken>{end}</nextToken>") } else { String::new() };
        Ok(format!("<{action}Response>{list}{next}</{action}Response>"))
    }

    async fn forward(&self, mut request: Request<Bytes>) -> Result<Response> {
        *request.uri_mut() = format!("{}{}", self.gateway.endpoint(), request.uri()).parse()?;
        let client = Client::builder(TokioExecutor::new()).build_http();
        Ok(client.request(request.map(Body::from)).await?.map(Body::new))
    }
}

impl Front for Ec2 {
    async fn answer(self: Arc<Self>, request: Request<Bytes>) -> Result<Response> {
        let parameters: Parameters = form_urlencoded::parse(request.body()).into_owned().collect();
        let action = parameters.get("Action").map_or("other", String::as_str).to_owned();
        *lock(&self.calls).entry(action.clone()).or_default() += 1;
        if !READS.contains(&action.as_str()) || parameters.contains_key("DryRun") {
            return self.forward(request).await;
        }
        let reply = self.describe(parameters).await.context(action)?;
        Ok(([(header::CONTENT_TYPE, "text/xml")], reply).into_response())
    }
}

/// A question about the seed for each value that selects copies, with the copy's number. A call that names no copy
/// is one question, about them all.
fn questions(parameters: Parameters, copies: &Copies) -> Vec<(Parameters, Option<usize>)> {
    let stem = |name: &str| name.trim_end_matches(|character: char| character.is_ascii_digit()).to_owned();
    let selector = parameters.iter().find(|(_, value)| copies.origin(value).is_some());
    let Some(selector) = selector.map(|(name, _)| stem(name)) else { return vec![(parameters, None)] };
    let (values, rest): (Parameters, Parameters) =
        parameters.into_iter().partition(|(name, _)| stem(name) == selector);
    let name = if selector.ends_with('.') { format!("{selector}1") } else { selector };
    let question = |value: String| {
        let (value, copy) =
            copies.origin(&value).map_or((value, None), |(seed, number)| (seed, Some(number)));
        (rest.clone().into_iter().chain([(name.clone(), value)]).collect(), copy)
    };
    values.into_values().map(question).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_copy_in_a_call_becomes_a_question_about_the_seed() {
        let copies = Copies::new(9, ["a".to_owned(), "b".to_owned()].into());
        let parse = |text: &str| form_urlencoded::parse(text.as_bytes()).into_owned().collect::<Parameters>();
        let ask = |text| questions(parse(text), &copies);
        assert_eq!(
            ask("F.1.V.1=a-3&F.1.V.2=b-8&F.2.V.1=x"),
            [(parse("F.1.V.1=a&F.2.V.1=x"), Some(3)), (parse("F.1.V.1=b&F.2.V.1=x"), Some(8))]
        );
        assert_eq!(ask("Id=a-0"), [(parse("Id=a"), Some(0))]);
        assert_eq!(ask("F.1.V.1=x"), [(parse("F.1.V.1=x"), None)]);
    }
}
