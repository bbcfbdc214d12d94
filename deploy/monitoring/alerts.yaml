# Alert rules for Prometheus, which must scrape every node. Give each cluster a job of its own.
# The figures of stores are the same through every node, so these take one; those of entities are summed.
groups:
  - name: busd-stores
    rules:
      - alert: BusdNodeMissing
        expr: up == 0 and on (job, instance) last_over_time(busd_catalog_up[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          runbook_url: https://github.com/busd/busd/blob/main/docs/runbook.md#a-node-is-down
      - alert: BusdNodeUnreachable
        expr: max by (job) (busd_nodes_unreachable) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Some nodes cannot reach each other. Run busctl cluster status.
          runbook_url: https://github.com/busd/busd/blob/main/docs/runbook.md#a-node-is-down
      - alert: BusdCatalogDown
        expr: max by (job) (busd_catalog_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Entities and keys cannot be changed. Run busctl cluster status.
          runbook_url: https://github.com/busd/busd/blob/main/docs/runbook.md#a-node-is-down
      - alert: BusdStoreDown
        expr: max by (job, store) (busd_store_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Store {{ $labels.store }} is down, and its messages wait. Run busctl store list.
          runbook_url: https://github.com/busd/busd/blob/main/docs/runbook.md#a-store-is-down
      - alert: BusdStoreFull
        expr: max by (job, store) (busd_store_full) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Store {{ $labels.store }} refuses sends. Free some of its disk.
          runbook_url: https://github.com/busd/busd/blob/main/docs/runbook.md#a-disk-is-full
      - alert: BusdDiskFilling
        expr: predict_linear((max by (job, store) (busd_store_disk_free_bytes) > 0)[1h:1m], 4 * 3600) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The disk of store {{ $labels.store }} will be full within 4 hours.
          runbook_url: https://github.com/busd/busd/blob/main/docs/runbook.md#a-disk-is-full
      - alert: BusdStoreAtRisk
        expr: max by (job, store) (busd_store_voters_up) == 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Store {{ $labels.store }} stops if it loses another replica. Run busctl cluster status.
          runbook_url: https://github.com/busd/busd/blob/main/docs/runbook.md#a-node-is-down
      - alert: BusdCommitsSlow
        expr: histogram_quantile(0.99, sum by (job, store, le) (rate(busd_store_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits to store {{ $labels.store }} are slow. Check its disks and the network.
          runbook_url: https://github.com/busd/busd/blob/main/docs/runbook.md#sends-fail-or-are-slow
      - alert: BusdSendsFailing
        expr: >
          sum by (job) (rate(busd_messages_sent_total{result="failed"}[5m]))
          / sum by (job) (rate(busd_messages_sent_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of sends fail.
          runbook_url: https://github.com/busd/busd/blob/main/docs/runbook.md#sends-fail-or-are-slow

  - name: busd-entities
    rules:
      - alert: BusdMessagesWaiting
        expr: max by (job, entity) (busd_entity_oldest_message_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A message has waited in {{ $labels.entity }} for over 15 minutes. Run busctl locks and busctl connections on it.
          runbook_url: https://github.com/busd/busd/blob/main/docs/runbook.md#a-backlog-grows
      - alert: BusdDeadLettersGrowing
        expr: >
          sum by (job, entity) (busd_entity_messages{state=~".*dead_letter"}) > 0
          and (
            sum by (job, entity) (increase(busd_entity_dead_lettered_total[15m])) > 0
            or sum by (job, entity) (busd_entity_messages{state=~".*dead_letter"})
              > sum by (job, entity) (max_over_time(busd_entity_messages{state=~".*dead_letter"}[5m] offset 10m))
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.entity }} has new dead letters."
          runbook_url: https://github.com/busd/busd/blob/main/docs/runbook.md#dead-letters-pile-up
      - alert: BusdLocksExpiring
        expr: >
          sum by (job, entity) (rate(busd_entity_locks_expired_total[10m]))
          / sum by (job, entity) (rate(busd_entity_delivered_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the locks in {{ $labels.entity }} expire. Its receivers crash, or need a longer lock.
          runbook_url: https://github.com/busd/busd/blob/main/docs/runbook.md#a-backlog-grows
      - alert: BusdSkewed
        expr: >
          max by (job, entity) (busd_entity_skew_ratio) > 3
          and sum by (job, entity) (rate(busd_entity_sent_total[5m])) > 100
        for: 30m
        labels: {severity: info}
        annotations:
          summary: One fragment of {{ $labels.entity }} gets over 3 times its share. Its stats in busctl show the hot keys.
          runbook_url: https://github.com/busd/busd/blob/main/docs/runbook.md#one-key-is-hot
