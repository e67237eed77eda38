# A gateway in front of models that speak the OpenAI and the Anthropic API.
# Each request reserves an estimate, and is then charged the tokens that its response reports.

upstream: ${UPSTREAM:-http://127.0.0.1:3000}
store: ${REDIS_URL:-}
max_body: 16MiB
timeouts: { response: 10m }

rules:
  - name: per-address
    key: ip
    limit: 600/minute

  - name: openai-tokens
    match: { method: POST, path: /v1/** }
    except: &messages { method: POST, path: /v1/messages }
    key: bearer
    quota: 1M/day
    # A token is about four bytes of text.
    cost: &estimate { from: body.max_tokens, default: 1000, per_body_byte: 0.25 }
    settle: { json: [usage.total_tokens] }
    charge_when: { status: 2xx }

  - name: anthropic-tokens
    match: *messages
    key: header.x-api-key
    quota: 1M/day
    cost: *estimate
    settle: { json: [usage.input_tokens, usage.cache_creation_input_tokens, usage.output_tokens] }
    charge_when: { status: 2xx }

  # These bound the debt that a client can run up with estimates that are too low.
  - { name: openai-streams, except: *messages, key: bearer, concurrent: 8 }
  - { name: anthropic-streams, match: *messages, key: header.x-api-key, concurrent: 8 }
