//! Follows what an object waits for, down to what somebody can mend.

use std::collections::BTreeSet;

use keelson_runtime::directory::ObjectKey;
use keelson_runtime::problem::Reason;
use keelson_runtime::reconcile::inspect::View;
use kube::ResourceExt;

use super::scene::{NODE_CLASS, Scene};
use super::verdict::{self, UNSEEN};
use crate::explain::answer::{Answer, Health};
use crate::installation::presence::Presence;

const DEEPEST: usize = 12;
/// Of one object.
const MOST_CAUSES: usize = 25;

pub struct Inquiry<'a> {
    scene: &'a Scene,
    /// Each object is followed once, which also ends cycles.
    followed: BTreeSet<ObjectKey>,
    /// From the subject to the object in hand.
    trail: Vec<ObjectKey>,
}

impl<'a> Inquiry<'a> {
    pub fn new(scene: &'a Scene) -> Self {
        Self { scene, followed: BTreeSet::new(), trail: Vec::new() }
    }

    pub fn about(mut self, object: View<'a>) -> Answer {
        let answer = self.follow(object);
        let Presence::Stopped(why) = &self.scene.presence else { return answer };
        let message = format!("{why}, so keelson changes nothing here. See `keelson doctor`");
        match answer.health {
            Health::Good => answer.with_causes([Answer::neutral("No keelson acts", message)]),
            _ => {
                with_causes(answer, vec![Answer::bad("No keelson acts", message).with_reason("NoController")])
            }
        }
    }

    fn follow(&mut self, object: View<'a>) -> Answer {
        let (key, mut answer) = (object.key(), verdict::of(object));
        if answer.health == Health::Good {
            return answer;
        }
        if self.trail.contains(&key) {
            return Answer::neutral(answer.subject, "see above: these refer to each other")
                .with_reason("Cycle");
        }
        if self.trail.len() >= DEEPEST {
            answer.message += ". Explain it to see further";
            return answer;
        }
        if !self.followed.insert(key.clone()) {
            return Answer { message: "see above".to_owned(), ..answer };
        }
        self.trail.push(key);
        let mut causes = if object.entry().deleting { self.holders(object) } else { self.targets(object) };
        self.trail.pop();
        // Such a message only quotes those of the causes.
        let says = |reason: Reason| answer.reason.as_deref() == Some(reason.as_str());
        if says(Reason::ReferenceNotReady) && causes.iter().any(|it| it.health != Health::Neutral) {
            answer.message = "waits for what it refers to".to_owned();
        }
        causes.extend(self.brakes(object).filter(|brake| brake.reason != answer.reason));
        causes.extend(self.neglect(object, &answer));
        with_causes(answer, causes)
    }

    /// The references that do not resolve.
    fn targets(&mut self, object: View<'a>) -> Vec<Answer> {
        let mut needs = match object.needs() {
            Ok(needs) => needs,
            Err(problem) if verdict::of(object).message.contains(&problem.message) => return Vec::new(),
            Err(problem) => {
                return vec![Answer::bad("Its spec", problem.message).with_reason(problem.reason.as_str())];
            }
        };
        let mut seen = BTreeSet::from([object.key()]);
        needs.retain(|(key, needs)| {
            self.scene.get(key).is_none_or(|target| !target.meets(*needs)) && seen.insert(key.clone())
        });
        some(needs.into_iter().map(|(key, _)| key).collect(), |key| match self.scene.get(&key) {
            Some(target) => self.follow(target),
            None => match self.scene.absence(&key) {
                (true, why) => {
                    Answer::bad(key.to_string(), why).with_reason(Reason::ReferenceNotFound.as_str())
                }
                (false, why) => Answer::neutral(key.to_string(), why),
            },
        })
    }

    /// What keeps an object that is being deleted.
    fn holders(&mut self, object: View<'a>) -> Vec<Answer> {
        let (scene, key, own) = (self.scene, object.key(), object.kind().finalizer());
        let settings = scene.settings.get(&key.kind);
        let is_retained = settings
            .is_some_and(|it| object.is_retained(&scene.annotations_of(&key.namespace), it.deletion_policy));
        let waits = object.entry().owns && !is_retained;
        let referrers =
            if waits { object.holders(&scene.directory).into_iter().collect() } else { Vec::new() };
        let mut holders = some(referrers, |referrer| match scene.get(&referrer) {
            Some(leaving) if leaving.entry().deleting => self.follow(leaving),
            _ => {
                let remedy = if referrer.kind == NODE_CLASS {
                    "Take it out of the class"
                } else {
                    "Delete or edit that"
                };
                let message = format!("refers to {key}, and is not being deleted. {remedy}");
                Answer::bad(referrer.to_string(), message).with_reason("Refers")
            }
        });
        holders.extend(object.raw().finalizers().iter().filter(|it| **it != own).map(|finalizer| {
            let message = "is not keelson's. Whatever added it must remove it";
            Answer::bad(format!("The finalizer {finalizer}"), message).with_reason("ForeignFinalizer")
        }));
        holders
    }

    fn brakes(&self, object: View<'a>) -> impl Iterator<Item = Answer> + use<> {
        let (own, entry) = (object.key().namespace, object.entry());
        let namespaces = [&own, &self.scene.controller_namespace];
        let pause = object.pause(namespaces.map(|name| (name.as_str(), self.scene.annotations_of(name))));
        // A pause holds back writes to AWS alone, which the object may not need.
        let pause = pause.map(|why| Answer::neutral("A brake", why).with_reason(Reason::Paused.as_str()));
        let protection = object.protection().filter(|_| entry.deleting && entry.owns);
        let protection =
            protection.map(|it| Answer::bad("A brake", it.message).with_reason(it.reason.as_str()));
        protection.into_iter().chain(pause)
    }

    /// Why no controller may be looking at it.
    fn neglect(&self, object: View<'a>, answer: &Answer) -> Option<Answer> {
        let (kind, entry) = (object.kind().name, object.entry());
        let left_out = |why: String| Some(Answer::bad("The controller", why).with_reason("NotWatched"));
        match self.scene.settings.get(&kind) {
            _ if entry.deleting && !entry.owns => None,
            None => left_out(format!(
                "does not run the kind {}: see --groups and --reconcile-resources",
                kind.kind
            )),
            Some(settings) if !settings.scope.includes(object.raw()) => {
                left_out("leaves this object out: see --watch-namespace and --watch-selectors".to_owned())
            }
            Some(_) => {
                let is_unseen = answer.reason.as_deref() == Some(UNSEEN)
                    || (entry.deleting && answer.message == "is being deleted");
                let (Presence::Untraced(why) | Presence::Unknown(why)) = &self.scene.presence else {
                    return None;
                };
                let message = format!("may not be running: {why}. See `keelson doctor`");
                (is_unseen && self.trail.is_empty())
                    .then(|| Answer::neutral("The controller", message).with_reason("NoController"))
            }
        }
    }
}

/// What waits for something that needs help needs help.
fn with_causes(answer: Answer, causes: Vec<Answer>) -> Answer {
    let health = if causes.iter().any(|it| it.health == Health::Bad) { Health::Bad } else { answer.health };
    Answer { health, ..answer }.with_causes(causes)
}

fn some(keys: Vec<ObjectKey>, answer: impl FnMut(ObjectKey) -> Answer) -> Vec<Answer> {
    let more = keys.len().saturating_sub(MOST_CAUSES);
    let rest = (more > 0).then(|| Answer::neutral("", format!("and {more} more")));
    keys.into_iter().take(MOST_CAUSES).map(answer).chain(rest).collect()
}
