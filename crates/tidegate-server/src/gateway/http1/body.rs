//! Finds a response's body in the bytes that follow its head.

use std::io;

use bytes::{Buf, Bytes};
use http::HeaderMap;
use http_body::Frame;
use httparse::{EMPTY_HEADER, Status};

use super::broken;
use super::response::{MOST_HEADERS, field};

/// What comes next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Framing {
    /// This many bytes, and then the end.
    Length(u64),
    UntilClose,
    ChunkSize,
    /// This many bytes, and then a line break.
    Chunk(u64),
    Trailers,
}

impl Framing {
    pub(super) const ENDED: Self = Self::Length(0);

    /// Takes the next frame off `received`. There is none at the end, or if more must be read.
    pub(super) fn decode(&mut self, received: &mut Bytes) -> io::Result<Option<Frame<Bytes>>> {
        while *self != Self::ENDED && !received.is_empty() {
            match self {
                Self::Chunk(0) => match received.get(..2) {
                    Some(b"\r\n") => {
                        received.advance(2);
                        *self = Self::ChunkSize;
                    }
                    Some(_) => return Err(broken("a chunk is longer than its size")),
                    None => break,
                },
                Self::Length(left) | Self::Chunk(left) => {
                    let data = received.split_to((*left).min(received.len() as u64) as usize);
                    *left -= data.len() as u64;
                    return Ok(Some(Frame::data(data)));
                }
                Self::UntilClose => return Ok(Some(Frame::data(std::mem::take(received)))),
                Self::ChunkSize => {
                    // httparse would read an empty line as a size of 0.
                    let parsed = httparse::parse_chunk_size(received).ok();
                    let parsed = parsed.filter(|_| received[0].is_ascii_hexdigit());
                    let parsed = parsed.ok_or_else(|| broken("invalid chunk size"))?;
                    let Status::Complete((line, size)) = parsed else { break };
                    received.advance(line);
                    *self = if size == 0 { Self::Trailers } else { Self::Chunk(size) };
                }
                Self::Trailers => {
                    let Some(trailers) = take_trailers(received)? else { break };
                    *self = Self::ENDED;
                    return Ok((!trailers.is_empty()).then(|| Frame::trailers(trailers)));
                }
            }
        }
        Ok(None)
    }

    /// Takes in that the connection has closed.
    pub(super) fn close(&mut self) -> io::Result<()> {
        if *self != Self::UntilClose {
            return Err(broken("the connection closed within the response"));
        }
        *self = Self::ENDED;
        Ok(())
    }
}

fn take_trailers(received: &mut Bytes) -> io::Result<Option<HeaderMap>> {
    let mut lines = [EMPTY_HEADER; MOST_HEADERS];
    let parsed = httparse::parse_headers(received, &mut lines).map_err(broken)?;
    let Status::Complete((length, lines)) = parsed else { return Ok(None) };
    let trailers = lines.iter().map(|line| field(line, received)).collect::<io::Result<_>>()?;
    received.advance(length);
    Ok(Some(trailers))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The data, then the trailers, then what is left over, when `wire` arrives in pieces.
    fn decode(mut framing: Framing, wire: &str, piece: usize) -> io::Result<String> {
        let (mut received, mut text) = (Bytes::new(), String::new());
        for piece in wire.as_bytes().chunks(piece) {
            received = [&received, piece].concat().into();
            while let Some(frame) = framing.decode(&mut received)? {
                match frame.into_data() {
                    Ok(data) => text += str::from_utf8(&data).unwrap(),
                    Err(other) => text += &format!("{:?}", other.into_trailers().unwrap()),
                }
            }
        }
        if framing != Framing::ENDED {
            framing.close()?;
        }
        Ok(format!("{text}|{}", str::from_utf8(&received).unwrap()))
    }

    #[test]
    fn a_body_is_the_same_however_it_arrives() {
        for (framing, wire, expected) in [
            (Framing::Length(4), "bodynext", "body|next"),
            (Framing::UntilClose, "body", "body|"),
            (
                Framing::ChunkSize,
                "1\r\nb\r\n0A;x=y\r\nody\r\n0\r\n\r\n\r\n0\r\n\r\nnext",
                "body\r\n0\r\n\r\n|next",
            ),
            (Framing::ChunkSize, "4\r\nbody\r\n0\r\nX-Sum: 7\r\n\r\n", r#"body{"x-sum": "7"}|"#),
        ] {
            for piece in 1..=wire.len() {
                assert_eq!(decode(framing, wire, piece).unwrap(), expected);
            }
        }
    }

    #[test]
    fn a_body_that_is_cut_short_or_malformed_is_an_error() {
        assert!(decode(Framing::Length(5), "body", 1).is_err());
        let whole = "4\r\nbody\r\n0\r\n\r\n";
        let cut = (0..whole.len()).map(|length| &whole[..length]);
        let malformed =
            ["3\r\nbody\r\n0\r\n\r\n", "\r\n\r\n", "-1\r\n", "10000000000000000\r\n\r\n"];
        for wire in cut.chain(malformed) {
            assert!(decode(Framing::ChunkSize, wire, 3).is_err(), "{wire:?}");
        }
    }
}
