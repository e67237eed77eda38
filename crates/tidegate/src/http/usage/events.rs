//! Finds the data of server-sent events in a stream that arrives in pieces.

use memchr::memchr2;

const DATA: &[u8] = b"data:";
const BOM: &[u8] = "\u{feff}".as_bytes();

/// How the last event of an OpenAI or Anthropic stream starts. Clients may hang up on seeing it.
const LAST_EVENTS: [&[u8]; 3] =
    [b"[DONE]", br#"{"type":"message_stop""#, br#"{"type":"response.completed""#];
const LONGEST_START: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Events {
    line: Line,
    after_cr: bool,
    /// The start of the current event's data, without white space.
    start: Vec<u8>,
    have_ended: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Piece<'a> {
    Data(&'a [u8]),
    EndOfEvent,
}

#[derive(Clone, Copy, Debug, Default)]
enum Line {
    #[default]
    Empty,
    /// So many bytes of `data:` have been read.
    Field(usize),
    Data,
    Other,
}

impl Events {
    /// Whether the stream has said that it is complete.
    pub(super) fn have_ended(&self) -> bool {
        self.have_ended
    }

    pub(super) fn feed<'a>(&mut self, mut bytes: &'a [u8], mut emit: impl FnMut(Piece<'a>)) {
        while let Some(&byte) = bytes.first() {
            let after_cr = std::mem::replace(&mut self.after_cr, byte == b'\r');
            let mut taken = 1;
            match (self.line, byte) {
                (_, b'\n') if after_cr => {}
                (Line::Empty, b'\r' | b'\n') => {
                    self.start.clear();
                    emit(Piece::EndOfEvent);
                }
                (_, b'\r' | b'\n') => self.line = Line::Empty,
                (Line::Empty, _) if BOM.contains(&byte) => {}
                (Line::Empty, _) => self.line = Line::after(0, byte),
                (Line::Field(read), _) => self.line = Line::after(read, byte),
                (Line::Data | Line::Other, _) => {
                    taken = memchr2(b'\r', b'\n', bytes).unwrap_or(bytes.len());
                    if let Line::Data = self.line {
                        self.note_start(&bytes[..taken]);
                        emit(Piece::Data(&bytes[..taken]));
                    }
                }
            }
            bytes = &bytes[taken..];
        }
    }

    fn note_start(&mut self, data: &[u8]) {
        let room = LONGEST_START - self.start.len();
        self.start.extend(data.iter().filter(|byte| !byte.is_ascii_whitespace()).take(room));
        self.have_ended |= LAST_EVENTS.iter().any(|last| self.start.starts_with(last));
    }
}

impl Line {
    fn after(read: usize, byte: u8) -> Self {
        match DATA[read] == byte {
            true if read + 1 == DATA.len() => Self::Data,
            true => Self::Field(read + 1),
            false => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_data_lines_count_with_any_line_ending_and_any_cut() {
        let stream = "\u{feff}data: a\ndata:b\n\n: data: no\nevent: data:\ndat\ndata: c\n\n";
        for ending in ["\n", "\r\n", "\r"] {
            for size in 1..8 {
                let (mut events, mut seen) = (Events::default(), Vec::new());
                for chunk in stream.replace('\n', ending).as_bytes().chunks(size) {
                    events.feed(chunk, |piece| match piece {
                        Piece::Data(data) => seen.extend_from_slice(data),
                        Piece::EndOfEvent => seen.push(b'|'),
                    });
                }
                assert_eq!(seen, b" ab| c|", "{ending:?} in pieces of {size}");
            }
        }
    }
}
