# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy worker raises nothing, and a troubled one raises each alert
    interval: 1m
    input_series:
      - {series: 'kst_tutor_ready{job="good", instance="a"}', values: 1x30}
      - {series: 'process_start_time_seconds{job="good", instance="a"}', values: 1x30}
      - {series: 'process_cpu_seconds_total{job="good", instance="a"}', values: 0+30x30}
      - {series: 'kst_tutor_lag_seconds{job="good"}', values: 1x30}
      - {series: 'kst_tutor_rebuild_records{job="good"}', values: 0x30}
      - {series: 'kst_tutor_events_total{job="good", outcome="applied"}', values: 0+1000x30}
      - {series: 'kst_tutor_events_total{job="good", outcome="rejected"}', values: 0+1x30}
      - {series: 'kst_tutor_http_request_seconds_count{job="good", route="/v1/events", status="200"}', values: 0+100x30}
      - {series: 'kst_tutor_http_request_seconds_count{job="good", route="/ready", status="503"}', values: 0+100x30}
      - {series: 'kst_tutor_refit_age_seconds{job="good", course="c"}', values: 4000x30}
      - {series: 'kst_tutor_refit_failed{job="good", course="c"}', values: 0x30}
      - {series: 'kst_tutor_refit_interval_seconds{job="good"}', values: 3600x30}
      - {series: 'kst_tutor_purge_overdue{job="good"}', values: 0x30}
      - {series: 'kst_tutor_topics_kept_too_long{job="good"}', values: 0x30}

      - {series: 'kst_tutor_ready{job="bad", instance="b"}', values: 0x30}
      - {series: 'process_start_time_seconds{job="bad", instance="b"}', values: 0+60x30}
      - {series: 'process_cpu_seconds_total{job="bad", instance="b"}', values: 0+59x30}
      - {series: 'kst_tutor_lag_seconds{job="bad"}', values: 60x30}
      - {series: 'kst_tutor_rebuild_records{job="bad"}', values: 0x30}
      - {series: 'kst_tutor_events_total{job="bad", outcome="applied"}', values: 0+1000x30}
      - {series: 'kst_tutor_events_total{job="bad", outcome="rejected"}', values: 0+50x30}
      - {series: 'kst_tutor_http_request_seconds_count{job="bad", route="/v1/events", status="202"}', values: 0+100x30}
      - {series: 'kst_tutor_refit_age_seconds{job="bad", course="c"}', values: 20000x30}
      - {series: 'kst_tutor_refit_failed{job="bad", course="c"}', values: 1x30}
      - {series: 'kst_tutor_refit_interval_seconds{job="bad"}', values: 3600x30}
      - {series: 'kst_tutor_purge_overdue{job="bad"}', values: 1x30}
      - {series: 'kst_tutor_topics_kept_too_long{job="bad"}', values: 0x30}

      - {series: 'kst_tutor_lag_seconds{job="rebuilding"}', values: 86400x30}
      - {series: 'kst_tutor_rebuild_records{job="rebuilding"}', values: 500x30}
      - {series: 'process_cpu_seconds_total{job="another program", instance="c"}', values: 0+60x30}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="TutorWorkerPaused", job="bad"}', value: 1}
          - {labels: '{alertname="TutorWorkerRestarting", job="bad"}', value: 1}
          - {labels: '{alertname="TutorWorkerSaturated", job="bad"}', value: 1}
          - {labels: '{alertname="TutorLagging", job="bad"}', value: 1}
          - {labels: '{alertname="TutorRejecting", job="bad"}', value: 1}
          - {labels: '{alertname="TutorRequestsFailing", job="bad"}', value: 1}
          - {labels: '{alertname="TutorRefitOverdue", job="bad"}', value: 1}
          - {labels: '{alertname="TutorRefitFailed", job="bad"}', value: 1}
          - {labels: '{alertname="TutorErasureAtRisk", job="bad"}', value: 1}
          - {labels: '{alertname="TutorRebuilding", job="rebuilding"}', value: 1}

  - name: silence is an alert
    interval: 1m
    input_series:
      - {series: 'kst_tutor_ready{job="gone", instance="a"}', values: 1 1 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="TutorDown"}', value: 1}
