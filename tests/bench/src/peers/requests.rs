//! The geocoder's requests by themselves, which no contestant can do without.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use tripline_test_support::places::{Airport, KEY};

/// Asks for each airport, and neither reads the reply nor stores anything.
pub async fn send_all(url: &str, airports: &[Airport], concurrency: usize) -> Result<()> {
    let (client, url) = (super::http_client(), format!("{url}/maps/api/place/textsearch/json"));
    let send = async |airport: &Airport| {
        let request = client.get(&url).query(&[("query", &*airport.query()), ("key", KEY)]);
        request.send().await?.error_for_status()?.bytes().await.map(drop)
    };
    Ok(stream::iter(airports).map(send).buffer_unordered(concurrency).try_collect().await?)
}
