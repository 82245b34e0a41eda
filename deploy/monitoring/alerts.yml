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

      - alert: QueueDown
        expr: min(faas_caravan_queue_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A provider cannot use the queue, so it refuses async calls and fires no schedule. Run faas-caravan doctor.

      - alert: QueueNearlyFull
        expr: max(faas_caravan_queue_bytes / faas_caravan_queue_max_bytes) > 0.8
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The queue is {{ $value | humanizePercentage }} full, and will refuse calls. Run faas-caravan status -A"

      - alert: AsyncCallsOld
        expr: max by (function, namespace) (faas_caravan_async_oldest_seconds) > 1800
        labels: {severity: warning}
        annotations:
          summary: "An async call to {{ $labels.function }} is unfinished after {{ $value | humanizeDuration }}. Run faas-caravan async list {{ $labels.function }}.{{ $labels.namespace }}"

      - alert: AsyncCallsFailed
        expr: max by (function, namespace) (faas_caravan_async_calls{state="failed"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} async calls to {{ $labels.function }} have failed. Retry or cancel those in faas-caravan async list {{ $labels.function }}.{{ $labels.namespace }} --state failed"

      - alert: ScheduleOverdue
        expr: min by (function, namespace) (faas_caravan_schedule_overdue_seconds) > 600
        labels: {severity: warning}
        annotations:
          summary: "A scheduled run of {{ $labels.function }} is {{ $value | humanizeDuration }} late. Run faas-caravan status {{ $labels.function }}.{{ $labels.namespace }}"

      - alert: CertificateFailing
        expr: max by (domain) (faas_caravan_certificate_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.domain }} has no valid certificate, or its renewal fails. Run faas-caravan status -A"

      # One that was replaced within the week is short-lived by design.
      - alert: CertificateExpiring
        expr: min by (domain) (faas_caravan_certificate_expiry_timestamp_seconds) - time() < 7 * 86400 unless max by (domain) (changes(faas_caravan_certificate_expiry_timestamp_seconds[7d])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.domain }} expires in {{ $value | humanizeDuration }}. Run faas-caravan status -A"
