name: githarness

x-githarness: &githarness
  build: {context: .., dockerfile: deploy/Dockerfile}
  env_file: .env
  environment:
    GITHARNESS_SERVER_DATABASE_URL: postgresql://githarness:${GITHARNESS_SERVER_POSTGRES_PASSWORD:?set it in .env}@postgres/githarness
    GITHARNESS_SERVER_REDIS_URL: redis://:${GITHARNESS_SERVER_REDIS_PASSWORD:?set it in .env}@redis:6379/0
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
  restart: unless-stopped
  read_only: true
  tmpfs: ["/tmp:exec"]
  volumes: [/data]  # each container has its own, with nothing in it that cannot be fetched again
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  server:
    <<: *githarness
    ports: ["127.0.0.1:8000:8000"]  # put a proxy that ends TLS in front
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 15s
      start_period: 30s

  worker:
    <<: *githarness
    command: [worker]
    stop_grace_period: 5m
    deploy: {replicas: 2}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: githarness
      POSTGRES_PASSWORD: ${GITHARNESS_SERVER_POSTGRES_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=githarness]
      interval: 5s
      start_period: 30s
    restart: unless-stopped

  redis:  # workers resend what it loses, so it saves nothing
    image: redis:7
    command: [redis-server, --save, "", --requirepass, "${GITHARNESS_SERVER_REDIS_PASSWORD:?set it in .env}"]
    restart: unless-stopped

volumes:
  database:
