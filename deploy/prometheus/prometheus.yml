rule_files: [alerts.yml]

scrape_configs:
  - job_name: githarness
    scrape_interval: 1m
    authorization:
      credentials_file: githarness-token
    static_configs:
      - targets: ["127.0.0.1:8000"]
