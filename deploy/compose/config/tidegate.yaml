listen:
  admin: { address: "0.0.0.0:8082", token: "${ADMIN_TOKEN}" }
upstream: http://api
store: redis://redis:6379
data_dir: /var/lib/tidegate

rules:
  - name: per-address
    key: ip
    limit: 10/minute
