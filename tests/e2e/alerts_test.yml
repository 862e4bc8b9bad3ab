# For `promtool test rules`: tools/deploy/alerts.yml over hours of made-up series, a minute apart.
rule_files: [../../tools/deploy/alerts.yml]
tests:
  - name: of the processes under one limit, the one that leaks
    interval: 1m
    input_series:
      - {series: 'torchtrace_memory_limit_bytes{pid="1", scope="cgroup"}', values: 10000x90}
      - {series: 'torchtrace_memory_limit_bytes{pid="2", scope="cgroup"}', values: 10000x90}
      - {series: 'torchtrace_memory_limit_used_bytes{pid="1", scope="cgroup"}', values: 4000+60x90}
      - {series: 'torchtrace_memory_limit_used_bytes{pid="2", scope="cgroup"}', values: 4000+60x90}
      - {series: 'torchtrace_resident_bytes{pid="1"}', values: 2000+60x90}
      - {series: 'torchtrace_resident_bytes{pid="2"}', values: 2000x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
    alert_rule_test:
      - alertname: TorchtraceMemoryGrowsTowardLimit
        eval_time: 50m
        exp_alerts:
          - exp_labels: {pid: "1", scope: cgroup, severity: warning}
            exp_annotations:
              summary: PID 1 grows, and its cgroup will be out of memory in 50m 0s
              description: >-
                The page / of  names what grows and the line. For all of it, send the agent SIGUSR1
                and run `torchtrace memory` on what it saves.

  - name: a job that loads for three minutes and then stays near its limit
    interval: 1m
    input_series:
      - {series: 'torchtrace_memory_limit_bytes{pid="1", scope="cgroup"}', values: 10000x40}
      - series: 'torchtrace_memory_limit_used_bytes{pid="1", scope="cgroup"}'
        values: 0+3000x2 9000x37
      - {series: 'torchtrace_resident_bytes{pid="1"}', values: 0+3000x2 9000x37}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[40m])
        eval_time: 40m
        exp_samples: []

  - name: of two jobs, the one that waits for data
    interval: 1m
    input_series:
      - {series: 'torchtrace_activity_seconds_total{pid="1", activity="data"}', values: 0+30x20}
      - {series: 'torchtrace_activity_seconds_total{pid="1", activity="ops"}', values: 0+30x20}
      - {series: 'torchtrace_activity_seconds_total{pid="2", activity="data"}', values: 0+3x20}
      - {series: 'torchtrace_activity_seconds_total{pid="2", activity="ops"}', values: 0+57x20}
    promql_expr_test:
      - expr: count by (alertname, pid) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="TorchtraceDataStarvation", pid="1"}', value: 1}
