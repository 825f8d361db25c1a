# Alerts for Quire servers, under any job name. docs/operate/metrics.md says what to do about each.
# Test with: promtool test rules alerts_test.yaml
groups:
  - name: quire-availability
    rules:
      # A target counts as Quire's if it has served quire_info within a day.
      - alert: QuireDown
        expr: up == 0 and on (job, instance) last_over_time(quire_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      # The pool has no size until the workers first serve, which may follow a long download.
      - alert: QuireNeverReady
        expr: quire_kv_pool_blocks == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has waited 30 minutes for its workers to start."

      - alert: QuireNotServing
        expr: quire_ready == 0 and quire_kv_pool_blocks > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} lost its workers and has not recovered."

      - alert: QuireWorkerDown
        expr: quire_worker_up == 0 and ignoring (rank) quire_kv_pool_blocks > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Rank {{ $labels.rank }} of {{ $labels.instance }} is not connected."

      - alert: QuireRepeatedRecoveries
        expr: increase(quire_recoveries_total[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its workers."

      - alert: QuireStalled
        expr: |
          rate(quire_step_duration_seconds_count[2m]) == 0
            and quire_ready == 1
            and quire_requests_running + quire_requests_waiting > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} holds requests but finishes no step."

      - alert: QuireRequestsFailing
        expr: |
          sum without (reason) (rate(quire_requests_total{reason=~"failed|unavailable"}[5m]))
            / sum without (reason) (rate(quire_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of requests."

      # Calibrated FP8 scales clip a rare outlier, which does little harm.
      - alert: QuireKvSaturated
        expr: |
          rate(quire_kv_saturated_values_total[5m])
            > rate(quire_prompt_tokens_total[5m]) + rate(quire_generated_tokens_total[5m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Keys or values on {{ $labels.instance }} are beyond the range of --kv-dtype."

  - name: quire-capacity
    rules:
      - alert: QuireOverloaded
        expr: |
          sum without (reason) (rate(quire_requests_total{reason="overloaded"}[5m]))
            / sum without (reason) (rate(quire_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns away {{ $value | humanizePercentage }} of requests."

      # A full pool is no fault in itself: only when requests queue behind it.
      - alert: QuireKvPoolFull
        expr: |
          sum without (state) (quire_kv_blocks{state=~"active|pinned"}) / quire_kv_pool_blocks > 0.9
            and quire_requests_waiting > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests queue for KV memory on {{ $labels.instance }}."

      - alert: QuireRecomputing
        expr: |
          rate(quire_recomputed_tokens_total[5m])
            / (rate(quire_prompt_tokens_total[5m]) + rate(quire_generated_tokens_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} computes many tokens twice."

      - alert: QuireSlowFirstToken
        expr: histogram_quantile(0.95, rate(quire_time_to_first_token_seconds_bucket[5m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of requests to {{ $labels.instance }} wait 10 s for a first token."

      - alert: QuireWorkersStarved
        expr: rate(quire_worker_idle_seconds_total[5m]) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Workers wait for {{ $labels.instance }} {{ $value | humanizePercentage }} of the time."
