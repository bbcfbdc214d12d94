queues:
  - name: orders
    fragments: 4
    sessions: true
    lock: 30s
    retry-delay: 5s
    forward-dead-letters-to: failed
  - name: failed
    ttl: 14d
  - name: billing
    max-size: 1GiB

topics:
  - name: events
    dedup-window: 10m
    subscriptions:
      - name: audit # with no rules key, it gets every message
      - name: large
        forward-to: billing
        rules:
          - name: over-limit
            filter: total > @limit
            action: SET review = TRUE
            parameters:
              limit: 100
      - name: europe
        rules:
          - name: new-orders
            correlation:
              subject: order.new
              properties:
                region: eu
                tier: {type: int32, value: "2"}
