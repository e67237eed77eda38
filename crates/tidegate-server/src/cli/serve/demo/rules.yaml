# The sample traffic names its addresses in X-Forwarded-For.
trusted_proxies: [loopback]

rules:
  - name: hello
    match: { path: /hello }
    key: ip
    limit: 5/minute

  - name: api
    match: { path: /v1/** }
    key: header.x-api-key
    limit: 60/10s
    tiers: { pro: 300/10s }

  - name: search
    match: { path: /v1/search }
    key: header.x-api-key
    limit: 10/10s
    algorithm: sliding_window

  - name: stricter-api
    match: { path: /v1/** }
    key: ip
    limit: 30/10s
    shadow: true
