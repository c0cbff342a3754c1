# For `promtool test rules`.
rule_files: [../../examples/kubernetes/alerts.yaml]
tests:
  - name: a relay that stands by raises nothing, and replicas do not count dead letters twice
    interval: 1m
    input_series:
      - { series: 'kinrelay_ready{job="a",instance="1"}', values: 1+0x10 0+0x10 }
      - { series: 'kinrelay_ready{job="a",instance="2"}', values: 0+0x21 }
      - { series: 'kinrelay_held{job="a",instance="1",state="dead"}', values: 3+0x21 }
      - { series: 'kinrelay_held{job="a",instance="2",state="dead"}', values: 3+0x21 }
      - { series: 'up{job="a",instance="3"}', values: 0+0x21 }
      - { series: 'up{job="other",instance="4"}', values: 0+0x21 }
    alert_rule_test:
      - { eval_time: 10m, alertname: KinrelayNotRelaying, exp_alerts: [] }
      - eval_time: 20m
        alertname: KinrelayNotRelaying
        exp_alerts:
          - exp_labels: { job: a, severity: critical }
            exp_annotations: { summary: No replica is ready. /readyz says what is missing. }
      - eval_time: 10m
        alertname: KinrelayDeadLetters
        exp_alerts:
          - exp_labels: { job: a, severity: warning }
            exp_annotations: { summary: 3 changes are dead. See kinrelay list dead. }
      - eval_time: 10m
        alertname: KinrelayDown
        exp_alerts:
          - exp_labels: { job: a, instance: "3", severity: warning }
            exp_annotations: { summary: 3 does not answer. }
  - name: stale runs raise an alert while they go on, and a changed --version-from until it is mended
    interval: 10m
    input_series:
      - { series: 'kinrelay_stale_runs_total{job="a",instance="1"}', values: 0 0 1+0x12 }
      - { series: 'kinrelay_changed_version_sources{job="a",instance="1"}', values: 1+0x5 0+0x8 }
    alert_rule_test:
      - eval_time: 30m
        alertname: KinrelayStaleEntities
        exp_alerts:
          - exp_labels: { job: a, severity: warning }
            exp_annotations: { summary: An entity's last several changes were all stale. See kinrelay status. }
      - { eval_time: 120m, alertname: KinrelayStaleEntities, exp_alerts: [] }
      - eval_time: 30m
        alertname: KinrelayVersionSourceChanged
        exp_alerts:
          - exp_labels: { job: a, severity: warning }
            exp_annotations: { summary: "A --version-from has changed, so real changes may be stale. See kinrelay status." }
      - { eval_time: 120m, alertname: KinrelayVersionSourceChanged, exp_alerts: [] }
