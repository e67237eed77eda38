# Prometheus alert rules for Tidegate. docs/metrics.md describes each metric.
groups:
  - name: tidegate
    rules:
      - alert: TidegateStoreDown
        expr: tidegate_store_up == 0 unless on (instance, store) label_replace(tidegate_region_link_up, "store", "$1", "region", "(.*)")
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use store {{ $labels.store }}, so on_store_error decides."

      - alert: TidegateStoreFailing
        expr: rate(tidegate_fallback_decisions_total[5m]) > 0.01 * sum without (outcome) (rate(tidegate_decisions_total[5m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} decides over 1% of requests without its store."

      - alert: TidegateStoreCanEvict
        expr: tidegate_store_can_evict == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Store {{ $labels.store }} may evict counters. Set maxmemory-policy to noeviction."

      - alert: TidegateUsageLost
        expr: increase(tidegate_store_backlog_dropped_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} dropped usage that store {{ $labels.store }} never received."

      - alert: TidegateChangesNotSpreading
        expr: tidegate_control_lag_seconds > 60 and tidegate_store_up == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot exchange records, bans and rules with store {{ $labels.store }}."

      - alert: TidegateRegionBehind
        expr: tidegate_region_link_up == 0 or tidegate_region_link_lag_seconds > 30
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is cut off from region {{ $labels.region }}, or far ahead of it."

      - alert: TidegateNodesDiffer
        expr: tidegate_peers_differing > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} differs from other nodes in its {{ $labels.in }}. Run: tidegate rules"

      - alert: TidegateRulesRefused
        expr: tidegate_file_refused == 1 or tidegate_published_rules_refused == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its latest rules and runs on older ones. Its log says why."

      - alert: TidegateDataFolderFailing
        expr: tidegate_data_dir_failing == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write its data folder. Its log says why."

      - alert: TidegateKeysNearLimit
        expr: tidegate_keys > 0.9 * tidegate_max_keys
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is near max_keys, past which new clients share counters."

      - alert: TidegateUpstreamDown
        expr: tidegate_upstream_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} finds upstream {{ $labels.upstream }} failing."

      - alert: TidegateSheddingCritical
        expr: rate(tidegate_shed_requests_total{priority="critical"}[5m]) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is shedding critical requests."
