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

# Never the system's nginx: one of our own, with the example, which ends with the session.
nginx() {
  {
    echo 'daemon off; master_process off; pid nginx.pid; events {} http { access_log off;'
    for kind in client_body proxy fastcgi uwsgi scgi; do echo "${kind}_temp_path $kind;"; done
    sed "s/listen 8080/listen $PROXY/" examples/nginx/nginx.conf
    echo '}'
  } > nginx.conf
  "$NGINX" -e stderr -p . -c nginx.conf &
  until [ -s nginx.pid ]; do
    kill -0 $! || return 1
    sleep 0.02
  done
}

listeners() {
  printf '\nlisten: { proxy: "%s", check: "%s", admin: "%s" }\n' "$PROXY" "$CHECK" "$ADMIN"
}
