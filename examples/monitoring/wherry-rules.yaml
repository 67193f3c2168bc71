# Alerts about wherry itself, for Prometheus Operator. The labels are those that kube-prometheus gives its own rules.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: wherry-rules
  namespace: monitoring
  labels: {prometheus: k8s, role: alert-rules}
spec:
  groups:
    - name: wherry
      rules:
        - alert: WherryStoreFailing
          expr: increase(wherry_store_commit_failures_total[5m]) > 0
          labels: {severity: critical}
          annotations:
            summary: The store refuses writes.
            description: Run `wherry status` on {{ $labels.instance }}. Its disk, or its etcd, may be full.
        - alert: WherryStoreSlow
          expr: histogram_quantile(0.99, rate(wherry_store_commit_duration_seconds_bucket[10m])) > 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Writes take over a second to become durable.
            description: Check the disk of {{ $labels.instance }}, or its way to etcd.
        - alert: WherryEventLoopLagging
          expr: histogram_quantile(0.9, rate(wherry_event_loop_lag_seconds_bucket[10m])) > 0.5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Every request waits for the server's one thread.
            description: Give {{ $labels.instance }} more CPU, or find the busy client in apiserver_request_total.
        - alert: WherryDiskFillingUp
          expr: wherry_data_directory_available_bytes / wherry_data_directory_capacity_bytes < 0.1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The disk of the data directory is nearly full.
            description: '{{ $labels.instance }} has {{ $value | humanizePercentage }} left, and evicts pods at 5%.'
        - alert: WherryBackupMissing
          expr: wherry_backup_failed == 1 or time() - wherry_backup_last_timestamp_seconds > 2 * wherry_backup_period_seconds
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Scheduled backups fail, or are overdue.
            description: '`wherry status` on {{ $labels.instance }} says why.'
        - alert: WherryCertificateExpiring
          expr: wherry_certificate_expiration_timestamp_seconds - time() < 30 * 86400
          labels: {severity: warning}
          annotations:
            summary: A certificate expires within 30 days.
            description: See {{ $labels.file }} in `wherry certs` on {{ $labels.instance }}.
        - alert: WherryManifestsNotApplied
          expr: wherry_manifests_problems > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A file in the folder of manifests cannot be applied.
            description: '`wherry status` on {{ $labels.instance }} names the file and the line.'
        - alert: WherryIngressProxyDown
          expr: wherry_ingress_proxy_up == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: There are routes to serve, and HAProxy does not answer.
            description: Read wherry's log on {{ $labels.instance }}.
        - alert: WherryDnsFailing
          expr: |
            sum by (instance) (rate(wherry_dns_responses_total{rcode="SERVFAIL"}[10m]))
              / sum by (instance) (rate(wherry_dns_responses_total[10m])) > 0.1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Over a tenth of pods' DNS queries fail.
            description: Check the resolvers of the node at {{ $labels.instance }}.
