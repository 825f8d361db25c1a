# Each alert fires for server "bad", and not too soon. The other servers come close, and must not.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: QuireDown
    interval: 1m
    input_series:
      - {series: 'up{instance="bad"}', values: 1x4 0x120}
      - {series: 'quire_info{instance="bad",model="m"}', values: 1x4 stale}
      - {series: 'up{instance="well"}', values: 1x125}
      - {series: 'quire_info{instance="well",model="m"}', values: 1x125}
      - {series: 'up{instance="not-quire"}', values: 1x4 0x120}
    alert_rule_test:
      - {alertname: QuireDown, eval_time: 6m}
      - alertname: QuireDown
        eval_time: 120m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: bad does not answer scrapes.}

  - name: QuireNeverReady
    interval: 1m
    input_series:
      - {series: 'quire_kv_pool_blocks{instance="bad"}', values: 0x40}
      - {series: 'quire_kv_pool_blocks{instance="slow"}', values: 0x25 100x15}
    alert_rule_test:
      - {alertname: QuireNeverReady, eval_time: 29m}
      - alertname: QuireNeverReady
        eval_time: 31m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: bad has waited 30 minutes for its workers to start.}

  - name: QuireNotServing
    interval: 1m
    input_series:
      - {series: 'quire_ready{instance="bad"}', values: 1x4 0x10}
      - {series: 'quire_kv_pool_blocks{instance="bad"}', values: 100x15}
      - {series: 'quire_ready{instance="starting"}', values: 0x15}
      - {series: 'quire_kv_pool_blocks{instance="starting"}', values: 0x15}
      - {series: 'quire_ready{instance="recovered"}', values: 1x4 0 1x10}
      - {series: 'quire_kv_pool_blocks{instance="recovered"}', values: 100x15}
    alert_rule_test:
      - {alertname: QuireNotServing, eval_time: 6m}
      - alertname: QuireNotServing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: bad lost its workers and has not recovered.}

  - name: QuireWorkerDown
    interval: 1m
    input_series:
      - {series: 'quire_worker_up{instance="bad",rank="0"}', values: 1x10}
      - {series: 'quire_worker_up{instance="bad",rank="1"}', values: 1x4 0x5}
      - {series: 'quire_kv_pool_blocks{instance="bad"}', values: 100x10}
      - {series: 'quire_worker_up{instance="starting",rank="0"}', values: 0x10}
      - {series: 'quire_kv_pool_blocks{instance="starting"}', values: 0x10}
    alert_rule_test:
      - {alertname: QuireWorkerDown, eval_time: 5m}
      - alertname: QuireWorkerDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: bad, rank: "1", severity: warning}
            exp_annotations: {summary: Rank 1 of bad is not connected.}

  - name: QuireRepeatedRecoveries
    interval: 1m
    input_series:
      - {series: 'quire_recoveries_total{instance="bad"}', values: 0x34 1x4 2x4 3x5}
      - {series: 'quire_recoveries_total{instance="twice"}', values: 0x34 1x4 2x10}
    alert_rule_test:
      - {alertname: QuireRepeatedRecoveries, eval_time: 42m}
      - alertname: QuireRepeatedRecoveries
        eval_time: 46m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: bad keeps losing its workers.}

  - name: QuireStalled
    interval: 1m
    input_series:
      - {series: 'quire_step_duration_seconds_count{instance="bad"}', values: 0+100x5 500x10}
      - {series: 'quire_ready{instance="bad"}', values: 1x15}
      - {series: 'quire_requests_running{instance="bad"}', values: 3x15}
      - {series: 'quire_requests_waiting{instance="bad"}', values: 0x15}
      - {series: 'quire_step_duration_seconds_count{instance="busy"}', values: 0+100x15}
      - {series: 'quire_ready{instance="busy"}', values: 1x15}
      - {series: 'quire_requests_running{instance="busy"}', values: 3x15}
      - {series: 'quire_requests_waiting{instance="busy"}', values: 0x15}
      - {series: 'quire_step_duration_seconds_count{instance="idle"}', values: 500x15}
      - {series: 'quire_ready{instance="idle"}', values: 1x15}
      - {series: 'quire_requests_running{instance="idle"}', values: 0x15}
      - {series: 'quire_requests_waiting{instance="idle"}', values: 0x15}
      - {series: 'quire_step_duration_seconds_count{instance="recovering"}', values: 500x15}
      - {series: 'quire_ready{instance="recovering"}', values: 0x15}
      - {series: 'quire_requests_running{instance="recovering"}', values: 3x15}
      - {series: 'quire_requests_waiting{instance="recovering"}', values: 0x15}
    alert_rule_test:
      - {alertname: QuireStalled, eval_time: 7m}
      - alertname: QuireStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: bad holds requests but finishes no step.}

  - name: QuireRequestsFailing
    interval: 1m
    input_series:
      - {series: 'quire_requests_total{instance="bad",reason="stop"}', values: 0+90x15}
      - {series: 'quire_requests_total{instance="bad",reason="failed"}', values: 0+4x15}
      - {series: 'quire_requests_total{instance="bad",reason="unavailable"}', values: 0+6x15}
      - {series: 'quire_requests_total{instance="misused",reason="invalid"}', values: 0+500x15}
      - {series: 'quire_requests_total{instance="misused",reason="failed"}', values: 0+1x15}
    alert_rule_test:
      - {alertname: QuireRequestsFailing, eval_time: 4m}
      - alertname: QuireRequestsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: bad fails 10% of requests.}

  - name: QuireOverloaded
    interval: 1m
    input_series:
      - {series: 'quire_requests_total{instance="bad",reason="stop"}', values: 0+75x15}
      - {series: 'quire_requests_total{instance="bad",reason="overloaded"}', values: 0+25x15}
      - {series: 'quire_requests_total{instance="well",reason="stop"}', values: 0+500x15}
      - {series: 'quire_requests_total{instance="well",reason="overloaded"}', values: 0+1x15}
    alert_rule_test:
      - {alertname: QuireOverloaded, eval_time: 4m}
      - alertname: QuireOverloaded
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: bad turns away 25% of requests.}

  - name: QuireKvPoolFull
    interval: 1m
    input_series:
      - {series: 'quire_kv_blocks{instance="bad",state="active"}', values: 90x15}
      - {series: 'quire_kv_blocks{instance="bad",state="pinned"}', values: 5x15}
      - {series: 'quire_kv_blocks{instance="bad",state="cached"}', values: 5x15}
      - {series: 'quire_kv_pool_blocks{instance="bad"}', values: 100x15}
      - {series: 'quire_requests_waiting{instance="bad"}', values: 4x15}
      - {series: 'quire_kv_blocks{instance="no-queue",state="active"}', values: 90x15}
      - {series: 'quire_kv_blocks{instance="no-queue",state="pinned"}', values: 5x15}
      - {series: 'quire_kv_blocks{instance="no-queue",state="cached"}', values: 5x15}
      - {series: 'quire_kv_pool_blocks{instance="no-queue"}', values: 100x15}
      - {series: 'quire_requests_waiting{instance="no-queue"}', values: 0x15}
      - {series: 'quire_kv_blocks{instance="full-cache",state="active"}', values: 15x15}
      - {series: 'quire_kv_blocks{instance="full-cache",state="pinned"}', values: 5x15}
      - {series: 'quire_kv_blocks{instance="full-cache",state="cached"}', values: 80x15}
      - {series: 'quire_kv_pool_blocks{instance="full-cache"}', values: 100x15}
      - {series: 'quire_requests_waiting{instance="full-cache"}', values: 4x15}
    alert_rule_test:
      - {alertname: QuireKvPoolFull, eval_time: 9m}
      - alertname: QuireKvPoolFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: Requests queue for KV memory on bad.}

  - name: QuireKvSaturated
    interval: 1m
    input_series:
      - {series: 'quire_kv_saturated_values_total{instance="bad"}', values: 0+1200x15}
      - {series: 'quire_prompt_tokens_total{instance="bad"}', values: 0+600x15}
      - {series: 'quire_generated_tokens_total{instance="bad"}', values: 0+400x15}
      - {series: 'quire_kv_saturated_values_total{instance="well"}', values: 0+800x15}
      - {series: 'quire_prompt_tokens_total{instance="well"}', values: 0+600x15}
      - {series: 'quire_generated_tokens_total{instance="well"}', values: 0+400x15}
    alert_rule_test:
      - {alertname: QuireKvSaturated, eval_time: 4m}
      - alertname: QuireKvSaturated
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: Keys or values on bad are beyond the range of --kv-dtype.}

  - name: QuireRecomputing
    interval: 1m
    input_series:
      - {series: 'quire_recomputed_tokens_total{instance="bad"}', values: 0+120x15}
      - {series: 'quire_prompt_tokens_total{instance="bad"}', values: 0+600x15}
      - {series: 'quire_generated_tokens_total{instance="bad"}', values: 0+400x15}
      - {series: 'quire_recomputed_tokens_total{instance="well"}', values: 0+80x15}
      - {series: 'quire_prompt_tokens_total{instance="well"}', values: 0+600x15}
      - {series: 'quire_generated_tokens_total{instance="well"}', values: 0+400x15}
    alert_rule_test:
      - {alertname: QuireRecomputing, eval_time: 9m}
      - alertname: QuireRecomputing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: bad computes many tokens twice.}

  - name: QuireSlowFirstToken
    interval: 1m
    input_series:
      - {series: 'quire_time_to_first_token_seconds_bucket{instance="bad",le="10"}', values: 0+90x15}
      - {series: 'quire_time_to_first_token_seconds_bucket{instance="bad",le="20"}', values: 0+100x15}
      - {series: 'quire_time_to_first_token_seconds_bucket{instance="bad",le="+Inf"}', values: 0+100x15}
      - {series: 'quire_time_to_first_token_seconds_bucket{instance="well",le="10"}', values: 0+97x15}
      - {series: 'quire_time_to_first_token_seconds_bucket{instance="well",le="20"}', values: 0+100x15}
      - {series: 'quire_time_to_first_token_seconds_bucket{instance="well",le="+Inf"}', values: 0+100x15}
    alert_rule_test:
      - {alertname: QuireSlowFirstToken, eval_time: 9m}
      - alertname: QuireSlowFirstToken
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: Over 5% of requests to bad wait 10 s for a first token.}

  - name: QuireWorkersStarved
    interval: 1m
    input_series:
      - {series: 'quire_worker_idle_seconds_total{instance="bad"}', values: 0+30x25}
      - {series: 'quire_worker_idle_seconds_total{instance="well"}', values: 0+9x25}
    alert_rule_test:
      - {alertname: QuireWorkersStarved, eval_time: 14m}
      - alertname: QuireWorkersStarved
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: Workers wait for bad 50% of the time.}
