//! Store URLs. A list of hosts is no valid URL authority, so a general parser cannot read them.

use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;

use super::{Address, Endpoint, InvalidStore, Login, Prefix, StoreConfig, StoreTls};

const REDIS_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;

const SCHEMES: &str = "a store URL starts with redis://, valkey://, redis+cluster://, \
    redis+sentinel:// or redis+unix://, and with rediss in place of redis for TLS";

pub(super) fn parse(text: &str) -> Result<StoreConfig, InvalidStore> {
    let (scheme, rest) = text.split_once("://").ok_or_else(|| InvalidStore::new(SCHEMES))?;
    let scheme = scheme.to_ascii_lowercase();
    let (family, shape) = scheme.split_once('+').unwrap_or((&scheme, ""));
    let tls = match family {
        "redis" | "valkey" => None,
        "rediss" | "valkeys" => Some(StoreTls::default()),
        _ => return Err(InvalidStore::new(SCHEMES)),
    };
    // Splitting at the last `@` lets a pasted password hold any character unescaped.
    let (login, rest) = match rest.rsplit_once('@') {
        Some((user_info, rest)) if !rest_is_a_path(shape, user_info) => (login(user_info)?, rest),
        _ => (Login::default(), rest),
    };
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, path) = location.split_once('/').unwrap_or((location, ""));
    let path = path.trim_end_matches('/');

    let (endpoint, database) = match shape {
        "" => match <[Address; 1]>::try_from(addresses(hosts, REDIS_PORT)?) {
            Ok([address]) => (Endpoint::Single(address), path),
            Err(_) => {
                return Err(InvalidStore::new(
                    "several hosts need redis+cluster:// or redis+sentinel://",
                ));
            }
        },
        "cluster" => (Endpoint::Cluster(addresses(hosts, REDIS_PORT)?), path),
        "sentinel" => {
            let (name, database) = path.split_once('/').unwrap_or((path, ""));
            if name.is_empty() {
                return Err(InvalidStore::new(
                    "a Sentinel URL ends with the primary's name: redis+sentinel://HOST:PORT/NAME",
                ));
            }
            let sentinels = addresses(hosts, SENTINEL_PORT)?;
            (Endpoint::Sentinel { sentinels, name: decode(name)? }, database)
        }
        "unix" if tls.is_some() => {
            return Err(InvalidStore::new(
                "Redis offers no TLS on a Unix socket: use redis+unix://",
            ));
        }
        "unix" if !hosts.is_empty() || path.is_empty() => {
            return Err(InvalidStore::new(
                "a socket's path is absolute, as in redis+unix:///run/redis.sock",
            ));
        }
        "unix" => (Endpoint::Single(Address::Unix(decode(location)?.into())), ""),
        _ => return Err(InvalidStore::new(SCHEMES)),
    };

    let database = database_number(database, query)?;
    if database != 0 && matches!(endpoint, Endpoint::Cluster(_)) {
        return Err(InvalidStore::new("Tidegate uses only database 0 of a cluster"));
    }
    Ok(StoreConfig {
        endpoint,
        database,
        login,
        sentinel_login: Login::default(),
        tls,
        timeout: None,
        prefix: Prefix::default(),
        hash_tags: false,
    })
}

/// Whether an `@` belongs to a socket's path, as in `/run/redis@main.sock`.
fn rest_is_a_path(shape: &str, before_at: &str) -> bool {
    shape == "unix" && before_at.starts_with('/')
}

/// Reads `user:password`, `:password`, or a bare `password` as redis-cli does.
fn login(user_info: &str) -> Result<Login, InvalidStore> {
    let (username, password) = user_info.split_once(':').unwrap_or(("", user_info));
    let given = |text: &str| (!text.is_empty()).then(|| decode(text)).transpose();
    Ok(Login { username: given(username)?, password: given(password)?.map(Into::into) })
}

fn decode(text: &str) -> Result<String, InvalidStore> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| {
        InvalidStore::new("a %-escape in the store URL is not UTF-8: write a literal % as %25")
    })
}

