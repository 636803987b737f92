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
        expr: max by (job, sink) (cdc_sink_lag_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Sink {{ $labels.sink }} is {{ $value | humanizeDuration }} behind.
          description: The dashboard shows its last error. Its changes wait in the WAL.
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
