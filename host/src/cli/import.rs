//! Writes a stream of rows in one transaction. One page is parsed while the last is written.

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use serde::Serialize;
use tokio::sync::mpsc;
use tripline::{Error, Operation, Preview, Record, Transaction, Tripline, WriteOptions};

use crate::files::{Rejection, Rows};
use crate::output::count;

/// A multiple of the usual chunk and job sizes, so that no job is left half full.
const PAGE_RECORDS: usize = 2_000;
const PAGE_BYTES: usize = 4 << 20;

/// A dry run shows this many, so that its memory is bounded like that of a real run.
const MOST_PREVIEWS: usize = 1_000;

#[derive(Default, Serialize)]
pub(crate) struct Imported {
    /// The records that were kept or, in a dry run, would have been.
    pub(crate) written: u64,
    pub(crate) rejected: Vec<Rejection>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) previews: Vec<Preview>,
}

#[derive(Default)]
struct Page {
    records: Vec<Record>,
    /// The line of each record.
    lines: Vec<u64>,
    rejected: Vec<Rejection>,
    is_last: bool,
    /// Whether the rest of the file cannot be read.
    is_broken: bool,
}

pub(crate) async fn import(
    host: &Tripline,
    operation: Operation,
    options: WriteOptions,
    open: impl FnOnce() -> Result<Rows, Rejection> + Send + 'static,
    bar: &ProgressBar,
) -> Result<Imported> {
    let mut pages = read_pages(open);
    let mut next_page = async || pages.recv().await.context("the file's reader ended abruptly");
    // On SQLite other writers wait from `begin` on, so it waits for the input first.
    let mut page = next_page().await?;
    let (partial, mut imported) = (options.partial, Imported::default());
    let mut transaction = host.begin(options).await?;
    loop {
        let (is_last, is_broken) = (page.is_last, page.is_broken);
        imported.rejected.append(&mut page.rejected);
        let can_commit = !is_broken
            && (partial || imported.rejected.is_empty())
            && imported.write(&mut transaction, operation, page).await?;
        if !can_commit {
            return Ok(Imported { rejected: imported.sorted().rejected, ..Imported::default() });
        } else if is_last {
            transaction.commit().await?;
            return Ok(imported.sorted());
        }
        bar.set_message(count(imported.written, "record"));
        page = next_page().await?;
    }
}

impl Imported {
    /// Returns whether the transaction can go on.
    async fn write(
        &mut self,
        transaction: &mut Transaction<'_>,
        operation: Operation,
        Page { records, lines, .. }: Page,
    ) -> Result<bool> {
        let (errors, goes_on) = match transaction.write(operation, records).await {
            Ok(saved) => {
                let errors: Vec<_> = saved.errors().cloned().collect();
                self.written += (saved.results.len() - errors.len()) as u64;
                let room = MOST_PREVIEWS - self.previews.len();
                self.previews.extend(saved.previews.into_iter().take(room));
                (errors, true)
            }
            Err(Error::Rejected(errors)) => (errors, false),
            Err(error) => return Err(error).context("nothing was written"),
        };
        let placed = errors.into_iter().map(|error| Rejection::of(lines[error.index], error));
        self.rejected.extend(placed);
        Ok(goes_on)
    }

    fn sorted(mut self) -> Self {
        self.rejected.sort_by_key(|rejection| rejection.line);
        self
    }
}

/// A thread of its own, since the runtime would not shut down while a task waits for input.
fn read_pages(
    open: impl FnOnce() -> Result<Rows, Rejection> + Send + 'static,
) -> mpsc::Receiver<Page> {
    let (sender, pages) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut rows = open().unwrap_or_else(|fault| Box::new(std::iter::once(Err(fault))));
        loop {
            let page = Page::read(&mut rows);
            if page.is_last | sender.blocking_send(page).is_err() {
                break;
            }
        }
    });
    pages
}

impl Page {
    fn read(rows: &mut Rows) -> Self {
        let (mut page, mut size) = (Self::default(), 0);
        while page.records.len() + page.rejected.len() < PAGE_RECORDS && size < PAGE_BYTES {
            let row = match rows.next() {
                Some(Ok(row)) => row,
                None => return Self { is_last: true, ..page },
                Some(Err(fault)) => {
                    page.rejected.push(fault);
                    return Self { is_last: true, is_broken: true, ..page };
                }
            };
            size += row.size;
            match row.record {
                Ok(record) => {
                    page.records.push(record);
                    page.lines.push(row.line);
                }
                Err(rejection) => page.rejected.push(rejection),
            }
        }
        page
    }
}
