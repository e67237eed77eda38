upstream: http://127.0.0.1:3000
# The only place where the service may keep state.
data_dir: /var/lib/tidegate

rules:
  - name: per-address
    key: ip
    limit: 600/minute
