//! moto ignores `MaxResults`, or cuts a list short without a token.

use crate::gateway::kinds::Kind;
use crate::gateway::parameters::Parameters;
use crate::gateway::wire::{AwsError, AwsResult, Reply, Request};
use crate::gateway::xml::Element;

const TOKEN_PREFIX: &str = "after:";

pub(super) struct Page {
    size: usize,
    /// The last key of the page before. Unlike an offset, it skips nothing when the list changes.
    after: Option<String>,
}

impl Page {
    /// `sizes` is the documented range of `MaxResults` for the action.
    pub fn requested(parameters: &Parameters, sizes: std::ops::RangeInclusive<usize>) -> AwsResult<Self> {
        let size = parameters.number("MaxResults")?;
        if size.is_some_and(|size| !sizes.contains(&size)) {
            return Err(AwsError::invalid(format!(
                "MaxResults must be {} to {}",
                sizes.start(),
                sizes.end()
            )));
        }
        let after = parameters.get("NextToken").filter(|token| !token.is_empty()).map(|token| {
            let key = token.strip_prefix(TOKEN_PREFIX).map(str::to_owned);
            key.ok_or_else(|| AwsError::new("InvalidPaginationToken", format!("'{token}' is not a token")))
        });
        Ok(Self { size: size.unwrap_or(usize::MAX), after: after.transpose()? })
    }

    pub fn at_most(self, size: usize) -> Self {
        Self { size: self.size.min(size), ..self }
    }

    /// Leaves this page in `items`, and returns the `nextToken` element if more follow.
    pub fn cut<T>(&self, items: &mut Vec<T>, key: impl Fn(&T) -> String) -> Option<Element> {
        if let Some(after) = &self.after {
            items.retain(|item| key(item) > *after);
        }
        items.sort_by_cached_key(&key);
        let more = items.len() > self.size;
        items.truncate(self.size);
        items
            .last()
            .filter(|_| more)
            .map(|last| Element::leaf("nextToken", format!("{TOKEN_PREFIX}{}", key(last))))
    }
}

/// EC2 may end any page early, even before its first item. Nothing if the reply is no such page.
pub(in crate::gateway) fn shortened(request: &Request, reply: &Reply, items: usize) -> Option<Reply> {
    let kind =
        Kind::described_by(&request.action).filter(|_| request.parameters.get("MaxResults").is_some())?;
    let mut page = reply.clone().into_xml().ok()?;
    let listed = &mut page.entry(kind.set).children;
    listed.truncate(items);
    let token = match listed.last() {
        Some(last) => format!("{TOKEN_PREFIX}{}", last.text(kind.id)),
        // No ID has a character before this one, so the new token skips nothing.
        None => format!("{}!", request.parameters.get("NextToken").unwrap_or(TOKEN_PREFIX)),
    };
    page.set("nextToken", token);
    Some(Reply::ok(request.protocol, page))
}
