# Example Prometheus rules for the checkpointer's metrics. docs/checkpointer.md says how to scrape them.
groups:
  - name: keelson
    rules:
      - alert: KeelsonComponentDown
        expr: keelson_component_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.component }} does not answer on {{ $labels.instance }}."
          description: "Run bootstrap status --local on the node."
      - alert: KeelsonNodeNotRebootSafe
        expr: keelson_reboot_safe == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} might not come back from a power cut."
          description: "bootstrap status names the hazard and its remedy."
      - alert: KeelsonRevisionFailed
        expr: keelson_component_revision_failed == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A change to {{ $labels.component }} failed on {{ $labels.instance }}."
          description: "bootstrap status shows the reason and the command that mends it."
      - alert: KeelsonServedByCheckpoint
        expr: keelson_component_served_by{by="checkpoint"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} on {{ $labels.instance }} runs from its checkpoint, not its DaemonSet."
          description: "bootstrap status says what the DaemonSet's pod is waiting for."
      - alert: KeelsonCheckpointNotStandingBy
        expr: keelson_component_checkpoint_standing_by == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No checkpoint could take over {{ $labels.component }} on {{ $labels.instance }}."
          description: "Do not change this component until bootstrap status is healthy."
      - alert: KeelsonCheckpointerCutOff
        expr: keelson_api_synced == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The checkpointer on {{ $labels.instance }} cannot follow the API."
          description: "Its checkpoints are kept as they are. Run bootstrap status --local on the node."
      - alert: KeelsonCheckpointerMissing
        expr: max_over_time(keelson_build_info[1h]) unless on (instance) keelson_build_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The checkpointer on {{ $labels.instance }} has stopped reporting."
          description: "This also fires for up to an hour after a node is removed."
      - alert: KeelsonPodCheckpointActive
        expr: keelson_pod_checkpoints{state="active"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pods on {{ $labels.instance }} are down, and their checkpoints run instead."
          description: "They are the files in /etc/kubernetes/manifests that are named NAMESPACE_POD.yaml."
      - alert: KeelsonPodCheckpointProblem
        expr: keelson_pod_checkpoint_problems > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pod checkpoints on {{ $labels.instance }} are {{ $labels.problem }}."
          description: "kubectl get events -A --field-selector source=checkpointer says which, and why."
