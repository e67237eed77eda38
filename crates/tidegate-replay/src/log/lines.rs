//! Turns a log's bytes into numbered lines.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// Servers cap a request line and its headers far below this, so a longer line is not a request.
pub(crate) const MAX_LINE: usize = 1 << 20;
const BUFFER: usize = 64 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(super) type Reader = Box<dyn Read>;

/// Undoes gzip, and drops or follows a byte-order mark.
pub(super) fn decode(input: Reader) -> io::Result<Reader> {
    let (magic, mut input) = peek(input, GZIP_MAGIC.len())?;
    if magic == GZIP_MAGIC {
        input = Box::new(MultiGzDecoder::new(input));
    }
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)))
}

/// The first `count` bytes, and a reader that still starts with them.
pub(super) fn peek(mut input: Reader, count: usize) -> io::Result<(Vec<u8>, Reader)> {
    let mut head = Vec::new();
    input.by_ref().take(count as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(input))))
}

/// Splits at LF, CRLF or CR, and never holds more than [`MAX_LINE`] bytes of a line.
pub(super) struct Lines<R> {
    input: BufReader<R>,
    number: u64,
    after_cr: bool,
}

impl<R: Read> Lines<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(BUFFER, input), number: 0, after_cr: false }
    }

    /// The number of the line last read, from 1.
    pub(super) fn number(&self) -> u64 {
        self.number
    }

    /// Appends the next line to `line`, which stops growing at [`MAX_LINE`]. False at the end.
    pub(super) fn read(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        let mut started = false;
        loop {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() {
                self.number += u64::from(started);
                return Ok(started);
            }
            if std::mem::take(&mut self.after_cr) && buffer[0] == b'\n' {
                self.input.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            line.extend_from_slice(&buffer[..length.min(MAX_LINE.saturating_sub(line.len()))]);
            if let Some(end) = end {
                self.after_cr = buffer[end] == b'\r';
                self.input.consume(end + 1);
                self.number += 1;
                return Ok(true);
            }
            self.input.consume(length);
            started = true;
        }
    }
}
