# Every server of one installation reports the same values, so they are combined with max, never summed.
groups:
  - name: githarness
    rules:
      - record: githarness:cost_usd
        expr: max by (job, window) (githarness_cost_usd)
      - record: githarness:runs
        expr: max by (job, window, status) (githarness_runs_finished{status!="canceled"})
      - record: githarness:judged_runs
        expr: sum by (job, window) (githarness:runs)
      - record: githarness:success_ratio
        expr: sum by (job, window) (githarness:runs{status="succeeded"}) / githarness:judged_runs

      # A week's spending is spread over 40 working hours, or each busy morning would be a spike.
      - alert: GitharnessCostSpike
        expr: |
          githarness:cost_usd{window="1h"} > on (job)
            3 * (githarness:cost_usd{window="7d"} - on (job) githarness:cost_usd{window="1h"}) / 40
          and on (job) githarness:cost_usd{window="1h"} > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Models cost ${{ printf "%.2f" $value }} in the last hour, over three times the usual.'

      - alert: GitharnessSuccessRateFalling
        expr: |
          githarness:success_ratio{window="1h"} < on (job) 0.7 * githarness:success_ratio{window="7d"}
          and on (job) githarness:judged_runs{window="1h"} >= 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the last hour's runs succeeded."

      - alert: GitharnessPriceUnknown
        expr: max by (job) (githarness_model_calls{window="1d", price="unknown"}) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Some model calls have no price, so the cost alert cannot see them.

      - alert: GitharnessQueueStalled
        expr: |
          max by (job) (githarness_queue_oldest_seconds) > 900
          and on (job) max by (job) (githarness_runs_active{state="running"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Runs are waiting and none is running. Check the workers and Redis.

      - alert: GitharnessDown
        expr: max by (job) (up{job="githarness"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No server gives its metrics. Check the servers, the database and the token.
