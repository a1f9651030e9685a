//! Reads a list of items, in bounded memory however long the list or a line of it is.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::mpsc::{Receiver, sync_channel};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::text::{self, MOST_ITEM_BYTES};
use crate::store::queue::NewItem;

/// The limits of what one transaction adds. Its last item may take it past the bytes.
const BATCH_ITEMS: usize = 1024;
const BATCH_BYTES: usize = 4 << 20;
/// How many are read while the last batch is being added. They take 32 MiB at most.
const ITEMS_AHEAD: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ItemSeparator {
    /// LF, CRLF or CR. Empty lines are no items.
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
    let (mut source, mut ends): (Box<dyn BufRead>, &[u8]) = match separator {
        ItemSeparator::Line => (decoded(source)?, b"\n\r"),
        ItemSeparator::Nul => (Box::new(BufReader::new(source)), b"\0"),
    };
    loop {
        let (mut bytes, end) = read_to_one_of(&mut source, ends)?;
        // In a list that has an LF, a CR may be part of a name.
        if end == Some(b'\n') {
            ends = b"\n";
        }
        if separator == ItemSeparator::Line {
            bytes.pop_if(|last| *last == b'\r');
        }
        let is_item = !bytes.is_empty() || end == Some(0);
        if (is_item && !take(text::new_item(&bytes))) || end.is_none() {
            return Ok(());
        }
    }
}

/// Also returns the end that it found. Of a long item it keeps just enough to tell that it is too long.
fn read_to_one_of(source: &mut impl BufRead, ends: &[u8]) -> io::Result<(Vec<u8>, Option<u8>)> {
    let mut bytes = Vec::new();
    loop {
        let available = match source.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            available => available?,
        };
        let length =
            memchr::memchr2(ends[0], ends[ends.len() - 1], available).unwrap_or(available.len());
        let (end, room) =
            (available.get(length).copied(), MOST_ITEM_BYTES + "\r\n".len() - bytes.len());
        bytes.extend(&available[..length.min(room)]);
        source.consume(length + usize::from(end.is_some()));
        if end.is_some() || length == 0 {
            return Ok((bytes, end));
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
