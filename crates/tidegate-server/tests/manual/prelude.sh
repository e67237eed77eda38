# Runs before a page's commands. PROXY, CHECK and ADMIN are this session's own addresses.
set -e
exec 2>&1

server=
stop() { [ -z "$server" ] || { kill "$server" && wait "$server"; } || true; }
trap stop EXIT

# A server goes to the background, on our addresses, and replaces the one before it.
tidegate() {
  case "$*" in
    *--help*) "$BINARY" "$@"; return ;;
    serve*--config*) grep -q '^listen:' "$3" || listeners >> "$3" ;;
    serve*--listen* | demo*--listen*) ;;
    serve* | demo*) set -- "$@" --listen "$PROXY" ;;
    *) "$BINARY" "$@"; return ;;
  esac
  stop
  : > server.log
  "$BINARY" "$@" > server.log 2>&1 &
  server=$!
  until grep -q 'listening on\|curl ' server.log; do
    kill -0 "$server" || { cat server.log; return 1; }
    sleep 0.02
  done
}

listeners() {
  printf '\nlisten: { proxy: "%s", check: "%s", admin: "%s" }\n' "$PROXY" "$CHECK" "$ADMIN"
}
