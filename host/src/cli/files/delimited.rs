//! The syntax of CSV, both ways.
//!
//! The `csv` crate does not say whether a cell was quoted, which is what tells empty text from
//! null, and it lets an open quote swallow the rest of a file.

use std::io::BufRead;

use super::scanner::{Fault, Scanner};

/// As many as a spreadsheet has columns.
const MOST_CELLS: usize = 16_384;

pub(crate) const DELIMITERS: [u8; 4] = *b",;\t|";

const TOTALS: [&str; 6] = ["total", "totals", "subtotal", "grand total", "sum", "summe"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cell {
    pub(crate) text: String,
    pub(crate) is_quoted: bool,
}

impl Cell {
    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

/// Reads the next row, with the line on which it begins.
pub(crate) fn read_row(
    scanner: &mut Scanner<impl BufRead>,
    delimiter: u8,
) -> Result<Option<(u64, Vec<Cell>)>, Fault> {
    if scanner.peek()?.is_none() {
        return Ok(None);
    }
    let line = scanner.begin_record();
    let mut cells = vec![read_cell(scanner, delimiter, line)?];
    while scanner.eat(delimiter)? {
        if cells.len() == MOST_CELLS {
            return Err(Fault::new(line, format!("a row may have at most {MOST_CELLS} cells")));
        }
        cells.push(read_cell(scanner, delimiter, line)?);
    }
    if scanner.eat(b'\r')? | scanner.eat(b'\n')? || scanner.peek()?.is_none() {
        Ok(Some((line, cells)))
    } else {
        Err(Fault::new(line, "a cell goes on after its closing quote; write a quote in it as \"\""))
    }
}

fn read_cell(scanner: &mut Scanner<impl BufRead>, delimiter: u8, line: u64) -> Result<Cell, Fault> {
    let mut bytes = Vec::new();
    scanner.take_while(&mut bytes, |byte| byte == b' ')?;
    let is_quoted = scanner.eat(b'"')?;
    if is_quoted {
        bytes.clear();
        loop {
            scanner.take_while(&mut bytes, |byte| byte != b'"')?;
            if !scanner.eat(b'"')? {
                return Err(Fault::new(line, "a quote is opened and never closed"));
            } else if !scanner.eat(b'"')? {
                break;
            }
            bytes.push(b'"');
        }
        scanner.take_while(&mut Vec::new(), |byte| byte == b' ')?;
    } else {
        scanner.take_while(&mut bytes, |byte| ![delimiter, b'\r', b'\n'].contains(&byte))?;
    }
    Ok(Cell { text: scanner.text(bytes)?, is_quoted })
}

/// A cell that no spreadsheet runs as a formula, and that [`unguarded`] reads back.
pub(crate) fn write_text(text: &str) -> String {
    if is_total_label(text) { format!("\"{text}\"") } else { write_name(text) }
}

/// A cell of the header, which no reader takes for a row of totals.
pub(crate) fn write_name(text: &str) -> String {
    let guard = if is_formula(text) { "'" } else { "" };
    // A spreadsheet may split at any delimiter, and so find a formula in the middle of a cell.
    let is_special = |byte| DELIMITERS.contains(&byte) || b"\"\r\n".contains(&byte);
    if text.is_empty() || text.trim() != text || text.bytes().any(is_special) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        [guard, text].concat()
    }
}

/// Whether this text, unquoted, may begin a row of totals.
pub(crate) fn is_total_label(text: &str) -> bool {
    let word = text.trim().trim_end_matches(':');
    TOTALS.iter().any(|total| total.eq_ignore_ascii_case(word))
}

/// Takes off the apostrophe that [`write_text`] puts before a formula.
pub(crate) fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text)
}

/// Text that looks guarded counts too, so that its own apostrophe survives.
fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(['\t', '\r'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
