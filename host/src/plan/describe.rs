//! Reads a component, and asks its handler what it needs.

use std::borrow::Cow;
use std::path::Path;
use std::time::Duration;

use crate::quota::{Amounts, Budget, Meter, Quota, micros};
use crate::sandbox::{Component, Host, Identity, Request, Stop, wit};
use crate::text::unknown;
use crate::{Engine, Failure, LogLevel, Result};

const BUILT_IN: [(&str, &[u8]); 2] = [
    ("builtin:geocoder", include_bytes!("../../builtin/geocoder.wasm")),
    ("builtin:webhook", include_bytes!("../../builtin/webhook.wasm")),
];

const LARGEST_COMPONENT: u64 = 256 << 20;

const LONGEST_DESCRIBE: Duration = Duration::from_secs(10);

/// The built-in component of this name, or else the file at `path`.
pub(super) fn read_component(name: &str, path: &Path) -> Result<Cow<'static, [u8]>, String> {
    if name.starts_with("builtin:") {
        let found = BUILT_IN.iter().find(|(built_in, _)| *built_in == name);
        return found
            .map(|(_, bytes)| Cow::Borrowed(*bytes))
            .ok_or_else(|| unknown("component", name, BUILT_IN.map(|(name, _)| name)));
    }
    if path.metadata().is_ok_and(|file| file.len() > LARGEST_COMPONENT) {
        return Err(format!("a component may be at most {LARGEST_COMPONENT} bytes"));
    }
    std::fs::read(path).map(Cow::Owned).map_err(|error| error.to_string())
}

pub(super) fn describing_budget(mut limits: Amounts) -> Budget {
    limits[Quota::WallTime] = limits[Quota::WallTime].min(micros(LONGEST_DESCRIBE));
    Budget::new(limits)
}

/// What the handler needs under `config`, or why it refuses that.
pub(super) fn describe(
    engine: &Engine,
    component: &Component,
    config: &str,
    meter: Meter<'_>,
    process: &str,
) -> Result<Result<wit::Description, String>> {
    let call = async { Ok(component.describe(config, &mut Describing(meter, process)).await) };
    engine.block_on(std::pin::pin!(call))
}

/// The host of a `describe` call, which offers nothing.
struct Describing<'a>(Meter<'a>, &'a str);

impl Host for Describing<'_> {
    fn meter(&self) -> Meter<'_> {
        self.0
    }

    fn identity(&self) -> Identity {
        Identity { process: self.1.into(), ..Identity::default() }
    }

    fn log_level(&self) -> LogLevel {
        LogLevel::Off
    }

    fn in_job(&self) -> bool {
        false
    }

    async fn answer(&mut self, _: Request, _: Duration) -> Result<Duration, Stop> {
        Err(Failure::malformed("it may not call the host").into())
    }
}
