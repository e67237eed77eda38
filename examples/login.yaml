# A login form. Only failures count, and nobody can lock another person's account.

upstream: ${UPSTREAM:-http://127.0.0.1:3000}
store: ${REDIS_URL:-}

rules:
  # One address guessing at one account.
  - name: guesses
    match: &login { method: POST, path: /login }
    key: [ip, body.username]
    ignore_case: true
    limit: 5/15m
    charge_when: &failed { status: [401, 403] }
    on_store_error: deny

  # One address trying many accounts.
  - name: spraying
    match: *login
    key: ip
    limit: 30/hour
    charge_when: *failed
    ban: { after: 20/minute, for: 1h }

  # Many addresses at one account. Refusing would lock its owner out, so the application
  # gets `X-RateLimit-Flagged: account` and asks for a CAPTCHA.
  - name: account
    match: *login
    key: body.username
    ignore_case: true
    limit: 20/hour
    charge_when: *failed
    flag: true
