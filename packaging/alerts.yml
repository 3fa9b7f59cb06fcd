groups:
  - name: otop
    rules:
      - alert: GpuLost
        expr: otop_device_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.device }} is lost, or its driver does not answer"
      - alert: GpuJobStuck
        expr: otop_device_oldest_job_age_seconds > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: A job on {{ $labels.device }} has been in flight for {{ $value | humanizeDuration }}; run otop why"
      - alert: GpuReset
        expr: increase(otop_device_resets_total[10m]) > 0 or increase(otop_device_timeouts_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: A job timed out on {{ $labels.device }}, or it was reset"
      - alert: GpuXid
        expr: increase(otop_device_xids_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.device }} reported an Xid; otop_device_last_xid has the code"
      - alert: GpuUncorrectedMemoryError
        expr: increase(otop_device_ecc_uncorrected_errors_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.device }} had a memory error that ECC could not correct"
      - alert: GpuOverheating
        expr: avg_over_time(otop_device_throttled{reason="thermal"}[10m]) > 0.5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: Heat has held down the clocks of {{ $labels.device }} for most of ten minutes"
      - alert: GpuWorkloadStalled
        expr: sum without (cause) (rate(otop_stall_seconds_total[5m])) > 0.5
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }}: Others hold up a workload on {{ $labels.device }}; run otop why"
      - alert: OtopLosesEvents
        expr: increase(otop_lost_events_total[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }}: otop missed kernel events, so its figures are too low"
      - alert: OtopStale
        expr: time() - otop_last_sample_timestamp_seconds > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: otop has taken no sample for a minute"
