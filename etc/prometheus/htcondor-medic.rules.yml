# Alerts on the files that `condor_medic pool --prometheus` and `condor_medic check --prometheus` write.
# They suit a run at least every five minutes.
groups:
  - name: htcondor-medic
    rules:
      # These two cover every fault. Each host has an alert of its own, with the labels fault, cause, host and schedd.
      # Silenced findings are not in the metric.
      - alert: HTCondorFaultCritical
        expr: htcondor_medic_host_findings{severity="Critical"} > 0
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.fault }} ({{ $labels.cause }}) on {{ or $labels.schedd $labels.host "further hosts" }}'
          description: 'Run condor_medic {{ if eq $labels.scope "pool" }}pool{{ else }}check{{ end }} for the next step.'

      # The 10 minutes count from the start of the fault, so the time that it took to find is not added to them.
      - alert: HTCondorFault
        expr: >
          htcondor_medic_host_findings{severity="Warning"} > 0
          unless time() - htcondor_medic_host_finding_start_timestamp_seconds < 10 * 60
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.fault }} ({{ $labels.cause }}) on {{ or $labels.schedd $labels.host "further hosts" }}'
          description: 'Run condor_medic {{ if eq $labels.scope "pool" }}pool{{ else }}check{{ end }} for the next step.'

      - alert: HTCondorUnchecked
        expr: htcondor_medic_unchecked > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Part of the {{ $labels.scope }} has not been checked for 30 minutes"
          description: 'Run condor_medic {{ if eq $labels.scope "pool" }}pool{{ else }}check{{ end }} to see what and why.'

      - alert: HTCondorPoolUnseen
        expr: htcondor_medic_status{scope="pool"} unless ignoring (state) htcondor_medic_hosts
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "The collector does not answer, or has no ads"
          description: "Run condor_medic check on the central manager."

      - alert: HTCondorWatcherStopped
        expr: >
          htcondor_medic_watchers{state="stopped"} > 0
          and ignoring (state) htcondor_medic_watchers{state="running"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No watcher runs, so hosts that go and daemons that are down are not reported"
          description: "Run condor_medic check on the central manager."

      - alert: HTCondorMedicStopped
        expr: time() - htcondor_medic_last_pass_timestamp_seconds > 20 * 60
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.scope }}'s metrics are over 20 minutes old"
          description: "The hooks, or the job that runs condor_medic --prometheus, have stopped."
