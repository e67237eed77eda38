# An API with plans. A customer's tier and account come from the record of their API key.

upstream: ${UPSTREAM:-http://127.0.0.1:3000}
store: ${REDIS_URL:-}
cors: { origins: [https://app.example.com] }

rules:
  # Holds a client that invents keys, and bans one that ignores its refusals.
  - name: per-address
    key: ip
    limit: 3000/minute
    ban: { after: 500/minute, for: 10m }

  - name: api
    match: &api { path: /v1/** }
    except: &health { path: /v1/health }
    key: header.x-api-key
    limit: 60/minute
    tiers: { pro: 1000/minute, partner: unlimited }

  # All the keys of one account share its quota. The last 10% are marked, for a warning email.
  - name: monthly
    match: *api
    except: *health
    key: { first_of: [account, header.x-api-key] }
    quota: 10k/month
    timezone: Europe/Berlin
    soft: 10%
    tiers: { pro: 1M/month, partner: unlimited }

  - name: exports
    match: { method: POST, path: /v1/exports }
    key: header.x-api-key
    concurrent: 1
    tiers: { pro: 5, partner: 20 }
