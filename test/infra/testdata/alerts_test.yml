# Cases for `promtool test rules`. Each rule is seen quiet, and then firing.
rule_files: [../../../infra/helm/alerts.yml]
tests:
  - name: the relay stops streaming, and its standby does not take over
    interval: 1m
    input_series:
      - {series: 'cdc_streaming{job="shop",instance="a"}', values: 1x10 0x10}
      - {series: 'cdc_streaming{job="shop",instance="b"}', values: 0x21}
    alert_rule_test:
      - {alertname: WalrelayNotStreaming, eval_time: 10m}
      - alertname: WalrelayNotStreaming
        eval_time: 14m
        exp_alerts: &notStreaming
          - exp_labels: {job: shop, severity: critical}
            exp_annotations:
              summary: No relay is streaming, so the source keeps its WAL.
              description: Run relay status and relay doctor.

  - name: the relay is gone altogether
    interval: 1m
    input_series:
      - {series: 'cdc_streaming{job="shop"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: WalrelayNotStreaming, eval_time: 14m, exp_alerts: *notStreaming}

  - name: one sink of two falls behind
    interval: 1m
    input_series:
      - {series: 'cdc_sink_lag_seconds{job="shop",sink="webhook"}', values: 0+60x20}
      - {series: 'cdc_sink_lag_seconds{job="shop",sink="nats"}', values: 2x20}
    alert_rule_test:
      - {alertname: WalrelaySinkStalled, eval_time: 10m}
      - alertname: WalrelaySinkStalled
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: shop, sink: webhook, severity: critical}
            exp_annotations:
              summary: Sink webhook is 12m 0s behind.
              description: The dashboard shows its last error. Its changes wait in the WAL.

  - name: a sink is left paused, and in the end loses its changes to the budget
    interval: 1m
    input_series:
      - {series: 'cdc_sink_paused{job="shop",sink="webhook"}', values: 1x40}
      - {series: 'cdc_sink_lag_seconds{job="shop",sink="webhook"}', values: 0+60x40}
      - {series: 'cdc_sink_lag_bytes{job="shop",sink="webhook"}', values: 0+1048576x40}
      - {series: 'cdc_sink_gap{job="shop",sink="webhook"}', values: 0x35 1x4}
    alert_rule_test:
      - {alertname: WalrelaySinkStalled, eval_time: 20m}
      - {alertname: WalrelaySinkPaused, eval_time: 20m}
      - {alertname: WalrelaySinkGap, eval_time: 20m}
      - alertname: WalrelaySinkPaused
        eval_time: 32m
        exp_alerts:
          - exp_labels: {job: shop, sink: webhook, severity: warning}
            exp_annotations:
              summary: Sink webhook is still paused, and holds 32MiB of WAL.
              description: Run relay resume once its maintenance is over.
      - alertname: WalrelaySinkGap
        eval_time: 37m
        exp_alerts:
          - exp_labels: {job: shop, sink: webhook, severity: critical}
            exp_annotations:
              summary: Sink webhook has missed changes, which were given up to stay within the WAL budget.
              description: relay status gives the range. Bring the sink's consumers up to date, and run relay accept-gap --sink webhook.

  - name: one slot's WAL grows, and another's is being worked off
    interval: 1m
    input_series:
      - {series: 'cdc_retained_wal_bytes{job="shop"}', values: 0+1073741824x30}
      - {series: 'cdc_retained_wal_bytes{job="other"}', values: 90000000000-1000000000x30}
    alert_rule_test:
      - {alertname: WalrelayWALGrowing, eval_time: 19m}
      - alertname: WalrelayWALGrowing
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: The slot keeps 21GiB of WAL, and that is growing.
              description: Look for a lagging sink, or a transaction that has been open for long.

  - name: events are parked, and left
    interval: 1m
    input_series:
      - {series: 'cdc_dlq_entries{job="shop"}', values: 0x20 3x400}
    alert_rule_test:
      - {alertname: WalrelayDeadLettersGrowing, eval_time: 20m}
      - alertname: WalrelayDeadLettersGrowing
        eval_time: 23m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: The dead-letter queue has grown to 3 entries.
              description: Start with dlq-handler stats; docs/dead-letters.md has the runbook.
      - {alertname: WalrelayDeadLettersGrowing, eval_time: 1h}
      - {alertname: WalrelayDeadLettersWaiting, eval_time: 6h}
      - alertname: WalrelayDeadLettersWaiting
        eval_time: 6h30m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: Sinks still lack 3 parked events.
              description: Start with dlq-handler stats; docs/dead-letters.md has the runbook.

  - name: a table has a gap
    interval: 1m
    input_series:
      - {series: 'cdc_table_gaps{job="shop"}', values: 0x5 1x10}
    alert_rule_test:
      - {alertname: WalrelayTableGap, eval_time: 10m}
      - alertname: WalrelayTableGap
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: shop, severity: critical}
            exp_annotations:
              summary: A table's changes may have been missed.
              description: relay status names it. Run backfill-job --table for it.

  - name: a running relay finds that a sink has lost events
    interval: 1m
    input_series:
      - {series: 'cdc_sink_rollbacks_total{job="shop",sink="nats"}', values: 0x30 1x30}
      - {series: 'cdc_sink_rollbacks_total{job="shop",sink="webhook"}', values: 0x61}
    alert_rule_test:
      - {alertname: WalrelaySinkRolledBack, eval_time: 30m}
      - alertname: WalrelaySinkRolledBack
        eval_time: 32m
        exp_alerts: &rolledBack
          - exp_labels: {job: shop, sink: nats, severity: critical}
            exp_annotations:
              summary: Sink nats has lost events that it had acknowledged.
              description: The relay's log says what was lost. Resynchronize the sink's consumers, and make it durable.
      - {alertname: WalrelaySinkRolledBack, eval_time: 50m}

  - name: a relay finds that as it starts, before its first scrape
    interval: 1m
    input_series:
      - {series: 'cdc_sink_rollbacks_total{job="shop",sink="nats"}', values: _x30 1x30}
    alert_rule_test:
      - {alertname: WalrelaySinkRolledBack, eval_time: 32m, exp_alerts: *rolledBack}
      - {alertname: WalrelaySinkRolledBack, eval_time: 50m}

  - name: tables that were being repaired go stale
    interval: 1m
    input_series:
      - {series: 'cdc_sync_tables{job="shop",sink="meilisearch",state="in_sync"}', values: 7x31}
      - {series: 'cdc_sync_tables{job="shop",sink="meilisearch",state="syncing"}', values: 2x20 0x10}
      - {series: 'cdc_sync_tables{job="shop",sink="meilisearch",state="stale"}', values: 0x20 2x10}
    alert_rule_test:
      - {alertname: WalrelayTablesStale, eval_time: 25m}
      - alertname: WalrelayTablesStale
        eval_time: 27m
        exp_alerts:
          - exp_labels: {job: shop, sink: meilisearch, severity: critical}
            exp_annotations:
              summary: Sink meilisearch is out of step with 2 of its tables, and is not being repaired.
              description: relay status names the tables, the cause and the command to run.

  - name: one backfill succeeds when it is retried, and a later one does not
    interval: 1m
    input_series:
      - {series: 'cdc_backfills_failing{job="shop"}', values: 1x4 0x4 1x20}
    alert_rule_test:
      - {alertname: WalrelayBackfillsFailing, eval_time: 15m}
      - alertname: WalrelayBackfillsFailing
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: Backfills keep failing (1 of them), so sinks lack rows.
              description: backfill-job status has each one's error. The relay tries again once the cause is gone.
