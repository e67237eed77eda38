listen:
  check: { address: "0.0.0.0:8081", token: "${CHECK_TOKEN}" }
  admin: { address: "0.0.0.0:8082", token: "${ADMIN_TOKEN}" }
upstream: http://api
store: ${STORE_URL}
secret: ${SECRET}
data_dir: /var/lib/tidegate/data

# Your ingress controller's addresses. Until they are listed, all its clients count as one.
trusted_proxies: []

timeouts:
  # Services go on sending connections for a moment after a pod is told to stop.
  drain_delay: 5s

rules:
  - name: per-address
    key: ip
    limit: 600/minute
