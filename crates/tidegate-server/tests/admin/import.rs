use serde_json::{Value, json};
use tidegate_testkit::{Client, Tidegate};

use crate::support::{Node, RULES, start};

const IMPORT: &str = "/v1/clients?attribute=header.x-api-key";
const CSV: &str = include_str!("fixtures/clients.csv");
const LINES: &str = include_str!("fixtures/clients.jsonl");

async fn export(node: &Tidegate) -> Vec<String> {
    let reply = node.call("GET", "/v1/clients", "").await;
    let mut lines: Vec<_> = reply.text().lines().map(String::from).collect();
    lines.sort();
    lines
}

#[tokio::test]
async fn a_file_gives_the_same_records_however_it_was_saved() {
    let node = start(RULES);
    assert_eq!(node.ok("POST", IMPORT, LINES).await["imported"], 3);
    assert_eq!((node.limit_of("k1").await, node.limit_of("007").await), (json!(50), json!(1000)));
    let expected = export(&node).await;

    let list: Vec<Value> = LINES.lines().map(|line| line.parse().unwrap()).collect();
    let utf16 = format!("\u{FEFF}{CSV}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("{:#}", json!(list)),
        format!("\u{FEFF}{}\r\n", LINES.replace('\n', "\r\n\r\n")),
        CSV.replace(",15,", ",15.0,"),
        format!("Customers;;\r\n\r\n{};;;\r\n", CSV.replace(',', ";").replace("; Inc", ", Inc")),
        CSV.replacen("anchor_day", " Anchor Day ", 1).replace('\n', "\r"),
    ];
    for file in texts.into_iter().map(String::into_bytes).chain([utf16]) {
        for key in ["k1", "007", "k3"] {
            node.delete_record(key).await;
        }
        let reply = Client::new().post(node.admin_url(IMPORT)).body(file.clone()).send().await;
        assert_eq!(export(&node).await, expected, "{reply:?} {}", file.escape_ascii());
    }
}

#[tokio::test]
async fn an_export_can_be_imported_elsewhere() {
    let [from, to] = [start(RULES), start(RULES)];
    let rows: String = (0..3_000).map(|number| format!("key{number},pro\n")).collect();
    from.ok("POST", IMPORT, format!("value,tier\n{rows}")).await;
    from.set_record("key7", json!({"limits": {"api": "9/30d"}, "expires_in": "1h"})).await;
    let ended = json!({"attribute": "user", "value": "sam", "expires_at": 1});

    let lines = export(&from).await.join("\n");
    assert!(!lines.contains("key7"));
    let imported = to.ok("POST", "/v1/clients", format!("{lines}\n{ended}")).await;
    assert_eq!(imported, json!({"imported": 3_001, "expired": 1}));
    assert_eq!((to.limit_of("key2999").await, to.limit_of("key7").await), (json!(50), json!(9)));
}

#[tokio::test]
async fn one_mistake_refuses_the_file_and_names_its_line() {
    let node = start(RULES);
    for (file, reason) in [
        ("{\"value\":\"a\"}\n\n{\"value\":\"b\",\"teir\":1}", "line 3: unknown field `teir`"),
        ("{\"value\":\"a\"}\n{\"value\":", "line 2"),
        ("[{\"value\":\"a\"},\n{\"tier\":\"pro\"}]", "line 2: give either `value` or `id`"),
        ("value,anchor_day\r\na,1\r\n\r\nb,40\r\n", "line 4: `40` under `anchor_day`"),
        ("value,teir\na,pro\n", "did you mean `tier`"),
        ("value,tier,tier\na,pro,free\n", "two `tier` columns"),
        ("value,label\na,Acme, Inc\n", "line 2: cell 3 is under no column name"),
        ("value,label\na,\"Acme\nb,Other\n", "line 2: `label` holds a control character"),
        ("value,tier\na,pro\nb;pro\n", "line 3: expected 2 cells"),
        ("\n", "the file is empty"),
        ("k1,pro\nk2,pro\n", "a `value` or an `id` column"),
    ] {
        node.refuses(("POST", IMPORT), file, 400, reason).await;
    }
    node.refuses(("POST", "/v1/clients"), "value\na\n", 400, "`attribute` is missing").await;
    let latin1 = Client::new().post(node.admin_url(IMPORT)).body(&b"value,label\na,Caf\xe9\n"[..]);
    assert!(latin1.send().await.text().contains("line 2 is not UTF-8"));
    assert_eq!(export(&node).await, [""; 0]);
}
