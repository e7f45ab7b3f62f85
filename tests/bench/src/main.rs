//! Tripline beside its peers. Contestants alternate within one run, and must agree on the output.

mod batch;
mod calls;
mod ceiling;
mod geocode;
mod http;
mod languages;
mod latency;
mod measure;
// Every contestant allocates as the `tripline` program does.
#[path = "../../../host/src/cli/memory.rs"]
mod memory;
mod peers;
mod poll;
mod project;
#[path = "../shared/round.rs"]
mod round;
#[path = "../shared/rule.rs"]
mod rule;
#[path = "../shared/whole.rs"]
mod whole;
mod wide;
mod writes;

use anyhow::{Context, Result, bail};

const GROUPS: [&str; 12] = [
    "calls",
    "writes",
    "geocode",
    "latency",
    "airports",
    "batch",
    "workers",
    "http",
    "poll",
    "ceiling",
    "languages",
    "wide",
];

/// The sizes that the targets name are divided by this, for a quick look.
#[derive(Clone, Copy)]
pub struct Shrink(usize);

impl Shrink {
    pub fn of(self, size: usize) -> usize {
        size / self.0
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    // SAFETY: nothing has opened a database yet.
    unsafe { memory::untrack_sqlite() };
    let (mut groups, mut shrink, mut airports, mut feature) = (Vec::new(), Shrink(1), None, None);
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--shrink" => {
                shrink = Shrink(arguments.next().context("--shrink needs a number")?.parse()?)
            }
            "--airports" => airports = arguments.next(),
            "--feature" => feature = arguments.next(),
            http::BARE_SERVER => {
                let (address, database) =
                    arguments.next().zip(arguments.next()).unwrap_or_default();
                return peers::axum::serve(&address, &database).await;
            }
            group if GROUPS.contains(&group) => groups.push(argument),
            _ => bail!(
                "expected --shrink N, --airports FILE, --feature TEXT or any of {}",
                GROUPS.join(", ")
            ),
        }
    }
    measure::print_heading();
    for group in GROUPS
        .into_iter()
        .filter(|group| groups.is_empty() || groups.iter().any(|chosen| chosen == group))
    {
        match group {
            "calls" => tokio::task::spawn_blocking(calls::run).await??,
            "writes" => writes::run(shrink).await?,
            "geocode" => geocode::run(shrink).await?,
            "latency" => latency::run().await?,
            "airports" => geocode::airports(airports.as_deref()).await?,
            "batch" => batch::run(shrink).await?,
            "workers" => geocode::workers(shrink).await?,
            "http" => http::run(shrink).await?,
            "poll" => poll::run(shrink).await?,
            "ceiling" => ceiling::run(shrink).await?,
            "languages" => languages::run().await?,
            _ => wide::run(shrink, feature.as_deref()).await?,
        }
    }
    Ok(())
}
