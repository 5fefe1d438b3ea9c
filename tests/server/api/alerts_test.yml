# For `promtool test rules`. Each job is one installation.
rule_files: [../../../deploy/prometheus/alerts.yml]
tests:
  - name: a spike fires once, however many servers report it; a steady, small or unknown cost does not
    interval: 1m
    input_series:
      - {series: 'githarness_cost_usd{job="spike", instance="a", window="1h"}', values: 1x9 30x30}
      - {series: 'githarness_cost_usd{job="spike", instance="b", window="1h"}', values: 1x9 30x30}
      - {series: 'githarness_cost_usd{job="spike", instance="a", window="7d"}', values: 100x9 129x30}
      - {series: 'githarness_cost_usd{job="steady", window="1h"}', values: 30x40}
      - {series: 'githarness_cost_usd{job="steady", window="7d"}', values: 1000x40}
      - {series: 'githarness_cost_usd{job="small", window="1h"}', values: 2x40}
      - {series: 'githarness_cost_usd{job="small", window="7d"}', values: 2x40}
      - {series: 'githarness_cost_usd{job="unknown", window="1h"}', values: NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN}
      - {series: 'githarness_cost_usd{job="unknown", window="7d"}', values: 2x40}
    alert_rule_test:
      - {eval_time: 15m, alertname: GitharnessCostSpike}
      - eval_time: 25m
        alertname: GitharnessCostSpike
        exp_alerts:
          - exp_labels: {job: spike, severity: warning}
            exp_annotations: {summary: "Models cost $30.00 in the last hour, over three times the usual."}

  - name: a fall fires; canceled runs and a handful of runs do not
    interval: 1m
    input_series:
      - {series: 'githarness_runs_finished{job="fall", window="1h", status="succeeded"}', values: 18x9 5x30}
      - {series: 'githarness_runs_finished{job="fall", window="1h", status="blocked"}', values: 2x9 15x30}
      - {series: 'githarness_runs_finished{job="fall", window="7d", status="succeeded"}', values: 800x40}
      - {series: 'githarness_runs_finished{job="fall", window="7d", status="failed"}', values: 200x40}
      - {series: 'githarness_runs_finished{job="pushes", window="1h", status="succeeded"}', values: 10x40}
      - {series: 'githarness_runs_finished{job="pushes", window="1h", status="canceled"}', values: 90x40}
      - {series: 'githarness_runs_finished{job="pushes", window="7d", status="succeeded"}', values: 800x40}
      - {series: 'githarness_runs_finished{job="few", instance="a", window="1h", status="succeeded"}', values: 0x40}
      - {series: 'githarness_runs_finished{job="few", instance="a", window="1h", status="failed"}', values: 6x40}
      - {series: 'githarness_runs_finished{job="few", instance="b", window="1h", status="failed"}', values: 6x40}
      - {series: 'githarness_runs_finished{job="few", instance="a", window="7d", status="succeeded"}', values: 80x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: GitharnessSuccessRateFalling}
      - eval_time: 30m
        alertname: GitharnessSuccessRateFalling
        exp_alerts:
          - exp_labels: {job: fall, severity: warning}
            exp_annotations: {summary: "Only 25% of the last hour's runs succeeded."}

  - name: what would leave the other alerts blind
    interval: 1m
    input_series:
      - {series: 'githarness_model_calls{job="githarness", window="1d", price="unknown"}', values: 3x30}
      - {series: 'githarness_queue_oldest_seconds{job="githarness"}', values: 0+60x30}
      - {series: 'githarness_runs_active{job="githarness", state="running"}', values: 0x30}
      - {series: 'githarness_queue_oldest_seconds{job="busy"}', values: 0+60x30}
      - {series: 'githarness_runs_active{job="busy", state="running"}', values: 4x30}
      - {series: 'up{job="githarness", instance="a"}', values: 0x30}
      - {series: 'up{job="githarness", instance="b"}', values: 1x14 0x15}
    alert_rule_test:
      - {eval_time: 10m, alertname: GitharnessDown}
      - eval_time: 25m
        alertname: GitharnessDown
        exp_alerts:
          - exp_labels: {job: githarness, severity: critical}
            exp_annotations: {summary: "No server gives its metrics. Check the servers, the database and the token."}
      - eval_time: 25m
        alertname: GitharnessQueueStalled
        exp_alerts:
          - exp_labels: {job: githarness, severity: critical}
            exp_annotations: {summary: Runs are waiting and none is running. Check the workers and Redis.}
      - eval_time: 25m
        alertname: GitharnessPriceUnknown
        exp_alerts:
          - exp_labels: {job: githarness, severity: info}
            exp_annotations: {summary: "Some model calls have no price, so the cost alert cannot see them."}
