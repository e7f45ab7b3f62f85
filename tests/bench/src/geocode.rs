//! Geocoding against a local server: from the insert until every record has its coordinates.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tripline::{JobFilter, Query, Tripline};
use tripline_test_support::places::{Airport, Places, synthetic_airports};

use crate::measure::{Samples, bound, compare};
use crate::project::{DATABASES, Database, Project};
use crate::{Shrink, peers};

const ROUNDS: usize = 3;
const LATENCY: Duration = Duration::from_millis(20);

fn project(database: Database, places: &Places, concurrency: usize, more: &str) -> Result<Project> {
    let settings = format!(
        r#"{more}
        [object.airport.fields]
        code = {{ type = "text", required = true, max_length = 15 }}
        full_name = {{ type = "text", required = true, max_length = 255 }}
        latitude = {{ type = "decimal", scale = 6 }}
        longitude = {{ type = "decimal", scale = 6 }}

        [endpoint.maps]
        url = "{}"
        secret = {{ env = "KEY", query = "key" }}
        concurrency = {concurrency}

        [process.geocode]
        component = "builtin:geocoder"
        object = "airport"
        events = ["after_insert", "after_update"]
        when_changed = ["code", "full_name"]
        async = true
        endpoints = ["maps"]
        config = {{ provider = "google-legacy", endpoint = "maps", query = ["code", "full_name"] }}
        "#,
        places.url()
    );
    Project::new(database, &settings)
}

/// A thousand to a transaction, as the peer does.
async fn insert(host: &Tripline, airports: &[Airport]) -> Result<()> {
    for airports in airports.chunks(1_000) {
        let rows: Vec<_> = airports
            .iter()
            .map(|airport| json!({ "code": airport.code, "full_name": airport.name }))
            .collect();
        host.insert("airport", &rows).await?;
    }
    Ok(())
}

/// Every airport has its coordinates and was asked for once, and no transaction passed its quota.
async fn verify(project: &Project, places: &Places, airports: &[Airport]) -> Result<()> {
    let host = project.open().await?;
    let records = host.query(&Query::new("airport")).await?;
    ensure!(
        records.len() == airports.len() && places.request_count() == airports.len(),
        "{} requests were made",
        places.request_count()
    );
    for (record, airport) in records.iter().zip(airports) {
        let is_near = |field, degrees: f64| {
            record
                .get(field)
                .and_then(|stored| stored.to_string().parse::<f64>().ok())
                .is_some_and(|stored| (stored - degrees).abs() < 0.51e-6)
        };
        ensure!(
            is_near("latitude", airport.latitude) && is_near("longitude", airport.longitude),
            "{record:?} is wrong"
        );
    }
    ensure!(
        host.jobs(&JobFilter::default()).await?.iter().all(|job| job.callouts <= 100),
        "a transaction passed its quota"
    );
    Ok(host.close().await?)
}

async fn through_tripline(
    database: Database,
    airports: &[Airport],
    latency: Duration,
    samples: &mut Samples,
) -> Result<()> {
    let places = Places::start(airports);
    places.set_latency(latency);
    let project = project(database, &places, 64, "")?;
    let host = project.open().await?;
    let worker = host.start_worker().await?;
    samples
        .time(async { Ok((insert(&host, airports).await?, worker.until_idle().await?)) })
        .await?;
    worker.stop().await?;
    host.close().await?;
    verify(&project, &places, airports).await
}

pub async fn run(shrink: Shrink) -> Result<()> {
    let airports = synthetic_airports(shrink.of(50_000));
    for database in DATABASES {
        let [mut tripline, mut river, mut requests, mut delayed]: [Samples; 4] = Default::default();
        for _ in 0..ROUNDS {
            through_tripline(database, &airports, Duration::ZERO, &mut tripline).await?;
            let places = Places::start(&airports);
            let project = project(database, &places, 64, "")?;
            let pool = project.pool().await?;
            river
                .time(peers::river::geocode(
                    peers::river::builder(&pool).await?,
                    &pool,
                    places.url(),
                    &airports,
                    64,
                ))
                .await?;
            verify(&project, &places, &airports).await?;
            requests.time(peers::requests::send_all(places.url(), &airports, 64)).await?;
            through_tripline(database, &airports, LATENCY, &mut delayed).await?;
        }
        let work = format!("Geocode {} records, {database}", airports.len());
        compare(&work, "A native River worker", &tripline, &river, 8.0);
        compare("For scale: only its requests, with reqwest", "The same", &requests, &river, 8.0);
        compare(
            &format!("{work}, 20 ms, 64 at once"),
            "The ceiling",
            &delayed,
            &ceiling(airports.len(), 64),
            0.9,
        );
    }
    Ok(())
}

fn ceiling(requests: usize, concurrency: usize) -> Samples {
    Samples::exactly(LATENCY.as_secs_f64() * requests as f64 / concurrency as f64)
}

/// The program itself on a file of airports, with the columns iata, name, lat and lon.
pub async fn airports(file: Option<&str>) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Line {
        iata: String,
        name: String,
        lat: f64,
        lon: f64,
    }
    let airport = |line: csv::Result<Line>| {
        line.map(|line| Airport::new(&line.iata, &line.name, line.lat, line.lon))
    };
    let airports = match file {
        Some(file) => {
            csv::Reader::from_path(file)?.deserialize().map(airport).collect::<Result<_, _>>()?
        }
        None => synthetic_airports(7_884),
    };
    let places = Places::start(&airports);
    places.set_latency(LATENCY);
    let project = project(Database::Sqlite, &places, 16, "")?;
    let mut input = csv::Writer::from_path(project.folder.path().join("airports.csv"))?;
    input.write_record(["code", "full_name"])?;
    airports.iter().try_for_each(|airport| input.write_record([&airport.code, &airport.name]))?;
    input.flush()?;
    project.run(&["check"]).await?;

    let mut samples = Samples::default();
    let both = async {
        Ok(project
            .run(&["insert", "airport", "airports.csv"])
            .await?
            .max(project.run(&["work", "--until-idle"]).await?))
    };
    let peak = samples.time(both).await?;
    verify(&project, &places, &airports).await?;
    let work = format!("`insert` and `work`, {} airports, 20 ms, 16 at once", airports.len());
    compare(&work, "The ceiling", &samples, &ceiling(airports.len(), 16), 1.0 / 1.25);
    bound("The same, peak memory", peak, 150.0, " MB");
    Ok(())
}

/// Worker processes on one PostgreSQL database, with an endpoint that allows more than they ask.
pub async fn workers(shrink: Shrink) -> Result<()> {
    let airports = synthetic_airports(shrink.of(7_200));
    let mut samples: [Samples; 2] = Default::default();
    for (count, samples) in [1, 3].into_iter().zip(&mut samples) {
        let places = Places::start(&airports);
        places.set_latency(Duration::from_millis(500));
        let project = project(Database::Postgres, &places, 2_000, "[jobs]\nslots = 2")?;
        insert(&project.open().await?, &airports).await?;
        let work = (0..count).map(|_| project.run(&["work", "--until-idle"]));
        samples.time(futures_util::future::try_join_all(work)).await?;
        verify(&project, &places, &airports).await?;
    }
    compare(
        &format!("Geocode {} records, 500 ms, 3 workers of 2 slots", airports.len()),
        "1 worker",
        &samples[1],
        &samples[0],
        2.5,
    );
    Ok(())
}
