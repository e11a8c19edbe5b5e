//! The further reads that complete an observation.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use serde_json::Value;

use super::batch::Query;
use super::{Manager, Resource};
use crate::aws::AwsError;
use crate::kind::{Fetch, Lookup, Request, TAGS};
use crate::path;
use crate::plan::{Call, Inputs, is_stand_in};

impl Manager {
    /// Adds the lookups that status needs, and those of the fields that `needed` picks.
    pub async fn look_up(
        &self,
        resource: &mut Resource,
        needed: impl Fn(&str) -> bool,
    ) -> Result<(), AwsError> {
        let fields = self.kind.fields.iter().filter(|field| needed(field.name));
        let fields = fields.flat_map(|field| field.read.iter().chain(field.needs).copied());
        let lookups = self.lookups_for(fields.chain(self.kind.status.iter().map(|(_, at)| *at)));
        self.add_lookups(resource, lookups).await
    }

    /// What keeps AWS from deleting a resource, such as `the role nodes`.
    pub async fn users(&self, resource: &mut Resource) -> Result<Vec<String>, AwsError> {
        let lookups = self.lookups_for(self.kind.used_by.iter().map(|(_, at)| *at));
        self.add_lookups(resource, lookups).await?;
        let mut users = BTreeSet::new();
        for (noun, at) in self.kind.used_by {
            let names = path::all(&resource.data, at).into_iter().filter_map(Value::as_str);
            users.extend(names.map(|name| format!("the {noun} {name}")));
        }
        Ok(users.into_iter().collect())
    }

    /// Sends a call that changes nothing.
    pub async fn read(&self, call: &Call) -> Result<Value, AwsError> {
        self.sender.send(self.sender.read(call.operation), &call.input).await
    }

    /// Without that of the tags, which every read has made.
    fn lookups_for<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Vec<&'static Lookup> {
        let heads: BTreeSet<_> = paths.map(path::head).filter(|head| *head != TAGS).collect();
        self.kind.lookups.iter().filter(|lookup| heads.contains(lookup.name)).collect()
    }

    pub(super) async fn add_lookups(
        &self,
        resource: &mut Resource,
        mut lookups: Vec<&'static Lookup>,
    ) -> Result<(), AwsError> {
        // AWS knows nothing of a resource whose create was only recorded, but may know its neighbours.
        if self.recording.as_ref().is_some_and(|it| it.newborn(&resource.id).is_some()) {
            lookups.retain(|it| it.of.and_then(|at| resource.text(at)).is_some_and(|id| !is_stand_in(id)));
        }
        let fetches: Vec<_> = lookups.iter().map(|lookup| self.fetch(lookup, resource)).collect();
        for (result, lookup) in try_join_all(fetches).await?.into_iter().zip(lookups) {
            path::set(
                &mut resource.data,
                lookup.name,
                lookup.refine.unwrap_or(std::convert::identity)(result),
            );
        }
        Ok(())
    }

    async fn fetch(&self, lookup: &'static Lookup, resource: &Resource) -> Result<Value, AwsError> {
        let Some(id) = lookup.of.map_or(Some(resource.id.as_str()), |at| resource.text(at)) else {
            return Ok(Value::Null);
        };
        let inputs = Inputs { id, ..Inputs::about(resource, &Value::Null) };
        let list = match &lookup.fetch {
            Fetch::One(request) => return self.ask(lookup, request, inputs).await,
            Fetch::List(list) => list,
        };
        let mut items = self.batcher.fetch(Query::by_id(list, self.kind.not_found), id).await?;
        if let Some(request) = &lookup.each {
            let mut replies = Vec::new();
            for item in items.chunks(1) {
                replies.push(self.ask(lookup, request, Inputs { items: item, ..inputs }));
            }
            let replies = try_join_all(replies).await?;
            items = replies.into_iter().filter(|reply| !reply.is_null()).collect();
        }
        items.sort_by_cached_key(Value::to_string);
        Ok(Value::Array(items))
    }

    async fn ask(&self, lookup: &Lookup, request: &Request, inputs: Inputs<'_>) -> Result<Value, AwsError> {
        match self.read(&inputs.call(request)).await {
            Err(error) if lookup.absent.contains(&error.code.as_str()) => Ok(Value::Null),
            outcome => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use serde_json::json;

    use super::*;
    use crate::fixture::{self, PLAIN};
    use crate::kind::{Kind, List, Select};

    static SINGLE: Kind =
        Kind { read: List { select: Select::Single("id"), paging: None, ..PLAIN.read }, ..PLAIN };

    /// The rate limiter has a clock of its own, so this takes real time: 20 reads a second past the burst.
    #[tokio::test]
    async fn reads_that_cannot_be_batched_each_get_their_own_answer() {
        let service = fixture::service(|_, input| Ok(json!({"widgets": [{"widgetID": input["id"]}]})));
        let manager = Manager::new(&SINGLE, service.clone());
        let ids: Vec<_> = (0..110).map(|number| format!("w-{number}")).collect();
        let found = join_all(ids.iter().map(|id| manager.get(id))).await;
        assert_eq!(found.into_iter().map(|found| found.unwrap().unwrap().id).collect::<Vec<_>>(), ids);
        assert_eq!(service.calls(), ids.len());
    }
}
