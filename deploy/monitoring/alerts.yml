# Prometheus alert rules. They expect the scrape job to be named faas-caravan.
groups:
  - name: faas-caravan
    rules:
      - alert: ProviderDown
        expr: absent(up{job="faas-caravan"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No provider answers, so no function can be called.

      - alert: OrchestratorFailing
        expr: sum(rate(faas_caravan_orchestrator_errors_total[2m])) / sum(rate(faas_caravan_orchestrator_requests_total[2m])) > 0.25
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The orchestrator does not answer, so nothing deploys, scales or wakes. Run faas-caravan doctor.

      - alert: FunctionUnavailable
        expr: max by (function, namespace) (faas_caravan_replicas_available) == 0 and max by (function, namespace) (faas_caravan_replicas_desired) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.function }} has no available replica. Run faas-caravan status {{ $labels.function }}.{{ $labels.namespace }}"

      - alert: FunctionShortOfReplicas
        expr: min by (function, namespace) (faas_caravan_replicas_available) < max by (function, namespace) (faas_caravan_replicas_desired)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.function }} has fewer replicas than it should. Run faas-caravan status {{ $labels.function }}.{{ $labels.namespace }}"

      - alert: RolloutFailed
        expr: max by (function, namespace) (faas_caravan_rollout_failed) == 1
        labels: {severity: warning}
        annotations:
          summary: "The rollout of {{ $labels.function }} failed. Run faas-caravan rollout history {{ $labels.function }}.{{ $labels.namespace }}"

      - alert: CallsFailing
        expr: sum by (function, namespace) (rate(faas_caravan_calls_total{code=~"5.."}[5m])) / sum by (function, namespace) (rate(faas_caravan_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.function }} end with a 5xx."

      - alert: RevisionFailing
        expr: sum by (function, namespace, revision) (rate(faas_caravan_revision_calls_total{outcome="failed"}[1m])) / sum by (function, namespace, revision) (rate(faas_caravan_revision_calls_total[1m])) > 0.05
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Revision {{ $labels.revision }} of {{ $labels.function }} fails {{ $value | humanizePercentage }} of its calls. Run faas-caravan status {{ $labels.function }}.{{ $labels.namespace }}"

      - alert: CallsWaiting
        expr: sum by (function, namespace) (faas_caravan_calls_held) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Calls to {{ $labels.function }} keep waiting for a replica. Check its scale.max and max_inflight."
