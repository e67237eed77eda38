# Tidegate beside another gateway, which asks it about every request on 127.0.0.1:8081.
# The files in envoy/, nginx/, traefik/ and caddy/ and the callers in python/ and node/ go with it.
#
#   tidegate serve --config examples/beside-a-gateway.yaml

# The gateway may set X-Plan. Each example removes the one that a client sends.
trusted_proxies: [127.0.0.1]
trusted_headers: [x-plan]
tier_from: header.x-plan

rules:
  - name: per-address
    key: ip
    limit: 600/minute

  - name: api
    match: { path: /v1/** }
    key: header.x-api-key
    limit: 100/hour
    tiers: { pro: 1000/hour }

  # Past the limit the request goes on with X-RateLimit-Flagged, so the form can ask for a CAPTCHA.
  - name: signup
    match: { method: POST, path: /signup }
    key: ip
    limit: 3/hour
    flag: true
