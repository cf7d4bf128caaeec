# Alerts for an idempotent consumer in production. docs/reports.md lists the metrics that they expect.
groups:
  - name: idempotent-consumer
    rules:
      - record: job:mq_duplicate_messages:ratio_rate5m
        expr: sum by (job) (rate(mq_duplicate_messages_total[5m])) / sum by (job) (rate(mq_messages_consumed_total[5m]))

      - alert: DuplicatesSeen
        expr: job:mq_duplicate_messages:ratio_rate5m > 0.001
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the messages of {{ $labels.job }} are duplicates. Look for restarts and producer retries."

      - alert: DuplicatesHigh
        expr: job:mq_duplicate_messages:ratio_rate5m > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the messages of {{ $labels.job }} are duplicates. Acks may not be arriving."

      - alert: DedupeStoreSlow
        expr: max by (job, store) (mq_store_latency_seconds{quantile="0.99", store=~"cache|redis"}) > 0.05
        labels: {severity: warning}
        annotations:
          summary: "The p99 of {{ $labels.store }} is {{ $value | humanizeDuration }} for {{ $labels.job }}. Every message waits for it."

      - alert: LagGrowing
        expr: sum by (job) (mq_consumer_lag) > 1000
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is {{ $value }} messages behind."

      - alert: LagHigh
        expr: sum by (job) (mq_consumer_lag) > 10000
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} is {{ $value }} messages behind. Add instances, or raise the prefetch."

      - alert: TransactionsFailing
        expr: sum by (job) (rate(mq_failed_transactions_total[5m])) / sum by (job) (rate(mq_transactions_total[5m])) > 0.01
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the transactions of {{ $labels.job }} fail."
