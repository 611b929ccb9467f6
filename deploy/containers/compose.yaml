# A farm on one machine. Export KFARM_TOKEN and KFARM_AGENT_TOKEN, and run `docker compose up`.
# Every port is on loopback: 7420 for KFARM_URL, 7422 for the dashboard, and 16686 for Jaeger.
name: kfarm
x-kfarm: &kfarm
  build: { context: ../.., dockerfile: deploy/containers/Containerfile }
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
services:
  coordinator:
    <<: *kfarm
    command: [coordinator, --listen, "0.0.0.0:7420", --redis, "redis://redis", --dashboard, "0.0.0.0:7422", --insecure]
    environment:
      KFARM_TOKEN: ${KFARM_TOKEN:?}
      KFARM_AGENT_TOKEN: ${KFARM_AGENT_TOKEN:?}
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    ports: ["127.0.0.1:7420:7420", "127.0.0.1:7422:7422"]
    volumes: ["store:/var/lib/kfarm"]
    depends_on: [redis]
  agent:
    <<: *kfarm
    command: [agent, --coordinator, "http://coordinator:7420", --slots, "4", --insecure]
    environment:
      KFARM_AGENT_TOKEN: ${KFARM_AGENT_TOKEN:?}
    deploy: { replicas: 2 }
    init: true
    stop_grace_period: 10m
  redis:
    image: redis:7
    command: [redis-server, --save, "", --maxmemory-policy, noeviction]
  jaeger:
    image: jaegertracing/all-in-one:1.62.0
    ports: ["127.0.0.1:16686:16686"]
volumes:
  store:
