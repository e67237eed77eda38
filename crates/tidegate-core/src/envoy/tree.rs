//! The descriptors of one domain, and the walk that finds a limit in them.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Limit;

/// One level of a domain's descriptors: perhaps a limit, and the levels below it.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// Applies to descriptors whose last entry leads here.
    pub limit: Option<Limit>,
    children: HashMap<Box<[u8]>, Branches>,
}

/// The children that share a key, in the order in which they are tried.
#[derive(Clone, Debug, Default)]
struct Branches {
    exact: HashMap<Box<[u8]>, Node>,
    wildcards: Vec<Wildcard>,
    any: Option<Node>,
}

#[derive(Clone, Debug)]
struct Wildcard {
    pattern: String,
    shared: bool,
    node: Node,
}

/// Which values of a key lead to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values<'a> {
    /// Every value, each with a count of its own.
    Any,
    /// Only this one.
    Exact(&'a str),
    /// Those that fit a pattern in which `*` stands for any text.
    Wildcard {
        /// The pattern.
        pattern: &'a str,
        /// Whether they all share one count.
        shared: bool,
    },
}

impl Values<'_> {
    /// Whether the value is part of the client.
    pub fn are_counted_apart(self) -> bool {
        matches!(self, Self::Any | Self::Wildcard { shared: false, .. })
    }
}

/// The limit that a descriptor asks for.
#[derive(Debug)]
pub struct Found<'tree, 'entry> {
    /// The limit.
    pub limit: &'tree Limit,
    /// The values that tell this client from the limit's other clients.
    pub client: SmallVec<[&'entry [u8]; 4]>,
}

impl Node {
    /// Adds an empty child and returns it, or `None` if the same key and values are taken.
    pub fn add(&mut self, key: &str, values: Values<'_>) -> Option<&mut Node> {
        let branches = self.children.entry(key.as_bytes().into()).or_default();
        match values {
            Values::Any if branches.any.is_some() => None,
            Values::Any => Some(branches.any.insert(Node::default())),
            Values::Exact(value) if branches.exact.contains_key(value.as_bytes()) => None,
            Values::Exact(value) => {
                Some(branches.exact.entry(value.as_bytes().into()).or_default())
            }
            Values::Wildcard { pattern, shared } => {
                if branches.wildcards.iter().any(|wildcard| wildcard.pattern == pattern) {
                    return None;
                }
                let wildcard = Wildcard { pattern: pattern.into(), shared, node: Node::default() };
                Some(&mut branches.wildcards.push_mut(wildcard).node)
            }
        }
    }

    /// Follows a descriptor's entries, one level each, and never turns back.
    pub fn find<'entry>(
        &self,
        entries: impl IntoIterator<Item = (&'entry [u8], &'entry [u8])>,
    ) -> Option<Found<'_, 'entry>> {
        let mut node = self;
        let mut client = SmallVec::new();
        for (key, value) in entries {
            let (child, counted_apart) = node.children.get(key)?.choose(value)?;
            if counted_apart {
                client.push(value);
            }
            node = child;
        }
        Some(Found { limit: node.limit.as_ref()?, client })
    }
}

impl Branches {
    /// The child for `value`, and whether that value has a count of its own there.
    fn choose(&self, value: &[u8]) -> Option<(&Node, bool)> {
        if let Some(node) = self.exact.get(value) {
            return Some((node, false));
        }
        match self.wildcards.iter().find(|wildcard| fits(&wildcard.pattern, value)) {
            Some(wildcard) => Some((&wildcard.node, !wildcard.shared)),
            None => Some((self.any.as_ref()?, true)),
        }
    }
}

