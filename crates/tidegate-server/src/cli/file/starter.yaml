# Check this file with `tidegate validate`. A running server applies changes to it by itself.

upstream: http://127.0.0.1:3000   # your API; Tidegate stands in front of it, on port 8080

# store: redis://127.0.0.1:6379   # to share the counts between several nodes
# trusted_proxies: [private]      # behind a load balancer, to believe its X-Forwarded-For

rules:
  # Tidegate checks no API keys, so an invented key gets a count of its own.
  # This rule is what holds a client that invents many.
  - name: per-address
    key: ip
    limit: 600/minute

  - name: per-key
    match: { path: /v1/** }
    key: header.x-api-key         # a request without one is counted by its address
    limit: 100/minute
    # shadow: true                # to count and report first, refusing nobody
