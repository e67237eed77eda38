//! What an error from Redis says about the call that met it, and so what is safe to do next.

use redis::RedisError;

use super::key::SLOTS;
use crate::settings::store::Address;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// Nothing ran: the slot has a new owner.
    Moved(u16, Address),
    /// Nothing ran: the slot is migrating, and these keys belong at its next owner.
    Ask(Address),
    /// Nothing ran: the slot is migrating, and the keys are not all in one place.
    Scattered,
    /// Nothing ran: the keys are in several slots.
    CrossSlot,
    /// Nothing ran, and the server is no longer a primary.
    Demoted,
    /// Nothing ran: the server is not serving, or not accepting writes.
    Refused,
    /// The connection is gone or silent, and the call may have run.
    Disconnected,
    /// The call failed, and part of it may have run.
    Failed,
}

impl Fault {
    /// Reads an error that came from the server at `sender`.
    pub(super) fn of(error: &RedisError, sender: &Address) -> Self {
        let redirect = || {
            let (target, slot) = error.redirect_node().filter(|&(_, slot)| slot < SLOTS)?;
            let (host, port) = target.rsplit_once(':')?;
            Some((slot, member(host, port.parse().ok()?, sender)?))
        };
        match error.code() {
            Some("MOVED") => redirect().map_or(Self::Refused, |(slot, to)| Self::Moved(slot, to)),
            Some("ASK") => redirect().map_or(Self::Refused, |(_, to)| Self::Ask(to)),
            Some("TRYAGAIN" | "UNREAD") => Self::Scattered,
            Some("CROSSSLOT") => Self::CrossSlot,
            Some("READONLY" | "MASTERDOWN") => Self::Demoted,
            Some(
                "CLUSTERDOWN" | "LOADING" | "BUSY" | "OOM" | "MISCONF" | "NOREPLICAS" | "NOAUTH"
                | "NOPERM",
            ) => Self::Refused,
            Some(_) => Self::Failed,
            None => Self::Disconnected,
        }
    }

    /// Whether the connection must be replaced: a name may by now lead to another server.
    pub(super) fn spoils_connection(&self) -> bool {
        matches!(self, Self::Demoted | Self::Disconnected)
    }
}

/// An address as a cluster gives it: no host means the sender's own, and `?` that none is known.
pub(super) fn member(host: &str, port: u16, sender: &Address) -> Option<Address> {
    match (host, sender) {
        ("", Address::Tcp(host, _)) => Some(Address::Tcp(host.clone(), port)),
        ("" | "?", _) => None,
        _ => Some(Address::Tcp(host.trim_matches(['[', ']']).to_owned(), port)),
    }
}

/// An error as Redis worded it, for logs.
pub(super) fn describe(error: &RedisError) -> String {
    match (error.code(), error.detail()) {
        (Some(code), Some(detail)) => format!("{code} {detail}"),
        _ => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_error_that_proves_nothing_ran_is_safe_to_resend() {
        let at = |host: &str, port| Address::Tcp(host.into(), port);
        for (line, fault) in [
            ("MOVED 12 10.0.0.2:7000", Fault::Moved(12, at("10.0.0.2", 7000))),
            ("MOVED 12 :7001", Fault::Moved(12, at("sender", 7001))),
            ("ASK 12 2001:db8::1:7000", Fault::Ask(at("2001:db8::1", 7000))),
            ("MOVED 12 ?:7000", Fault::Refused),
            ("MOVED 16384 a:1", Fault::Refused),
            ("READONLY You can't write against a read only replica.", Fault::Demoted),
            ("OOM command not allowed", Fault::Refused),
            ("ERR user_script:1: anything", Fault::Failed),
        ] {
            let reply = redis::parse_redis_value(format!("-{line}\r\n").as_bytes()).unwrap();
            assert_eq!(Fault::of(&reply.extract_error().unwrap_err(), &at("sender", 1)), fault);
        }
        let reset = std::io::Error::from(std::io::ErrorKind::ConnectionReset).into();
        assert_eq!(Fault::of(&reset, &at("sender", 1)), Fault::Disconnected);
    }
}