fn addresses(hosts: &str, default_port: u16) -> Result<Vec<Address>, InvalidStore> {
    hosts.split(',').map(|host| address(host.trim(), default_port)).collect()
}

/// The errors do not quote the text: with its `@host` forgotten, it is a password.
fn address(text: &str, default_port: u16) -> Result<Address, InvalidStore> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().unwrap_or(0)),
        _ => (text, default_port),
    };
    if port == 0 {
        return Err(InvalidStore::new("a port in the store URL is not a number from 1 to 65535"));
    }
    let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_');
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(ipv6) if ipv6.parse::<Ipv6Addr>().is_ok() => Ok(Address::Tcp(ipv6.into(), port)),
        None if !host.is_empty() && host.chars().all(in_name) => {
            Ok(Address::Tcp(host.into(), port))
        }
        _ => Err(InvalidStore::new(
            "a host in the store URL is not a name, an IPv4 address or an IPv6 address in brackets",
        )),
    }
}

/// The database, from the path or from `?db=`.
fn database_number(path: &str, query: &str) -> Result<u16, InvalidStore> {
    let number = match (path, query.strip_prefix("db=")) {
        ("", Some(number)) if !number.contains('&') => number,
        _ if !query.is_empty() => {
            return Err(InvalidStore::new(
                "a store URL takes no options but one database number: \
                 write the store as a map with `url`, `timeout`, `password` or `tls`",
            ));
        }
        ("", _) => "0",
        (number, _) => number,
    };
    number.parse().map_err(|_| InvalidStore::new("the database in the store URL is not a number"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form() {
        for (typed, read) in [
            ("redis://cache", "redis://cache:6379"),
            ("REDIS://cache:6380/", "redis://cache:6380"),
            ("valkey://10.0.0.1/3", "redis://10.0.0.1:6379/3"),
            ("valkeys://[::1]", "rediss://[::1]:6379"),
            ("rediss://u:p@[2001:db8::1]:7000?db=2", "rediss://[2001:db8::1]:7000/2"),
            ("redis+unix:///run/redis@main.sock", "redis+unix:///run/redis@main.sock"),
            ("redis+unix://:p@/run/r.sock?db=1", "redis+unix:///run/r.sock?db=1"),
            ("redis+cluster://a:1, b:2,c/0", "redis+cluster://a:1,b:2,c:6379"),
            ("rediss+sentinel://a,b:5/main/4", "rediss+sentinel://a:26379,b:5/main/4"),
        ] {
            assert_eq!(parse(typed).unwrap().to_string(), read);
        }
    }

    #[test]
    fn reads_passwords_escaped_or_not() {
        for (user_info, username, password) in [
            ("app:p%40ss", Some("app"), "p@ss"),
            (":a/b?c#d@e:f", None, "a/b?c#d@e:f"),
            ("alone", None, "alone"),
        ] {
            let login = parse(&format!("redis://{user_info}@cache")).unwrap().login;
            assert_eq!(login.username.as_deref(), username);
            assert_eq!(login.password, Some(password.to_owned().into()));
        }
    }

    #[test]
    fn names_each_mistake_and_never_the_password() {
        for (typed, cause) in [
            ("cache:6379", "starts with redis://"),
            ("http://:hunter2@cache", "starts with redis://"),
            ("redis://app:hunter2", "port"),
            ("redis://cache:70000", "port"),
            ("redis://", "host"),
            ("redis://::1", "brackets"),
            ("redis://a,b", "several hosts"),
            ("redis://cache/main", "database"),
            ("redis://cache?password=hunter2", "no options"),
            ("redis+cluster://a/1", "uses only database 0"),
            ("redis+sentinel://a:1", "primary's name"),
            ("redis+unix://redis.sock", "absolute"),
            ("rediss+unix:///redis.sock", "no TLS"),
        ] {
            let message = parse(typed).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{typed}: {message}");
        }
    }

    #[test]
    fn debug_hides_the_password() {
        assert!(!format!("{:?}", parse("redis://:hunter2@cache").unwrap()).contains("hunter2"));
    }
}
