# Alert rules for lancio's /metrics. They expect the scrape job to be named "lancio";
# docs/monitoring.md shows how to set it up.
groups:
  - name: lancio
    rules:
      - alert: LancioDown
        expr: up{job="lancio"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "lancio on {{ $labels.instance }} does not answer"

      - alert: LancioUnhealthy
        expr: lancio_healthy == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "lancio on {{ $labels.instance }} needs a person: `lancio health` says why"

      - alert: LancioJobFailing
        expr: lancio_job_failing == 1 unless ignoring (state) lancio_job_state{state="disabled"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The last run of {{ $labels.job_name }} failed: `lancio logs` shows its output"

      - alert: LancioJobBlocked
        expr: lancio_job_state{state=~"stuck|unavailable"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job_name }} is {{ $labels.state }}: `lancio why` says more"

      - alert: LancioJobsLate
        expr: >
          histogram_quantile(0.5, rate(lancio_run_lateness_seconds_bucket[15m])) > 300
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "Most runs on instance {{ $labels.instance_id }} start over five minutes late"

      - alert: LancioActorRestarted
        expr: increase(lancio_actor_restarts_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Part of lancio on {{ $labels.instance }} crashed: look for actor.panicked in its log"

      - alert: LancioSwitchedOff
        expr: lancio_switch_on == 0
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: "The switch has been off for a day: `lancio on` turns it on"

      - alert: LancioQueueUnattended
        expr: >
          lancio_queue_items{state="waiting"} > 0
          and ignoring (state) lancio_queue_items{state="running"} == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Items wait in {{ $labels.queue }}, and no worker has any"
