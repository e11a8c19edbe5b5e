//! What a request to the Kubernetes API asks for.

use std::collections::HashMap;

use anyhow::{Result, bail};
use axum::http::Uri;

/// A part that the request lacks is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Route {
    pub namespace: String,
    pub plural: String,
    pub name: String,
    pub subresource: String,
    query: HashMap<String, String>,
}

impl Route {
    pub fn of(uri: &Uri) -> Self {
        let parts: Vec<_> = uri.path().split('/').collect();
        let (namespace, rest) = match parts.as_slice() {
            ["", "api", _, rest @ ..] | ["", "apis", _, _, rest @ ..] => match rest {
                ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
                _ => ("", rest),
            },
            _ => ("", &[][..]),
        };
        let [plural, name, subresource] =
            [0, 1, 2].map(|at| rest.get(at).copied().unwrap_or_default().to_owned());
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        Self { namespace: namespace.to_owned(), plural, name, subresource, query }
    }

    pub fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub fn is_watch(&self) -> bool {
        self.parameter("watch") == "true"
    }

    /// Tells which keys a list is for. A selector that cannot be honoured is refused.
    pub fn selection(&self) -> Result<impl Fn(&str) -> bool> {
        let mut name = None;
        let terms =
            ["fieldSelector", "labelSelector"].into_iter().flat_map(|it| self.parameter(it).split(','));
        for term in terms {
            match term.split_once('=') {
                Some(("metadata.name", value)) => name = Some(value),
                // Every pod runs.
                Some(("status.phase!", "Succeeded" | "Failed")) => {}
                // Every Instance is a mirror.
                None if ["", "keelson.dev/mirror-of"].contains(&term) => {}
                _ => bail!("the front cannot select {} by {term}", self.plural),
            }
        }
        Ok(move |key: &str| {
            let own = key.split_once('/').unwrap_or_default();
            (self.namespace.is_empty() || self.namespace == own.0) && name.is_none_or(|name| name == own.1)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(uri: &str) -> Route {
        Route::of(&uri.parse().unwrap())
    }

    #[test]
    fn a_namespace_is_told_from_what_is_in_it() {
        let parts = |uri| {
            let Route { namespace, plural, name, subresource, .. } = route(uri);
            [namespace, plural, name, subresource].join(",")
        };
        assert_eq!(parts("/api/v1/namespaces/a"), ",namespaces,a,");
        assert_eq!(parts("/apis/g/v1/namespaces/a/vpcs/b/status?x=1"), "a,vpcs,b,status");
        assert_eq!(parts("/version"), ",,,");
    }

    #[test]
    fn a_selector_is_honoured_or_refused() {
        let named = route("/api/v1/namespaces/a/pods?fieldSelector=metadata.name%3Db,status.phase!%3DFailed");
        assert_eq!(["a/b", "a/c", "c/b"].map(named.selection().unwrap()), [true, false, false]);
        assert!(route("/api/v1/pods?labelSelector=app").selection().is_err());
    }
}
