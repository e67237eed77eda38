//! Splits a line in Common or Combined format into its fields.

/// The fields, under nginx's names for them. Whatever follows Combined's own is an `extra`.
pub(super) const FIELDS: [&str; 13] = [
    "vhost",
    "remote_addr",
    "remote_user",
    "time_local",
    "request",
    "status",
    "body_bytes_sent",
    "http_referer",
    "http_user_agent",
    "extra1",
    "extra2",
    "extra3",
    "extra4",
];
/// The fields that every line has, up to the status.
const REQUIRED: usize = 6;

/// The first `wanted` of [`FIELDS`] at least, or `None` if the line is in another format.
pub(super) fn split(line: &str, wanted: usize) -> Option<[Option<&str>; FIELDS.len()]> {
    let (who, time, rest) = around_time(line)?;
    let (vhost, client, user) = identities(who)?;
    let (request, rest) = next_field(rest)?;
    let (status, mut rest) = next_field(rest)?;
    if status != "-" && !status.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let mut fields = [None; FIELDS.len()];
    fields[..REQUIRED].copy_from_slice(&[
        vhost,
        Some(client),
        Some(user),
        Some(time),
        Some(request),
        Some(status),
    ]);
    for field in fields.iter_mut().take(wanted).skip(REQUIRED) {
        let Some((value, after)) = next_field(rest) else { break };
        (*field, rest) = (Some(value), after);
    }
    Some(fields)
}

/// What stands before, inside and after the brackets that come just before the quoted request.
fn around_time(line: &str) -> Option<(&str, &str, &str)> {
    let bytes = line.as_bytes();
    let close = memchr::memchr_iter(b']', bytes)
        .find(|&at| bytes[at + 1..].trim_ascii_start().starts_with(b"\""))?;
    let open = memchr::memrchr(b'[', &bytes[..close])?;
    Some((&line[..open], &line[open + 1..close], &line[close + 1..]))
}

/// The virtual host, the client and the user, from `[prefix] [vhost:port] client ident user`.
fn identities(who: &str) -> Option<(Option<&str>, &str, &str)> {
    let who = who.trim_ascii();
    // The ident is nearly always a dash, which also tells where a user name with spaces begins.
    let (before, user) = match who.as_bytes().windows(3).position(|window| window == b" - ") {
        Some(dash) => (&who[..dash], &who[dash + 3..]),
        None => {
            let (before, user) = last_word(who);
            (last_word(before).0, user)
        }
    };
    let (before, client) = last_word(before.trim_ascii_end());
    let vhost = Some(before).filter(|word| !word.is_empty() && !word.contains([' ', ',']));
    (!client.is_empty()).then_some((vhost, client, user))
}

fn last_word(text: &str) -> (&str, &str) {
    match text.bytes().rposition(|byte| byte.is_ascii_whitespace()) {
        Some(space) => (text[..space].trim_ascii_end(), &text[space + 1..]),
        None => ("", text),
    }
}

/// A bare or quoted field, and what follows it.
fn next_field(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_ascii_start();
    let Some(quoted) = text.strip_prefix('"') else {
        let end = text.bytes().position(|byte| byte.is_ascii_whitespace()).unwrap_or(text.len());
        return (end > 0).then(|| text.split_at(end));
    };
    let bytes = quoted.as_bytes();
    let is_escaped =
        |at: usize| bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
    let ends_field = |at: usize| bytes.get(at + 1).is_none_or(u8::is_ascii_whitespace);
    let end = memchr::memchr_iter(b'"', bytes).find(|&at| ends_field(at) && !is_escaped(at))?;
    Some((&quoted[..end], &quoted[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TAIL: &str = r#"[12/May/2024:00:00:17 +0000] "GET / HTTP/1.1" 200 5"#;

    #[test]
    fn finds_the_client_whatever_stands_around_it() {
        for (who, expected) in [
            ("192.0.2.1 - -", [None, Some("192.0.2.1"), Some("-")]),
            ("192.0.2.1 ident sam", [None, Some("192.0.2.1"), Some("sam")]),
            ("192.0.2.1\t-\tsam", [None, Some("192.0.2.1"), Some("sam")]),
            ("crawler.example - Sam Lee", [None, Some("crawler.example"), Some("Sam Lee")]),
            (
                "api.example:443 2001:db8::1 - -",
                [Some("api.example:443"), Some("2001:db8::1"), Some("-")],
            ),
            ("May 12 00:00:17 web nginx[7]: 192.0.2.1 - -", [None, Some("192.0.2.1"), Some("-")]),
        ] {
            let line = format!("{who} {TAIL}");
            assert_eq!(split(&line, 0).unwrap()[..3], expected, "{who}");
        }
    }

    #[test]
    fn quotes_inside_a_field_do_not_end_it() {
        let line = r#"::1 - - [t] "GET /a\" b"c HTTP/1.1" 200 5 "-" "say \"hi\" \\" 0.25"#;
        let fields = split(line, FIELDS.len()).unwrap();
        assert_eq!(fields[4], Some(r#"GET /a\" b"c HTTP/1.1"#));
        assert_eq!(fields[8..11], [Some(r#"say \"hi\" \\"#), Some("0.25"), None]);
    }

    #[test]
    fn a_fragment_is_not_a_line() {
        for line in [
            r#" "curl/8""#,
            TAIL,
            r#"192.0.2.1 - - [t] "GET /cut"#,
            r#"192.0.2.1 - - [t] "GET /" ok"#,
        ] {
            assert_eq!(split(line, 0), None, "{line}");
        }
    }
}
