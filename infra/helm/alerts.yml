# Give each pipeline a job label of its own: the rules take a relay and its standbys together.
groups:
  - name: walrelay
    rules:
      - alert: WalrelayNotStreaming
        expr: max by (job) (cdc_streaming) == 0 or (max by (job) (max_over_time(cdc_streaming[1d])) unless max by (job) (cdc_streaming))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No relay is streaming, so the source keeps its WAL.
          description: Run relay status and relay doctor.
      - alert: WalrelaySinkStalled
        expr: max by (job, sink) (cdc_sink_lag_seconds) > 300 unless max by (job, sink) (cdc_sink_paused) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Sink {{ $labels.sink }} is {{ $value | humanizeDuration }} behind.
          description: The dashboard shows its last error. Its changes wait in the WAL.
      - alert: WalrelaySinkPaused
        expr: max by (job, sink) (cdc_sink_lag_bytes) and max by (job, sink) (cdc_sink_paused) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Sink {{ $labels.sink }} is still paused, and holds {{ $value | humanize1024 }}B of WAL.
          description: Run relay resume once its maintenance is over.
      - alert: WalrelaySinkGap
        expr: max by (job, sink) (cdc_sink_gap) > 0
        labels: {severity: critical}
        annotations:
          summary: Sink {{ $labels.sink }} has missed changes, which were given up to stay within the WAL budget.
          description: relay status gives the range. Bring the sink's consumers up to date, and run relay accept-gap --sink {{ $labels.sink }}.
      - alert: WalrelayWALGrowing
        expr: max by (job) (cdc_retained_wal_bytes) > 5e9 and max by (job) (deriv(cdc_retained_wal_bytes[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The slot keeps {{ $value | humanize1024 }}B of WAL, and that is growing.
          description: Look for a lagging sink, or a transaction that has been open for long.
      - alert: WalrelayDeadLettersGrowing
        expr: max by (job) (cdc_dlq_entries) > max by (job) (cdc_dlq_entries offset 15m)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The dead-letter queue has grown to {{ $value }} entries.
          description: Start with dlq-handler stats; docs/dead-letters.md has the runbook.
      - alert: WalrelayDeadLettersWaiting
        expr: max by (job) (cdc_dlq_entries) > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: Sinks still lack {{ $value }} parked events.
          description: Start with dlq-handler stats; docs/dead-letters.md has the runbook.
      - alert: WalrelayTableGap
        expr: max by (job) (cdc_table_gaps) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A table's changes may have been missed.
          description: relay status names it. Run backfill-job --table for it.
      - alert: WalrelaySinkRolledBack
        # The second half is for a loss found at startup, whose counter is above zero at its first scrape.
        expr: >-
          max by (job, sink) (increase(cdc_sink_rollbacks_total[15m])) > 0
          or max by (job, sink) (cdc_sink_rollbacks_total unless cdc_sink_rollbacks_total offset 15m) > 0
        labels: {severity: critical}
        annotations:
          summary: Sink {{ $labels.sink }} has lost events that it had acknowledged.
          description: The relay's log says what was lost. Resynchronize the sink's consumers, and make it durable.
      - alert: WalrelayTablesStale
        expr: max by (job, sink) (cdc_sync_tables{state="stale"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Sink {{ $labels.sink }} is out of step with {{ $value }} of its tables, and is not being repaired.
          description: relay status names the tables, the cause and the command to run.
      - alert: WalrelayBackfillsFailing
        expr: max by (job) (cdc_backfills_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Backfills keep failing ({{ $value }} of them), so sinks lack rows.
          description: backfill-job status has each one's error. The relay tries again once the cause is gone.
