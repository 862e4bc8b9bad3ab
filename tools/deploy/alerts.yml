# Prometheus's rules for `torchtrace serve`. List this file under rule_files.
groups:
  - name: torchtrace
    rules:
      # The short range ends the alert when a job has finished loading, and the long one keeps a
      # step's own swings from starting it. The rest picks, of the processes under one limit, those
      # that grow. A page that is copied on write adds nothing to resident memory, but is a finding.
      - alert: TorchtraceMemoryGrowsTowardLimit
        expr: |
          (
            (torchtrace_memory_limit_bytes - torchtrace_memory_limit_used_bytes)
              / (deriv(torchtrace_memory_limit_used_bytes[15m]) > 0) < 3600
          )
          and predict_linear(torchtrace_memory_limit_used_bytes[3m], 3600) > torchtrace_memory_limit_bytes
          and on (instance, pid) (
            deriv(torchtrace_resident_bytes[15m])
              > ignoring (scope, cgroup) 0.1 * deriv(torchtrace_memory_limit_used_bytes[15m])
            or torchtrace_finding_growth_bytes_per_second > 0
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            PID {{ $labels.pid }} grows, and its {{ $labels.scope }} will be out of memory in
            {{ $value | humanizeDuration }}
          description: >-
            The page / of {{ $labels.instance }} names what grows and the line. For all of it, send
            the agent SIGUSR1 and run `torchtrace memory` on what it saves.

      - alert: TorchtraceDataStarvation
        expr: |
          rate(torchtrace_activity_seconds_total{activity="data"}[5m])
            / ignoring (activity) sum without (activity) (rate(torchtrace_activity_seconds_total[5m]))
            > 0.2
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            PID {{ $labels.pid }} waits for its DataLoader {{ $value | humanizePercentage }} of the
            time
          description: The page / of {{ $labels.instance }} names the line in the workers.

      - alert: TorchtraceOutOfMemoryKill
        expr: increase(torchtrace_agent_oom_kills_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A PyTorch process on {{ $labels.instance }} was killed for want of memory
          description: Run `torchtrace memory` on the agent's latest flight-*-oom-kill.ttrace.

      - alert: TorchtraceFlightRecorderDown
        expr: torchtrace_agent_flight_recorder_up == 0
        for: 5m
        labels:
          severity: info
        annotations:
          summary: The agent on {{ $labels.instance }} cannot write its flight recorder
          description: Its log says why. Until it can, the counters and findings restart every 10 minutes.