fn fits(pattern: &str, value: &[u8]) -> bool {
    let mut literals = pattern.split('*').map(str::as_bytes);
    let (first, last) = (literals.next().unwrap_or_default(), literals.next_back());
    let middle = value.strip_prefix(first).and_then(|rest| rest.strip_suffix(last?));
    middle.is_some_and(|middle| {
        let rest = literals.try_fold(middle, |rest, literal| {
            Some(&rest[memchr::memmem::find(rest, literal)? + literal.len()..])
        });
        rest.is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wildcard(pattern: &str, shared: bool) -> Values<'_> {
        Values::Wildcard { pattern, shared }
    }

    fn add_limit<'a>(node: &'a mut Node, key: &str, values: Values, rule: &str) -> &'a mut Node {
        let child = node.add(key, values).unwrap();
        child.limit = Some(Limit { rule: rule.into(), ..Limit::default() });
        child
    }

    /// The rule and client for `key=value,key=value`, as `rule[client]`.
    fn find(root: &Node, descriptor: &str) -> Option<String> {
        let entries = descriptor.split(',').filter_map(|entry| entry.split_once('='));
        let found = root.find(entries.map(|(key, value)| (key.as_bytes(), value.as_bytes())))?;
        let client = String::from_utf8(found.client.join(&b' ')).unwrap();
        Some(format!("{}[{client}]", found.limit.rule))
    }

    #[test]
    fn an_exact_value_wins_then_wildcards_in_order_then_the_bare_key() {
        let mut root = Node::default();
        add_limit(&mut root, "path", Values::Any, "any");
        add_limit(&mut root, "path", wildcard("/a*", false), "first");
        add_limit(&mut root, "path", wildcard("*z", false), "second");
        add_limit(&mut root, "path", Values::Exact("/abc"), "exact");
        assert_eq!(find(&root, "path=/abc").unwrap(), "exact[]");
        assert_eq!(find(&root, "path=/az").unwrap(), "first[/az]");
        assert_eq!(find(&root, "path=/z").unwrap(), "second[/z]");
        assert_eq!(find(&root, "path=/b").unwrap(), "any[/b]");
        assert_eq!(find(&root, "other=/abc"), None);
    }

    #[test]
    fn only_the_node_of_the_last_entry_applies() {
        let mut root = Node::default();
        let user = add_limit(&mut root, "user", Values::Any, "user");
        add_limit(user.add("plan", Values::Exact("free")).unwrap(), "path", Values::Any, "deep");
        assert_eq!(find(&root, "user=a").unwrap(), "user[a]");
        assert_eq!(find(&root, "user=a,plan=free"), None);
        assert_eq!(find(&root, "user=a,plan=free,path=/x").unwrap(), "deep[a /x]");
        assert_eq!(find(&root, "user=a,plan=free,path=/x,more=1"), None);
    }

    #[test]
    fn a_dead_end_is_not_retried_under_the_bare_key() {
        let mut root = Node::default();
        root.add("user", Values::Exact("vip")).unwrap();
        add_limit(root.add("user", Values::Any).unwrap(), "path", Values::Any, "paths");
        assert_eq!(find(&root, "user=a,path=/").unwrap(), "paths[a /]");
        assert_eq!(find(&root, "user=vip,path=/"), None);
    }

    #[test]
    fn a_shared_wildcard_is_no_part_of_the_client_even_for_limits_below_it() {
        let mut root = Node::default();
        let files = add_limit(&mut root, "file", wildcard("tmp/*", true), "files");
        add_limit(files, "user", Values::Any, "users");
        assert_eq!(find(&root, "file=tmp/1").unwrap(), "files[]");
        assert_eq!(find(&root, "file=tmp/2,user=a").unwrap(), "users[a]");
    }

    #[test]
    fn a_key_never_runs_into_its_value() {
        let mut root = Node::default();
        add_limit(&mut root, "a_b", Values::Exact("c"), "one");
        add_limit(&mut root, "a", Values::Exact("b_c"), "two");
        assert_eq!(find(&root, "a_b=c").unwrap(), "one[]");
        assert_eq!(find(&root, "a=b_c").unwrap(), "two[]");
    }

    #[test]
    fn siblings_cannot_repeat() {
        let mut root = Node::default();
        for values in [Values::Any, Values::Exact("a"), wildcard("a*", false)] {
            assert!(root.add("key", values).is_some());
            assert!(root.add("key", values).is_none());
        }
    }

    #[test]
    fn a_star_stands_for_any_text_anywhere() {
        for (pattern, value, expected) in [
            ("*", "", true),
            ("a*", "a", true),
            ("a*", "ba", false),
            ("a*a", "a", false),
            ("a*a", "aa", true),
            ("a*b*c", "a/x/b/y/c", true),
            ("a*b*c", "acb", false),
            ("a*b*b*c", "abc", false),
            ("a?[b]*", "a?[b]", true),
        ] {
            assert_eq!(fits(pattern, value.as_bytes()), expected, "{pattern} on {value}");
        }
    }
}
