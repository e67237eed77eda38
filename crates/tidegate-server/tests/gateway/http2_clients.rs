//! Clients that speak HTTP/2, whose streams share a connection but not a fate.

use http::Request;
use tidegate_testkit::{Tidegate, free_address};

use crate::support::{BINARY, http2};

#[tokio::test]
async fn the_servers_own_answer_to_head_has_a_length_and_no_body() {
    let yaml =
        format!("upstream: http://{}\nrules: [{{ name: api, limit: 1/30d }}]", free_address());
    let node = Tidegate::start(BINARY, &yaml);
    for (address, expected) in [(node.proxy, 502), (node.proxy, 429), (node.admin, 403)] {
        let request = Request::head("http://other.example/v1/bans").body(()).unwrap();
        let mut client = http2(address, 1 << 16).await;
        let mut response = client.send_request(request, true).unwrap().0.await.unwrap();
        assert_eq!(response.status(), expected);
        assert_ne!(response.headers()["content-length"], "0");
        assert!(response.body_mut().data().await.is_none());
    }
}
