# For `promtool test rules`: a farm that is well for an hour, and then has every fault.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: kfarm_ready, values: 1x60 0x60 }
      - { series: kfarm_agent_ready, values: 1x60 0x60 }
      - { series: kfarm_refusals_total, values: 0x60 0+1x60 }
      - { series: kfarm_jobs_total, values: 0+100x121 }
      - { series: 'kfarm_retries_total{reason="handed back"}', values: 0+50x121 }
      - { series: 'kfarm_retries_total{reason="agent lost"}', values: 0x60 0+10x60 }
      - { series: 'kfarm_queue_wait_seconds_bucket{le="10.935"}', values: 0+100x60 6000x60 }
      - { series: 'kfarm_queue_wait_seconds_bucket{le="98.415"}', values: 0+100x121 }
      - { series: 'kfarm_queue_wait_seconds_bucket{le="+Inf"}', values: 0+100x121 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 59m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertstate="firing"})', eval_time: 120m, exp_samples: [{ labels: "{}", value: 5 }] }
      - { expr: 'count(ALERTS{alertname="KfarmCoordinatorDown"})', eval_time: 140m, exp_samples: [{ labels: "{}", value: 1 }] }
