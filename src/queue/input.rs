//! Reads a list of items, in bounded memory however long the list or a line of it is.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::mpsc::{Receiver, sync_channel};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::text::{self, MOST_ITEM_BYTES};
use crate::store::queue::NewItem;

/// What one transaction adds: no more items, and few more bytes.
const BATCH_ITEMS: usize = 1024;
const BATCH_BYTES: usize = 4 << 20;
/// Read while the last batch is being added: 32 MiB of the longest items.
const ITEMS_AHEAD: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ItemSeparator {
    /// LF or CRLF. Empty lines are no items.
    Line,
    Nul,
}

/// A list that is read on a thread of its own, so that a slow writer's items need not wait for
/// a batch to fill.
pub struct ItemReader(Receiver<io::Result<NewItem>>);

impl ItemReader {
    pub fn read(source: impl Read + Send + 'static, separator: ItemSeparator) -> io::Result<Self> {
        let (sender, receiver) = sync_channel(ITEMS_AHEAD);
        std::thread::Builder::new().spawn(move || {
            // Without a receiver there is nobody left to tell.
            if let Err(error) = split(source, separator, |item| sender.send(Ok(item)).is_ok()) {
                let _ = sender.send(Err(error));
            }
        })?;
        Ok(Self(receiver))
    }

    /// Waits for an item. None at the end of the list.
    pub fn next_item(&self) -> io::Result<Option<NewItem>> {
        self.0.recv().ok().transpose()
    }

    /// Waits for an item, and takes those that are ready after it. Empty at the end of the list.
    pub fn next_batch(&self) -> io::Result<Vec<NewItem>> {
        let mut error = None;
        let ready = self.0.recv().into_iter().chain(self.0.try_iter());
        let batch = batch(ready.map_while(|item| item.map_err(|cause| error = Some(cause)).ok()));
        error.map_or(Ok(batch), Err)
    }
}

pub fn batch(mut items: impl Iterator<Item = NewItem>) -> Vec<NewItem> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < BATCH_ITEMS
        && bytes < BATCH_BYTES
        && let Some(item) = items.next()
    {
        bytes += item.text.len();
        batch.push(item);
    }
    batch
}

/// Gives `take` each item, until it returns false.
fn split(
    source: impl Read,
    separator: ItemSeparator,
    mut take: impl FnMut(NewItem) -> bool,
) -> io::Result<()> {
    let mut source = decoded(source)?;
    let end = if separator == ItemSeparator::Line { b'\n' } else { 0 };
    loop {
        let mut bytes = Vec::new();
        let longest_line = MOST_ITEM_BYTES + "\r\n".len();
        if (&mut source).take(longest_line as u64).read_until(end, &mut bytes)? == 0 {
            return Ok(());
        }
        if bytes.pop_if(|last| *last == end).is_none() && bytes.len() == longest_line {
            source.skip_until(end)?;
        }
        if separator == ItemSeparator::Line {
            bytes.pop_if(|last| *last == b'\r');
            if bytes.is_empty() {
                continue;
            }
        }
        if !take(text::new_item(bytes)) {
            return Ok(());
        }
    }
}

/// Windows begins UTF-8 and UTF-16 with a byte order mark. Anything else passes unchanged.
fn decoded<'a>(source: impl Read + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    let mut source = BufReader::new(source);
    // The decoder waits for three bytes, which would hold back a first item of one letter.
    if !matches!(source.fill_buf()?, [0xef | 0xfe | 0xff, ..]) {
        return Ok(Box::new(source));
    }
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    Ok(Box::new(BufReader::new(decoder)))
}
