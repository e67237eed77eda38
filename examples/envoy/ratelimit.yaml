# A file in the format of envoyproxy/ratelimit. Tidegate reads it unchanged when its own file says
#
#   envoy: { configs: examples/envoy/ratelimit.yaml }

domain: edge
descriptors:
  - key: remote_address
    rate_limit: { unit: minute, requests_per_unit: 600 }

  # A descriptor without a limit lets its value through.
  - key: remote_address
    value: 192.0.2.10

  - key: api_key
    rate_limit: { unit: day, requests_per_unit: 10000 }
    descriptors:
      - key: path
        value: /export/*
        share_threshold: true
        rate_limit: { unit: day, requests_per_unit: 5 }
