//! What an EventBridge message or a status check means for an instance.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::aws::Trouble;
use crate::time::after;

/// A check that fails for less may be a reboot.
const FAILING_FOR: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    SpotInterrupted,
    RebalanceRecommended,
    ReservationInterrupted,
    Stopped,
    Terminated,
    ScheduledChange,
    InstanceCheckFails,
    SystemCheckFails,
}

#[derive(Debug, PartialEq)]
pub struct Event {
    pub notice: Notice,
    pub instances: Vec<String>,
    pub sent: Option<Timestamp>,
}

impl Notice {
    /// Its value in metrics, its Event's reason, and what it means.
    pub fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::SpotInterrupted => {
                ("spot_interrupted", "SpotInterrupted", "EC2 takes the spot instance back in two minutes")
            }
            Self::RebalanceRecommended => (
                "rebalance_recommendation",
                "SpotRebalanceRecommendation",
                "EC2 may soon take the spot instance back",
            ),
            Self::ReservationInterrupted => (
                "capacity_reservation_interrupted",
                "CapacityReservationInstanceInterrupted",
                "the reservation's owner takes the instance back in two minutes",
            ),
            Self::Stopped => ("instance_stopped", "InstanceStopping", "the instance was stopped"),
            Self::Terminated => ("instance_terminated", "InstanceTerminating", "the instance was terminated"),
            Self::ScheduledChange => {
                ("scheduled_change", "InstanceUnhealthy", "AWS has scheduled maintenance of the instance")
            }
            Self::InstanceCheckFails => {
                ("instance_status", "InstanceUnhealthy", "the instance fails its instance status check")
            }
            Self::SystemCheckFails => {
                ("system_status", "InstanceUnhealthy", "the instance fails its system status check")
            }
        }
    }

    /// How long its pods have left, if they end whatever protects them.
    pub fn time_left(self) -> Option<Duration> {
        match self {
            Self::RebalanceRecommended | Self::ScheduledChange => None,
            Self::SpotInterrupted | Self::ReservationInterrupted => Some(Duration::from_secs(120)),
            Self::Stopped | Self::Terminated | Self::InstanceCheckFails | Self::SystemCheckFails => {
                Some(Duration::ZERO)
            }
        }
    }

    pub fn of_trouble(trouble: &Trouble, now: Timestamp) -> Option<Self> {
        match trouble.failing.iter().find(|(_, since)| after(*since, FAILING_FOR) <= now) {
            Some(("system", _)) => Some(Self::SystemCheckFails),
            Some(_) => Some(Self::InstanceCheckFails),
            None => (!trouble.scheduled.is_empty()).then_some(Self::ScheduledChange),
        }
    }
}

/// `None` for a message that is about something else, or cannot be read.
pub fn parse(body: &str) -> Option<Event> {
    let event: Value = serde_json::from_str(body).ok().filter(|event: &Value| event["version"] == "0")?;
    let detail = &event["detail"];
    let notice = match (event["source"].as_str()?, event["detail-type"].as_str()?) {
        ("aws.ec2", "EC2 Spot Instance Interruption Warning") => Notice::SpotInterrupted,
        ("aws.ec2", "EC2 Instance Rebalance Recommendation") => Notice::RebalanceRecommended,
        ("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning") => {
            Notice::ReservationInterrupted
        }
        ("aws.ec2", "EC2 Instance State-change Notification") => match detail["state"].as_str()? {
            "stopping" | "stopped" => Notice::Stopped,
            "shutting-down" | "terminated" => Notice::Terminated,
            _ => return None,
        },
        ("aws.health", "AWS Health Event")
            if detail["service"] == "EC2"
                && detail["eventTypeCategory"] == "scheduledChange"
                && detail["statusCode"] != "closed" =>
        {
            Notice::ScheduledChange
        }
        _ => return None,
    };
    let affected = detail["affectedEntities"].as_array().into_iter().flatten().map(|it| &it["entityValue"]);
    let instances = affected.chain([&detail["instance-id"]]).filter_map(Value::as_str).map(str::to_owned);
    Some(Event {
        notice,
        instances: instances.collect(),
        sent: event["time"].as_str().and_then(|it| it.parse().ok()),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::at;

    fn parsed(source: &str, kind: &str, detail: Value) -> Option<(Notice, Vec<String>)> {
        let event = json!({"version": "0", "source": source, "detail-type": kind, "detail": detail});
        parse(&event.to_string()).map(|event| (event.notice, event.instances))
    }

    #[test]
    fn only_the_states_and_health_events_that_end_an_instance_count() {
        let state = |state| {
            parsed(
                "aws.ec2",
                "EC2 Instance State-change Notification",
                json!({"instance-id": "i-1", "state": state}),
            )
        };
        assert_eq!(state("shutting-down"), Some((Notice::Terminated, vec!["i-1".to_owned()])));
        assert_eq!(state("running"), None);

        let health = |category, status| {
            let entities = json!([{"entityValue": "i-1"}, {"entityValue": "i-2"}]);
            let detail = json!({"service": "EC2", "eventTypeCategory": category, "statusCode": status, "affectedEntities": entities});
            parsed("aws.health", "AWS Health Event", detail).map(|(_, instances)| instances.len())
        };
        assert_eq!(health("scheduledChange", "upcoming"), Some(2));
        assert_eq!((health("scheduledChange", "closed"), health("issue", "open")), (None, None));
    }

    #[test]
    fn a_broken_or_foreign_message_means_nothing() {
        assert!(
            ["", "[]", "{", "null", r#"{"version": "0", "source": 1}"#]
                .iter()
                .all(|body| parse(body).is_none())
        );
        assert_eq!(
            parsed("custom", "EC2 Spot Instance Interruption Warning", json!({"instance-id": "i-1"})),
            None
        );
    }

    #[test]
    fn a_check_must_fail_for_two_minutes() {
        let trouble = Trouble { failing: vec![("system", at(0))], scheduled: Vec::new() };
        assert_eq!(Notice::of_trouble(&trouble, at(119)), None);
        assert_eq!(Notice::of_trouble(&trouble, at(120)), Some(Notice::SystemCheckFails));
    }

    #[test]
    fn a_fuzzed_message_names_only_instances_that_are_in_it() {
        let warning = json!({
            "version": "0", "source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning",
            "time": "9999-12-30T00:00:00Z", "detail": {"instance-id": "i-1", "affectedEntities": [{"entityValue": "i-2"}]},
        });
        keelson_fuzz::fuzz(&[&format!("{warning:#}")], 2000, |text| {
            let Some(event) = parse(text) else { return };
            assert!(text.contains('\\') || event.instances.iter().all(|id| text.contains(id)));
            assert!(event.sent.is_none_or(|sent| after(sent, Duration::MAX) >= sent));
        });
    }
}
