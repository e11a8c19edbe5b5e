//! Sets aside every offering in a zone that the cluster's traffic is shifted away from.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use crate::aws::ZonalShift;
use crate::fault::Fault;
use crate::shared::Shared;

const INTERVAL: Duration = Duration::from_secs(15);

/// During an outage, which is when shifts happen, the last answer holds until each shift's own end.
pub async fn follow(shared: &Shared) {
    let (mut arn, mut shifts, mut failures) = (None, Vec::new(), 0);
    loop {
        match read(shared, &mut arn).await {
            Ok(latest) => (shifts, failures) = (latest, 0),
            Err(fault) => {
                failures += 1;
                super::report(
                    shared,
                    "ZonalShiftUnknown",
                    &fault.at("a zonal shift would go unnoticed"),
                    failures,
                );
            }
        }
        let impaired = impaired(&shifts, Timestamp::now());
        let zones: Vec<_> = impaired.keys().cloned().collect();
        if shared.catalogue.market().set_impaired_zones(impaired) {
            tracing::info!(?zones, "the zones that are shifted away from have changed");
            shared.wake.provision.notify_one();
        }
        sleep(INTERVAL).await;
    }
}

/// For a command that asks once.
pub async fn read_once(shared: &Shared) -> Result<(), Fault> {
    let impaired = impaired(&read(shared, &mut None).await?, Timestamp::now());
    shared.catalogue.market().set_impaired_zones(impaired);
    Ok(())
}

async fn read(shared: &Shared, arn: &mut Option<String>) -> Result<Vec<ZonalShift>, Fault> {
    let arn = match arn {
        Some(arn) => arn,
        None => arn.insert(shared.cloud.cluster_arn(&shared.context.cluster_name).await?),
    };
    Ok(shared.cloud.zonal_shifts(arn).await?)
}

fn impaired(shifts: &[ZonalShift], now: Timestamp) -> BTreeMap<String, String> {
    let current = shifts.iter().filter(|shift| shift.ends.is_none_or(|end| now < end));
    let with_cause = |ZonalShift { zone_id, ends }: &ZonalShift| {
        let until = ends.map(|end| format!(" until {end}")).unwrap_or_default();
        (zone_id.clone(), format!("ZonalShift: the cluster is shifted away from {zone_id}{until}"))
    };
    current.map(with_cause).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::at;

    #[test]
    fn a_shift_ends_by_itself_only_if_it_has_an_end() {
        let shifts =
            [("az1", Some(at(60))), ("az2", None)].map(|(id, ends)| ZonalShift { zone_id: id.into(), ends });
        let zones = |second| impaired(&shifts, at(second)).into_keys().collect::<Vec<_>>();
        assert_eq!((zones(59).len(), zones(60)), (2, vec!["az2".to_owned()]));
    }
}
