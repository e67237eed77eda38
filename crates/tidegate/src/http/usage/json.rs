//! Picks numbers out of JSON that arrives in pieces, keeping none of the text.

use memchr::memchr2;

/// Streams of the Anthropic and OpenAI Responses APIs wrap what their plain responses have at the
/// top in one of these fields. Looking inside lets one path serve both forms.
const ENVELOPES: [&str; 2] = ["message", "response"];

/// Longer than any number worth reading. A token past this and every wanted key is cut short.
const MIN_TOKEN: usize = 32;

const ROOT: usize = 0;

/// The last number seen at each of some dotted paths.
///
/// It does not validate: it follows only as much structure as tells a wanted value from the rest.
/// Several documents may follow each other, and so may the items of a top-level array.
#[derive(Debug)]
pub(super) struct Figures {
    /// The wanted paths as a tree.
    nodes: Vec<Node>,
    values: Vec<Option<u64>>,
    /// The open containers that lie on a wanted path, so no more than the longest path.
    open: Vec<Container>,
    /// How many containers are open below those.
    ignored: u64,
    /// Where the next value goes, if anywhere.
    next: Option<usize>,
    expects_key: bool,
    lexing: Lexing,
    token: Vec<u8>,
    max_token: usize,
}

#[derive(Debug, Default)]
struct Node {
    children: Vec<(Box<str>, usize)>,
    value: Option<usize>,
}

#[derive(Debug)]
enum Container {
    Object(usize),
    Array { node: usize, index: u64 },
    Documents,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Lexing {
    Between,
    Bare,
    String,
    Escape,
}

impl Figures {
    pub(super) fn new(paths: &[impl AsRef<str>], in_envelopes: bool) -> Self {
        let longest = paths.iter().map(|path| path.as_ref().len()).max().unwrap_or(0);
        let mut figures = Self {
            nodes: vec![Node::default()],
            values: vec![None; paths.len()],
            open: Vec::new(),
            ignored: 0,
            next: Some(ROOT),
            expects_key: false,
            lexing: Lexing::Between,
            token: Vec::new(),
            max_token: longest.max(MIN_TOKEN) + 1,
        };
        // Paths as written come first, so that a figure is never counted under two of them.
        let envelopes = ENVELOPES.into_iter().filter(|_| in_envelopes).map(Some);
        for envelope in [None].into_iter().chain(envelopes) {
            for (value, path) in paths.iter().enumerate() {
                figures.want(envelope.into_iter().chain(path.as_ref().split('.')), value);
            }
        }
        figures
    }

    /// The sum over the paths, or `None` if none of them held a number.
    pub(super) fn total(&self) -> Option<u64> {
        self.values.iter().flatten().copied().reduce(u64::saturating_add)
    }

    /// Forgets an unfinished document, so that it cannot spoil the next.
    pub(super) fn restart(&mut self) {
        self.open.clear();
        self.ignored = 0;
        self.next = Some(ROOT);
        self.expects_key = false;
        self.lexing = Lexing::Between;
        self.token.clear();
    }

    pub(super) fn feed(&mut self, mut bytes: &[u8]) {
        while let Some((&byte, rest)) = bytes.split_first() {
            bytes = match self.lexing {
                Lexing::String => self.string(bytes),
                Lexing::Escape => {
                    self.keep(&[b'\\', byte]);
                    self.lexing = Lexing::String;
                    rest
                }
                Lexing::Between | Lexing::Bare => {
                    self.structure(byte);
                    rest
                }
            };
        }
    }

    fn want<'a>(&mut self, path: impl Iterator<Item = &'a str>, value: usize) {
        let mut node = ROOT;
        for key in path {
            node = self.child(node, key.as_bytes()).unwrap_or_else(|| {
                let child = self.nodes.len();
                self.nodes[node].children.push((key.into(), child));
                self.nodes.push(Node::default());
                child
            });
        }
        self.nodes[node].value.get_or_insert(value);
    }

    fn child(&self, node: usize, key: &[u8]) -> Option<usize> {
        let mut children = self.nodes[node].children.iter();
        children.find(|(name, _)| name.as_bytes() == key).map(|&(_, child)| child)
    }

