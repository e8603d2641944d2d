# Prometheus's alert rules for Stoa. They expect the scrape job to be called "stoa".
groups:
  - name: stoa
    rules:
      - alert: StoaDown
        expr: up{job="stoa"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer for its metrics."
      - alert: StoaShardUnavailable
        expr: stoa_shard_available == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Shard {{ $labels.shard }} cannot commit. The server's log has the disk's error."
      - alert: StoaDamagedFiles
        expr: stoa_damaged_files > 0
        labels: { severity: critical }
        annotations:
          summary: "Shard {{ $labels.shard }} has damaged files. Run stoa-tools verify."
      - alert: StoaDiskFilling
        expr: stoa_disk_free_bytes / stoa_disk_bytes < 0.15
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the disk is free. Events are refused when it is nearly full."
      - alert: StoaSealingBehind
        expr: stoa_sealing_lag_seconds > 900
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Shard {{ $labels.shard }} takes events faster than it can seal them."
      - alert: StoaSlowCommits
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(stoa_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One commit in a hundred takes {{ $value | humanizeDuration }} or more."
      - alert: StoaReplicaStopped
        expr: stoa_replica_stopped == 1
        labels: { severity: critical }
        annotations:
          summary: "Copying to the replica has stopped for good. The server's log says why."
      - alert: StoaReplicaBehind
        expr: stoa_replica_lag_seconds > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The replica lacks the last {{ $value | humanizeDuration }} of commits."
      - alert: StoaNodeWithoutLease
        expr: stoa_cluster_lease == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is not in touch with its cluster's bucket."
      - alert: StoaShardsUnserved
        expr: stoa_cluster_unserved_shards > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No node serves {{ $value }} of the cluster's shards."
      - alert: StoaExpansionErrors
        expr: rate(stoa_expansion_errors_total[10m]) / rate(stoa_written_rows_total[10m]) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the events in {{ $labels.table }} get a row with an _error."
      - alert: StoaGroupFallingBehind
        expr: stoa_group_lag > 10000 and deriv(stoa_group_lag[15m]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Group {{ $labels.group }} is falling behind in {{ $labels.topic }}."
      - alert: StoaMirrorHeldUp
        expr: stoa_mirror_problems > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Mirror {{ $labels.mirror }} cannot copy all of its source. `stoa mirror show` says why."
      - alert: StoaFailedLogins
        expr: rate(stoa_failed_logins_total[5m]) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Logins through {{ $labels.protocol }} keep failing. The server's log has the addresses."
