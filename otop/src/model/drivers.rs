//! Works out which driver a device has. The totals and `timeline` both use this, so they agree.

use super::Records;
use crate::drivers::Driver;
use crate::sample::Text;

/// Up to three sources name a device's driver, and they need not agree.
#[derive(Clone, Debug, Default)]
pub struct DriverNames {
    /// What the driver calls itself in fdinfo, in an ioctl or through NVML.
    pub own: Option<Text>,
    /// The driver's name in sysfs, which can differ from the name that it gives itself.
    on_bus: Option<Text>,
    /// A trace names no driver, but the names of its rings may point to one.
    by_rings: Option<Text>,
}

impl DriverNames {
    pub(super) fn of(records: &Records) -> Self {
        let on_bus = records.reading.and_then(|reading| reading.driver.clone());
        let by_nvml = match records.reading {
            Some(reading) if reading.from_nvml => reading.driver.clone(),
            _ => None,
        };
        let by_client = || records.clients.iter().find_map(|client| client.info.driver.clone());
        let by_call = || records.calls.first().map(|calls| calls.driver.clone());
        Self {
            own: by_nvml.or_else(by_client).or_else(by_call),
            on_bus,
            by_rings: records.reading.and_then(|reading| reading.resembles.clone()),
        }
    }

    /// The name to show. A guess from the rings' names is not shown.
    pub fn certain(&self) -> Option<Text> {
        self.own.clone().or_else(|| self.on_bus.clone())
    }

    /// Every name, the most reliable first.
    pub fn all(&self) -> impl Iterator<Item = &str> {
        [&self.own, &self.on_bus, &self.by_rings].into_iter().filter_map(Option::as_deref)
    }

    /// Looks up the most reliable name in the table of drivers.
    pub fn driver(&self) -> &'static Driver {
        Driver::named(self.all().next())
    }
}
