groups:
  - name: kfarm
    rules:
      - alert: KfarmCoordinatorDown
        expr: absent(kfarm_ready)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "No coordinator answers, so every client compiles on its own machine." }
      - alert: KfarmQueueDown
        expr: kfarm_ready == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "A coordinator cannot reach Redis." }
      - alert: KfarmNoFittingAgent
        expr: sum(rate(kfarm_refusals_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Work is refused, since no agent has its toolchain." }
      - alert: KfarmLongQueueWait
        expr: histogram_quantile(0.5, sum by (le) (rate(kfarm_queue_wait_seconds_bucket[10m]))) > 30
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "Half of all jobs wait over 30 s. The farm needs more slots, unless a batch is the cause." }
      - alert: KfarmJobsRetried
        expr: sum(rate(kfarm_retries_total{reason!="handed back"}[10m])) > 0.05 * sum(rate(kfarm_jobs_total[10m]))
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Over 5% of jobs are tried again. Look for an agent with a full disk or too little memory." }
      - alert: KfarmAgentDetached
        expr: kfarm_agent_ready == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "An agent cannot reach any coordinator." }
