# Traefik asks Tidegate (127.0.0.1:8081) before it calls the application (127.0.0.1:3000).
#
#   traefik --entryPoints.web.address=:8080 --providers.file.filename=examples/traefik/tidegate.yaml

http:
  routers:
    application:
      rule: PathPrefix(`/`)
      middlewares: [remove-plan, tidegate]
      service: application

  middlewares:
    # Put your own authentication after this, if it sets X-Plan.
    remove-plan:
      headers:
        customRequestHeaders:
          X-Plan: ""

    tidegate:
      forwardAuth:
        address: http://127.0.0.1:8081/v1/auth/traefik
        # Traefik then sets the address, method and URI itself, whatever the request says.
        trustForwardHeader: false
        # Tidegate's marks replace any that the client sent.
        authResponseHeaders: [X-RateLimit-Flagged, X-RateLimit-Overage]

  services:
    application:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
