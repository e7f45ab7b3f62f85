//! Samples, and the table that compares them.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;

/// Times in seconds.
#[derive(Clone, Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn exactly(seconds: f64) -> Self {
        Self(vec![seconds])
    }

    pub fn push(&mut self, time: Duration) {
        self.0.push(time.as_secs_f64());
        self.0.sort_by(f64::total_cmp);
    }

    pub async fn time<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let started = Instant::now();
        let outcome = work.await?;
        self.push(started.elapsed());
        Ok(outcome)
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    fn quantile(&self, part: f64) -> f64 {
        self.0[((self.0.len() - 1) as f64 * part).round() as usize]
    }
}

/// The median, and half of the range of the middle 80% as a part of it, which `{:#}` leaves out.
impl fmt::Display for Samples {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let median = self.median();
        let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
        let (unit, name) = units.into_iter().find(|(unit, _)| median >= *unit).unwrap_or(units[2]);
        let decimals = [100.0, 10.0].iter().take_while(|bound| median / unit < **bound).count();
        write!(formatter, "{:.decimals$} {name}", median / unit)?;
        match self.0.len() {
            count if count == 1 || formatter.alternate() => Ok(()),
            _ => write!(
                formatter,
                " ±{:.0}%",
                (self.quantile(0.9) - self.quantile(0.1)) / median * 50.0
            ),
        }
    }
}

pub fn print_heading() {
    println!(
        "| Work | Beside | Tripline | Peer | Result | Target | Met |\n|---|---|---|---|---|---|---|"
    );
}

/// Prints Tripline's rate as a multiple of the peer's, which is to be at least `target`.
pub fn compare(work: &str, beside: &str, tripline: &Samples, peer: &Samples, target: f64) {
    let ratio = peer.median() / tripline.median();
    println!(
        "| {work} | {beside} | {tripline} | {peer} | {ratio:.2}× its rate | {target:.2}× | {} |",
        verdict(ratio >= target)
    );
}

/// Like [`compare`], where the target is a time of Tripline's own.
pub fn compare_under(work: &str, beside: &str, tripline: &Samples, peer: &Samples, seconds: f64) {
    let (ratio, target) = (peer.median() / tripline.median(), Samples::exactly(seconds));
    println!(
        "| {work} | {beside} | {tripline} | {peer} | {ratio:.2}× its rate | under {target} | {} |",
        verdict(tripline.median() < seconds)
    );
}

/// Prints a figure that is to stay under `most`.
pub fn bound(work: &str, figure: f64, most: f64, unit: &str) {
    let decimals = if most > 1.0 { 1 } else { 2 };
    println!(
        "| {work} | | | | {figure:.decimals$}{unit} | under {most}{unit} | {} |",
        verdict(figure < most)
    );
}

fn verdict(met: bool) -> &'static str {
    if met { "yes" } else { "**no**" }
}
