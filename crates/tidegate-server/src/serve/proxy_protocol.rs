//! The PROXY protocol header, by which a TCP load balancer names its client.

use std::io;
use std::net::SocketAddr;

use ppp::{v1, v2};
use tokio::io::{AsyncRead, AsyncReadExt};

/// `PROXY UNKNOWN\r\n`, the shortest header of either version.
const SHORTEST: usize = 15;
const LONGEST_V1: usize = 107;

/// Reads a header of either version and nothing beyond it. Gives the client's address, or `None`
/// if the balancer speaks for itself, as in a health check.
pub(super) async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<SocketAddr>> {
    let mut header = vec![0; SHORTEST];
    stream.read_exact(&mut header).await?;
    if header.starts_with(v2::PROTOCOL_PREFIX) {
        let length = [header[SHORTEST - 1], stream.read_u8().await?];
        header.push(length[1]);
        stream.take(u16::from_be_bytes(length).into()).read_to_end(&mut header).await?;
        binary_source(&header)
    } else if header.starts_with(v1::PROTOCOL_PREFIX.as_bytes()) {
        // What follows belongs to TLS or HTTP, and only the line's end says where it starts.
        while !header.ends_with(b"\n") && header.len() < LONGEST_V1 {
            header.push(stream.read_u8().await?);
        }
        text_source(&header)
    } else {
        Err(io::Error::other("the connection does not start with a PROXY header"))
    }
}

fn binary_source(header: &[u8]) -> io::Result<Option<SocketAddr>> {
    let header = v2::Header::try_from(header).map_err(io::Error::other)?;
    Ok(match (header.command, header.addresses) {
        (v2::Command::Proxy, v2::Addresses::IPv4(ends)) => {
            Some((ends.source_address, ends.source_port).into())
        }
        (v2::Command::Proxy, v2::Addresses::IPv6(ends)) => {
            Some((ends.source_address, ends.source_port).into())
        }
        _ => None,
    })
}

fn text_source(header: &[u8]) -> io::Result<Option<SocketAddr>> {
    Ok(match v1::Header::try_from(header).map_err(io::Error::other)?.addresses {
        v1::Addresses::Tcp4(ends) => Some((ends.source_address, ends.source_port).into()),
        v1::Addresses::Tcp6(ends) => Some((ends.source_address, ends.source_port).into()),
        v1::Addresses::Unknown => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn source(header: &[u8]) -> io::Result<Option<String>> {
        let connection = [header, b"GET /"].concat();
        let mut rest = connection.as_slice();
        let source = read(&mut rest).await?;
        assert_eq!(rest, b"GET /");
        Ok(source.map(|address| address.to_string()))
    }

    fn binary(command: u8, payload: &[u8]) -> Vec<u8> {
        [v2::PROTOCOL_PREFIX, &[command, 0x11, 0, payload.len() as u8], payload].concat()
    }

    #[tokio::test]
    async fn reads_exactly_the_header() {
        let ends = [192, 0, 2, 7, 127, 0, 0, 1, 0, 80, 0, 81];
        let with_extension = [&ends[..], &[0x04, 0, 1, 0]].concat();
        for (header, expected) in [
            (&b"PROXY TCP4 192.0.2.7 127.0.0.1 80 81\r\n"[..], Some("192.0.2.7:80")),
            (b"PROXY TCP6 2001:db8::1 ::1 80 81\r\n", Some("[2001:db8::1]:80")),
            (b"PROXY UNKNOWN\r\n", None),
            (&binary(0x21, &ends), Some("192.0.2.7:80")),
            (&binary(0x21, &with_extension), Some("192.0.2.7:80")),
            (&binary(0x20, &ends), None),
        ] {
            assert_eq!(source(header).await.unwrap().as_deref(), expected);
        }
    }

    #[tokio::test]
    async fn refuses_anything_else() {
        let endless = format!("PROXY TCP4 {}", "1".repeat(200));
        for header in [
            &b"GET / HTTP/1.1\r\n\r\n"[..],
            b"PROXY TCP4 nobody 127.0.0.1 80 81\r\n",
            endless.as_bytes(),
            &binary(0x21, &[192, 0, 2, 7]),
            &binary(0x31, &[0; 12]),
        ] {
            assert!(source(header).await.is_err(), "{header:?}");
        }
    }
}
