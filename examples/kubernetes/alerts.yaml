# A Prometheus rule file. For the Prometheus Operator, it is the `spec` of a PrometheusRule.
# Replicas report the same held counts, so those rules take the maximum. They assume one `job` for
# each --name.
groups:
  - name: kinrelay
    rules:
      - alert: KinrelayDown
        expr: up == 0 and on (job) max by (job) (max_over_time(kinrelay_ready[1d])) >= 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: KinrelayNotRelaying
        expr: max by (job) (kinrelay_ready) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica is ready. /readyz says what is missing.

      - alert: KinrelayPaused
        expr: avg_over_time(kinrelay_paused[10m]) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The service of {{ $labels.instance }} is unwell, so messages stay in the queue.

      - alert: KinrelayDeadLetters
        expr: max by (job) (kinrelay_held{state="dead"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} changes are dead. See kinrelay list dead."

      - alert: KinrelayOldOrphans
        expr: max by (job) (kinrelay_held_oldest_seconds{state="orphan"}) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: An orphan has waited for over an hour. See kinrelay status.

      - alert: KinrelayRetriesLinger
        expr: max by (job) (kinrelay_held{state="retry"}) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: There have been retries for an hour. See kinrelay list retries.

      - alert: KinrelayConflicts
        expr: sum by (job) (increase(kinrelay_outcomes_total{reason="conflict"}[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: A change that may be real was skipped. See kinrelay list skipped --reason conflict.

      - alert: KinrelayStaleEntities
        expr: sum by (job) (increase(kinrelay_stale_runs_total[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: An entity's last several changes were all stale. See kinrelay status.

      - alert: KinrelayVersionSourceChanged
        expr: max by (job) (kinrelay_changed_version_sources) > 0
        labels:
          severity: warning
        annotations:
          summary: A --version-from has changed, so real changes may be stale. See kinrelay status.

      - alert: KinrelayLocksLost
        expr: sum by (job) (increase(kinrelay_locks_lost_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Locks were lost, so requests may have been repeated. Look at Redis.
