# promtool test rules deploy/prometheus/alerts_test.yml
# Each threshold is tested with one job just below it and one above it. Only the second may fire the alert.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: duplicates
    interval: 1m
    input_series:
      - {series: 'mq_messages_consumed_total{job="healthy"}', values: 0+10000x10}
      - {series: 'mq_duplicate_messages_total{job="healthy"}', values: 0+9x10}
      - {series: 'mq_messages_consumed_total{job="idle"}', values: 0+0x10}
      - {series: 'mq_duplicate_messages_total{job="idle"}', values: 0+0x10}
      - {series: 'mq_messages_consumed_total{job="low_rate"}', values: 0+10000x10}
      - {series: 'mq_duplicate_messages_total{job="low_rate"}', values: 0+11x10}
      - {series: 'mq_messages_consumed_total{job="medium_rate"}', values: 0+10000x10}
      - {series: 'mq_duplicate_messages_total{job="medium_rate"}', values: 0+900x10}
      - {series: 'mq_messages_consumed_total{job="high_rate", instance="a"}', values: 0+5000x10}
      - {series: 'mq_messages_consumed_total{job="high_rate", instance="b"}', values: 0+5000x10}
      - {series: 'mq_duplicate_messages_total{job="high_rate", instance="a"}', values: 0+1100x10}
    alert_rule_test:
      - eval_time: 8m
        alertname: DuplicatesSeen
        exp_alerts:
          - exp_labels: {job: low_rate, severity: info}
            exp_annotations: {summary: 0.11% of the messages of low_rate are duplicates. Look for restarts and producer retries.}
          - exp_labels: {job: medium_rate, severity: info}
            exp_annotations: {summary: 9% of the messages of medium_rate are duplicates. Look for restarts and producer retries.}
          - exp_labels: {job: high_rate, severity: info}
            exp_annotations: {summary: 11% of the messages of high_rate are duplicates. Look for restarts and producer retries.}
      - {eval_time: 4m, alertname: DuplicatesHigh, exp_alerts: []}
      - eval_time: 8m
        alertname: DuplicatesHigh
        exp_alerts:
          - exp_labels: {job: high_rate, severity: critical}
            exp_annotations: {summary: 11% of the messages of high_rate are duplicates. Acks may not be arriving.}

  - name: latency
    interval: 1m
    input_series:
      - {series: 'mq_store_latency_seconds{job="healthy", store="cache", quantile="0.99"}', values: 0.05+0x2}
      - {series: 'mq_store_latency_seconds{job="healthy", store="db", quantile="0.99"}', values: 0.2+0x2}
      - {series: 'mq_store_latency_seconds{job="slow", store="cache", quantile="0.99"}', values: 0.06+0x2}
    alert_rule_test:
      - eval_time: 1m
        alertname: DedupeStoreSlow
        exp_alerts:
          - exp_labels: {job: slow, store: cache, severity: warning}
            exp_annotations: {summary: The p99 of cache is 60ms for slow. Every message waits for it.}

  - name: lag
    interval: 1m
    input_series:
      - {series: 'mq_consumer_lag{job="healthy"}', values: 1000+0x10}
      - {series: 'mq_consumer_lag{job="lagging", partition="0"}', values: 501+0x10}
      - {series: 'mq_consumer_lag{job="lagging", partition="1"}', values: 500+0x10}
      - {series: 'mq_consumer_lag{job="spike"}', values: 20000+0x3 0+0x6}
      - {series: 'mq_consumer_lag{job="overloaded"}', values: 10000+0x1 10001+0x8}
    alert_rule_test:
      - eval_time: 5m
        alertname: LagGrowing
        exp_alerts:
          - exp_labels: {job: lagging, severity: warning}
            exp_annotations: {summary: lagging is 1001 messages behind.}
          - exp_labels: {job: overloaded, severity: warning}
            exp_annotations: {summary: overloaded is 10001 messages behind.}
      - {eval_time: 3m, alertname: LagHigh, exp_alerts: []}
      - {eval_time: 6m, alertname: LagHigh, exp_alerts: []}
      - eval_time: 7m
        alertname: LagHigh
        exp_alerts:
          - exp_labels: {job: overloaded, severity: critical}
            exp_annotations: {summary: "overloaded is 10001 messages behind. Add instances, or raise the prefetch."}

  - name: transactions
    interval: 1m
    input_series:
      - {series: 'mq_transactions_total{job="healthy"}', values: 0+1000x10}
      - {series: 'mq_failed_transactions_total{job="healthy"}', values: 0+9x10}
      - {series: 'mq_transactions_total{job="failing"}', values: 0+1000x10}
      - {series: 'mq_failed_transactions_total{job="failing"}', values: 0+11x10}
    alert_rule_test:
      - eval_time: 8m
        alertname: TransactionsFailing
        exp_alerts:
          - exp_labels: {job: failing, severity: warning}
            exp_annotations: {summary: 1.1% of the transactions of failing fail.}
