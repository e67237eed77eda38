# Envoy on port 8080 asks Tidegate (127.0.0.1:8081) before it calls the application (127.0.0.1:3000).
#
#   envoy --config-path examples/envoy/envoy.yaml

static_resources:
  listeners:
    - address:
        socket_address: { address: 0.0.0.0, port_value: 8080 }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: ingress
                use_remote_address: true # without it, X-Forwarded-For chooses the address
                route_config:
                  virtual_hosts:
                    - name: application
                      domains: ["*"]
                      routes:
                        - match: { prefix: / }
                          route: { cluster: application }
                      # Each entry becomes the attribute that its key names. Without
                      # `skip_if_absent`, a request that lacks the header is not limited at all.
                      rate_limits:
                        - actions:
                            - remote_address: {}
                            - request_headers: { header_name: ":method", descriptor_key: method }
                            - request_headers: { header_name: ":authority", descriptor_key: host, skip_if_absent: true }
                            - request_headers: { header_name: ":path", descriptor_key: path }
                            - request_headers: { header_name: x-api-key, descriptor_key: header.x-api-key, skip_if_absent: true }
                            - request_headers: { header_name: x-plan, descriptor_key: header.x-plan, skip_if_absent: true }
                http_filters:
                  # Put your own authentication after this, if it sets X-Plan.
                  - name: envoy.filters.http.header_mutation
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                      mutations:
                        request_mutations:
                          - remove: x-plan
                          - remove: x-ratelimit-flagged
                          - remove: x-ratelimit-overage
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: edge
                      # Requests pass when Tidegate gives no verdict. To refuse them, which
                      # `on_store_error: deny` needs, set this to true.
                      failure_mode_deny: false
                      status_on_error: { code: ServiceUnavailable }
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: { cluster_name: tidegate }
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: tidegate
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http2_protocol_options: {} }
      load_assignment:
        cluster_name: tidegate
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 8081 }

    - name: application
      load_assignment:
        cluster_name: application
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 3000 }
