# Scrape each deployment as one job. Every worker reports every partition and course, hence max.
groups:
  - name: kst-tutor
    rules:
      - alert: TutorDown
        expr: absent(kst_tutor_ready)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker answers, so answers wait in Kafka.
          runbook: docs/operations.md#worker-stuck

      - alert: TutorWorkerPaused
        expr: kst_tutor_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not processing."
          runbook: docs/operations.md#worker-stuck

      # A liveness probe restarts a stuck worker before it has been paused for two minutes.
      - alert: TutorWorkerRestarting
        expr: changes(process_start_time_seconds[30m]) >= 3 and kst_tutor_ready
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."
          runbook: docs/operations.md#worker-stuck

      - alert: TutorLagging
        expr: |
          max by (job) (kst_tutor_lag_seconds) > 30
          unless max by (job) (kst_tutor_rebuild_records) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Answers wait more than 30 s for their recommendation.
          runbook: docs/operations.md#lag

      - alert: TutorRebuilding
        expr: max by (job) (kst_tutor_rebuild_records) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis lost data. Reads fail until it is rebuilt from the log.
          runbook: docs/operations.md#redis-lost

      - alert: TutorWorkerSaturated
        expr: rate(process_cpu_seconds_total[5m]) > 0.9 and kst_tutor_ready
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses all of its core."
          runbook: docs/operations.md#scaling

      - alert: TutorRejecting
        expr: |
          sum by (job) (rate(kst_tutor_events_total{outcome="rejected"}[5m]))
          / sum by (job) (rate(kst_tutor_events_total{outcome=~"applied|rejected"}[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of events are rejected.
          runbook: docs/operations.md#rejected-records

      - alert: TutorRequestsFailing
        expr: |
          sum by (job) (rate(kst_tutor_http_request_seconds_count{route=~"/v1/.*", status=~"202|5.."}[5m]))
          / sum by (job) (rate(kst_tutor_http_request_seconds_count{route=~"/v1/.*"}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of API requests time out or fail.
          runbook: docs/operations.md#lag

      - alert: TutorRefitOverdue
        expr: |
          max by (job, course) (kst_tutor_refit_age_seconds)
          > on (job) group_left 3 * max by (job) (kst_tutor_refit_interval_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No refit of {{ $labels.course }} has run for three intervals."
          runbook: docs/operations.md#bad-refit

      - alert: TutorRefitFailed
        expr: max by (job, course) (kst_tutor_refit_failed) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The last refit of {{ $labels.course }} failed. `kst-tutor status` has the error."
          runbook: docs/operations.md#bad-refit

      - alert: TutorErasureAtRisk
        expr: max by (job) (kst_tutor_purge_overdue + kst_tutor_topics_kept_too_long) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Kafka may keep an erased learner past the deadline. `kst-tutor status` says why.
          runbook: docs/operations.md#erasure