    fn string<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let Some(end) = memchr2(b'"', b'\\', bytes) else {
            self.keep(bytes);
            return &[];
        };
        self.keep(&bytes[..end]);
        match bytes[end] {
            b'"' => self.end_token(),
            _ => self.lexing = Lexing::Escape,
        }
        &bytes[end + 1..]
    }

    fn structure(&mut self, byte: u8) {
        if byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+') {
            self.lexing = Lexing::Bare;
            return self.keep(&[byte]);
        }
        if self.lexing == Lexing::Bare {
            self.end_token();
        }
        match byte {
            b'"' => self.lexing = Lexing::String,
            b'{' | b'[' => self.enter(byte),
            b'}' | b']' if self.ignored > 0 => self.ignored -= 1,
            b'}' | b']' => {
                self.open.pop();
                self.expects_key = false;
                self.next = self.open.is_empty().then_some(ROOT);
            }
            b',' if self.ignored == 0 => {
                if let Some(Container::Array { index, .. }) = self.open.last_mut() {
                    *index += 1;
                }
                self.begin_member();
            }
            _ => {}
        }
    }

    fn enter(&mut self, bracket: u8) {
        let Some(node) = self.next.take() else {
            self.ignored += 1;
            return;
        };
        self.open.push(match bracket {
            b'{' => Container::Object(node),
            _ if self.open.is_empty() => Container::Documents,
            _ => Container::Array { node, index: 0 },
        });
        self.begin_member();
    }

    fn begin_member(&mut self) {
        self.expects_key = matches!(self.open.last(), Some(Container::Object(_)));
        self.next = match self.open.last() {
            Some(Container::Object(_)) => None,
            Some(&Container::Array { node, index }) => {
                self.child(node, itoa::Buffer::new().format(index).as_bytes())
            }
            Some(Container::Documents) | None => Some(ROOT),
        };
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.ignored == 0 {
            let room = self.max_token - self.token.len();
            self.token.extend_from_slice(&bytes[..bytes.len().min(room)]);
        }
    }

    fn end_token(&mut self) {
        self.lexing = Lexing::Between;
        if self.ignored > 0 {
            return;
        }
        match self.open.last() {
            Some(&Container::Object(node)) if self.expects_key => {
                self.expects_key = false;
                self.next = self.child(node, &self.token);
            }
            _ => {
                if let Some(value) = self.next.and_then(|node| self.nodes[node].value)
                    && self.token.len() < self.max_token
                    && let Some(figure) = crate::rules::parse_cost(&self.token)
                {
                    self.values[value] = Some(figure);
                }
            }
        }
        self.token.clear();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn total(paths: &[&str], text: &str) -> Option<u64> {
        let mut figures = Figures::new(paths, false);
        figures.feed(text.as_bytes());
        figures.total()
    }

    #[test]
    fn paths_are_summed_at_their_last_value() {
        let lines = "{\"a\":1,\"b\":{\"c\":2}}\n{\"a\":10}\n{\"a\":null,\"b\":null}";
        assert_eq!(total(&["a", "b.c", "absent"], lines), Some(12));
        assert_eq!(total(&["a"], r#"[{"a":1},{"a":7}]"#), Some(7));
        assert_eq!(total(&["absent"], lines), None);
    }

    #[test]
    fn what_a_model_writes_is_not_a_figure() {
        let body = r#"{"usage":{"n":90},"text":"\"},\"usage\":{\"n\":1}\\","input":{"usage":{"n":2}},
            "message":{"usage":{"n":3}},"usage.n":4}"#;
        assert_eq!(total(&["usage.n"], body), Some(90));
    }

    #[test]
    fn figures_may_be_fractions_or_quoted_but_not_negative() {
        assert_eq!(total(&["n"], r#"{"n":1.25e1}"#), Some(13));
        assert_eq!(total(&["n"], r#"{"n":"812"}"#), Some(812));
        assert_eq!(total(&["n"], r#"{"n":-5}"#), None);
        assert_eq!(total(&["n"], r#"{"n":"NaN"}"#), None);
    }

    #[test]
    fn memory_does_not_follow_the_input() {
        let mut figures = Figures::new(&["usage.n"], false);
        let (long, deep) = ("x".repeat(1 << 20), 100_000);
        let nested = "[".repeat(deep) + &"]".repeat(deep);
        figures.feed(format!(r#"[{nested},{{"{long}":"{long}","usage":{{"n":5}}}}]"#).as_bytes());
        assert_eq!(figures.total(), Some(5));
        assert!(figures.token.capacity() < 256 && figures.open.capacity() < 16);
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            (0..1000u64).prop_map(Value::from),
            r#"[ab"\\{}\[\],:é]{1,6}"#.prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 48, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map(r#"[ab"]"#, inner, 0..4).prop_map(|map| json!(map)),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(2000)
        })]

        #[test]
        fn it_agrees_with_a_parser_however_the_text_is_cut(
            a in any_json(), b in any_json(), piece in 1..9usize, pretty: bool,
        ) {
            let paths = ["a", "a.b", "b.1", "b.0.a", "b.a.a"];
            let document = json!({ "a": a, "b": b });
            let text = if pretty { format!("{document:#}") } else { document.to_string() };
            let mut figures = Figures::new(&paths, false);
            text.as_bytes().chunks(piece).for_each(|piece| figures.feed(piece));
            let parsed = paths.map(|path| {
                document.pointer(&format!("/{}", path.replace('.', "/"))).and_then(Value::as_u64)
            });
            prop_assert_eq!(figures.values, parsed);
        }
    }
}
