# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a busy, healthy cluster whose leader moves raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="b",instance="n1"}', values: 1x60}
      - {series: 'up{job="other",instance="x"}', values: 0x60}
      - {series: 'busd_catalog_up{job="b",instance="n1"}', values: 1x60}
      - {series: 'busd_nodes_unreachable{job="b",instance="n1"}', values: 0x60}
      - {series: 'busd_store_up{job="b",instance="n1",store="0"}', values: 1x60}
      - {series: 'busd_store_full{job="b",instance="n1",store="0"}', values: 0x60}
      - {series: 'busd_store_voters_up{job="b",instance="n1",store="0"}', values: 3x60}
      - {series: 'busd_store_disk_free_bytes{job="b",instance="n1",store="0"}', values: 100000-1x60}
      - {series: 'busd_store_commit_seconds_bucket{job="b",store="0",le="0.1"}', values: 0+100x60}
      - {series: 'busd_store_commit_seconds_bucket{job="b",store="0",le="+Inf"}', values: 0+100x60}
      - {series: 'busd_messages_sent_total{job="b",result="stored"}', values: 0+60000x60}
      - {series: 'busd_messages_sent_total{job="b",result="failed"}', values: 0+1x60}
      - {series: 'busd_entity_messages{job="b",instance="n1",entity="q",state="dead_letter"}', values: 5x39 stale}
      - {series: 'busd_entity_messages{job="b",instance="n2",entity="q",state="dead_letter"}', values: _x40 5x20}
      - {series: 'busd_entity_dead_lettered_total{job="b",instance="n1",entity="q"}', values: 5x60}
      - {series: 'busd_entity_oldest_message_age_seconds{job="b",instance="n1",entity="q"}', values: 600x60}
      - {series: 'busd_entity_oldest_message_age_seconds{job="b",instance="n2",entity="q"}', values: 600x60}
      - {series: 'busd_entity_delivered_total{job="b",entity="q"}', values: 0+60000x60}
      - {series: 'busd_entity_locks_expired_total{job="b",entity="q"}', values: 0+10x60}
      - {series: 'busd_entity_sent_total{job="b",entity="quiet"}', values: 0+1x60}
      - {series: 'busd_entity_skew_ratio{job="b",entity="quiet"}', values: 16x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[1h])', eval_time: 1h, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="b",instance="n3"}', values: 1x5 0x55}
      - {series: 'busd_catalog_up{job="b",instance="n3"}', values: 1x5 stale}
      - {series: 'busd_catalog_up{job="b",instance="n1"}', values: 0x60}
      - {series: 'busd_nodes_unreachable{job="b",instance="n1"}', values: 1x60}
      - {series: 'busd_store_up{job="b",instance="n1",store="0"}', values: 0x60}
      - {series: 'busd_store_up{job="b",instance="n2",store="0"}', values: 0x60}
      - {series: 'busd_store_full{job="b",instance="n1",store="1"}', values: 1x60}
      - {series: 'busd_store_voters_up{job="b",instance="n1",store="1"}', values: 2x60}
      - {series: 'busd_store_disk_free_bytes{job="b",instance="n1",store="2"}', values: 10000-100x60}
      - {series: 'busd_store_commit_seconds_bucket{job="b",store="3",le="1.6384"}', values: 0+50x60}
      - {series: 'busd_store_commit_seconds_bucket{job="b",store="3",le="+Inf"}', values: 0+100x60}
      - {series: 'busd_messages_sent_total{job="b",result="stored"}', values: 0+100x60}
      - {series: 'busd_messages_sent_total{job="b",result="failed"}', values: 0+5x60}
      - {series: 'busd_entity_oldest_message_age_seconds{job="b",instance="n1",entity="q"}', values: 0+60x60}
      - {series: 'busd_entity_delivered_total{job="b",entity="q"}', values: 0+100x60}
      - {series: 'busd_entity_locks_expired_total{job="b",entity="q"}', values: 0+10x60}
      - {series: 'busd_entity_sent_total{job="b",instance="n1",entity="q"}', values: 0+4000x60}
      - {series: 'busd_entity_sent_total{job="b",instance="n2",entity="q"}', values: 0+4000x60}
      - {series: 'busd_entity_skew_ratio{job="b",instance="n1",entity="q"}', values: 4x60}
      # Its counter begins at 1, so only the gauge shows its first dead letter.
      - {series: 'busd_entity_messages{job="b",entity="first",state="dead_letter"}', values: 0x55 1x5}
      - {series: 'busd_entity_dead_lettered_total{job="b",entity="first"}', values: _x56 1x5}
      # It is drained as fast as it fills, so only the counter shows them.
      - {series: 'busd_entity_messages{job="b",entity="steady",state="dead_letter"}', values: 3x60}
      - {series: 'busd_entity_dead_lettered_total{job="b",entity="steady"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname, store, entity, instance) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="BusdNodeMissing",instance="n3"}', value: 1}
          - {labels: '{alertname="BusdNodeUnreachable"}', value: 1}
          - {labels: '{alertname="BusdCatalogDown"}', value: 1}
          - {labels: '{alertname="BusdStoreDown",store="0"}', value: 1}
          - {labels: '{alertname="BusdStoreFull",store="1"}', value: 1}
          - {labels: '{alertname="BusdStoreAtRisk",store="1"}', value: 1}
          - {labels: '{alertname="BusdDiskFilling",store="2"}', value: 1}
          - {labels: '{alertname="BusdCommitsSlow",store="3"}', value: 1}
          - {labels: '{alertname="BusdSendsFailing"}', value: 1}
          - {labels: '{alertname="BusdMessagesWaiting",entity="q"}', value: 1}
          - {labels: '{alertname="BusdLocksExpiring",entity="q"}', value: 1}
          - {labels: '{alertname="BusdSkewed",entity="q"}', value: 1}
          - {labels: '{alertname="BusdDeadLettersGrowing",entity="first"}', value: 1}
          - {labels: '{alertname="BusdDeadLettersGrowing",entity="steady"}', value: 1}
