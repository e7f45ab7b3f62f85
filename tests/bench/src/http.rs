//! The server: single inserts beside a bare handler, and its pages over a long history.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use tripline_test_support::places::KEY;

use crate::measure::{Samples, bound, compare};
use crate::project::{DATABASES, Database, Pool, Project, Running, numbers};
use crate::writes::{AFTER_INSERT, BEFORE_INSERT, ITEM, Item, checksum, items};
use crate::{Shrink, peers};

const ROUNDS: usize = 9;
const CLIENTS: [usize; 3] = [1, 8, 32];
const INSERTS: usize = 1_600;

const PAGES: [&str; 9] = [
    "api/status",
    "api/jobs",
    "api/jobs?state=failed",
    "api/failures",
    "api/activity",
    "api/batches",
    "api/flows",
    "api/objects/item/records/1/trace",
    "metrics",
];

/// The argument with which the benchmark runs itself as the bare server.
pub const BARE_SERVER: &str = "--bare-server";

pub async fn serve(project: &Project, client: &reqwest::Client) -> Result<(Running, String)> {
    start(client, |address| project.spawn(&["serve", "--listen", address])).await
}

/// Starts a server on a free port, and returns its URL once it answers.
async fn start(
    client: &reqwest::Client,
    spawn: impl FnOnce(&str) -> Result<Running>,
) -> Result<(Running, String)> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let (running, started) = (spawn(&address)?, Instant::now());
    while client.get(format!("http://{address}/healthz")).send().await.is_err() {
        ensure!(started.elapsed() < Duration::from_secs(30), "the server did not start");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok((running, format!("http://{address}")))
}

async fn post_all(client: &reqwest::Client, url: &str, item: &Item, clients: usize) -> Result<()> {
    let post = async || {
        for _ in 0..INSERTS / clients {
            client
                .post(url)
                .bearer_auth(KEY)
                .json(&json!({ "records": [item] }))
                .send()
                .await?
                .error_for_status()?
                .bytes()
                .await?;
        }
        anyhow::Ok(())
    };
    futures_util::future::try_join_all((0..clients).map(|_| post())).await.map(drop)
}

pub async fn run(shrink: Shrink) -> Result<()> {
    let (client, item) = (peers::http_client(), &items(1)[0]);
    for database in DATABASES {
        let (project, apart) = (
            Project::new(database, &format!("{ITEM}{BEFORE_INSERT}"))?,
            Project::new(database, ITEM)?,
        );
        let (ours, theirs) = (project.pool().await?, apart.pool().await?);
        let (_server, url) = serve(&project, &client).await?;
        let (_bare_server, bare_url) = start(&client, |address| {
            apart.spawn_program(&std::env::current_exe()?, &[BARE_SERVER, address, &apart.url])
        })
        .await?;
        let url = format!("{url}/api/objects/item/insert");
        for clients in CLIENTS {
            let (mut tripline, mut bare) = (Samples::default(), Samples::default());
            for _ in 0..ROUNDS {
                tripline.time(post_all(&client, &url, item, clients)).await?;
                bare.time(post_all(&client, &bare_url, item, clients)).await?;
            }
            ensure!(checksum(&ours).await? == checksum(&theirs).await?, "the tables differ");
            let work =
                format!("{INSERTS} single inserts over HTTP, {clients} at a time, {database}");
            compare(&work, "Bare axum and sqlx", &tripline, &bare, 0.7);
        }
        pages(database, &client, shrink.of(1_000_000)).await?;
    }
    Ok(())
}

/// Copies one real job of [`AFTER_INSERT`], and its history, `count` times.
pub async fn fill_history(project: &Project, pool: &Pool, count: usize) -> Result<()> {
    let (host, numbers) = (project.open().await?, numbers(count));
    host.insert("item", &items(1)).await?;
    host.work_until_idle().await?;
    host.close().await?;
    let job = "kind, process, members, object, state, calls_out, records, attempts, run_at, created_at, finished_at";
    pool.execute(&format!("{numbers} INSERT INTO tripline_job ({job}) SELECT {job} FROM numbers, (SELECT * FROM tripline_job LIMIT 1) AS one")).await?;
    let history = "INSERT INTO tripline_history (object, bucket, job, at, entry) SELECT object, n / 256, n, at, entry";
    pool.execute(&format!(
        "{numbers} {history} FROM numbers, (SELECT * FROM tripline_history LIMIT 1) AS one"
    ))
    .await?;
    pool.analyze().await
}

async fn pages(database: Database, client: &reqwest::Client, count: usize) -> Result<()> {
    let project = Project::new(database, &format!("{ITEM}{AFTER_INSERT}"))?;
    fill_history(&project, &project.pool().await?, count).await?;
    let (_server, url) = serve(&project, client).await?;
    let mut slowest = (0.0, "");
    for page in PAGES {
        let mut samples = Samples::default();
        for _ in 0..ROUNDS {
            samples
                .time(async {
                    Ok(client
                        .get(format!("{url}/{page}"))
                        .bearer_auth(KEY)
                        .send()
                        .await?
                        .error_for_status()?
                        .bytes()
                        .await?)
                })
                .await?;
        }
        slowest = if samples.median() > slowest.0 { (samples.median(), page) } else { slowest };
    }
    bound(
        &format!("The slowest page (`/{}`) over {count} jobs and steps, {database}", slowest.1),
        slowest.0 * 1e3,
        100.0,
        " ms",
    );
    Ok(())
}
