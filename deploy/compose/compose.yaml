# Two gateways that share one limit through Redis, in front of a sample API.
name: tidegate

x-node: &node
  build: ../..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than Tidegate's 20 s of draining.
  stop_grace_period: 25s
  depends_on: [redis, api]
  environment:
    ADMIN_TOKEN: ${ADMIN_TOKEN:?choose a token for the admin API}

services:
  tidegate-1:
    <<: *node
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8082:8082"]
    # The folder and not the file: an editor that saves by renaming would be missed.
    volumes: ["./config:/etc/tidegate:ro", "tidegate-1:/var/lib/tidegate"]

  tidegate-2:
    <<: *node
    ports: ["127.0.0.1:8090:8080"]
    volumes: ["./config:/etc/tidegate:ro", "tidegate-2:/var/lib/tidegate"]

  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes: ["redis:/data"]

  api:
    image: nginx:stable

volumes:
  tidegate-1:
  tidegate-2:
  redis:
