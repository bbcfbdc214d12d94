# A cluster of three nodes, with keys and TLS. See docs/docker.md.
#
#   docker compose up --wait
#   docker compose cp n1:/secrets/root.key .
#   export BUSCTL_ACCESS_KEY_FILE=$PWD/root.key BUSCTL_SERVER=127.0.0.1:7420,127.0.0.1:7430,127.0.0.1:7440
#   busctl cluster status
name: busd

x-busd: &busd
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-job: &job
  <<: *busd
  healthcheck: {disable: true}

x-node: &node
  <<: *busd
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    secrets: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, busd, probe]
    interval: 5s
    timeout: 5s
    start_period: 2m

x-environment: &environment
  BUSD_CLUSTER: n1=n1:7422,n2=n2:7422,n3=n3:7422
  BUSD_PEER: 0.0.0.0:7422
  BUSD_CLUSTER_SECRET_FILE: /secrets/cluster.key
  BUSD_ROOT_KEY_FILE: /secrets/root.key
  BUSCTL_ACCESS_KEY_FILE: /secrets/root.key # for: docker compose exec n1 busctl

services:
  secrets:
    <<: *job
    command: [secrets, init, /secrets]
    network_mode: none
    volumes: ["secrets:/secrets"]

  # A node's host name is its name in the cluster and in its certificate.
  # It advertises its published port, so that clients on the host can go straight to it.
  n1:
    <<: *node
    hostname: n1
    environment:
      <<: *environment
      BUSD_ADVERTISE: 127.0.0.1:7420
    ports: ["127.0.0.1:7420:7420", "127.0.0.1:7421:7421"]
    volumes: ["n1:/data", "secrets:/secrets:ro"]

  n2:
    <<: *node
    hostname: n2
    environment:
      <<: *environment
      BUSD_ADVERTISE: 127.0.0.1:7430
    ports: ["127.0.0.1:7430:7420", "127.0.0.1:7431:7421"]
    volumes: ["n2:/data", "secrets:/secrets:ro"]

  n3:
    <<: *node
    hostname: n3
    environment:
      <<: *environment
      BUSD_ADVERTISE: 127.0.0.1:7440
    ports: ["127.0.0.1:7440:7420", "127.0.0.1:7441:7421"]
    volumes: ["n3:/data", "secrets:/secrets:ro"]

  # Gives Prometheus a key that can only read metrics, and the authority to trust.
  monitor-key:
    <<: *job
    profiles: [prometheus]
    command: [secrets, monitor, /monitor, "--server=n1:7420,n2:7420,n3:7420", --root-key-file=/secrets/root.key]
    depends_on:
      n1: {condition: service_healthy}
    volumes: ["monitor:/monitor", "n1:/data:ro", "secrets:/secrets:ro"]

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [prometheus]
    restart: unless-stopped
    user: "65534:65534"
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      monitor-key: {condition: service_completed_successfully}
    configs: [{source: prometheus, target: /etc/prometheus/prometheus.yml}]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["prometheus:/prometheus", "monitor:/monitor:ro"]

configs:
  prometheus:
    content: |
      scrape_configs:
        - job_name: busd
          scrape_interval: 15s
          scheme: https
          tls_config: {ca_file: /monitor/ca.pem}
          basic_auth: {username: prometheus, password_file: /monitor/prometheus.key}
          static_configs: [{targets: ["n1:7421", "n2:7421", "n3:7421"]}]

volumes:
  n1:
  n2:
  n3:
  secrets:
  monitor:
  prometheus:
