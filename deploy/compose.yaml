# Copy .env.example to .env and fill it in, then run `docker compose up --build -d` in this folder.
name: countersign

x-countersign: &countersign
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  env_file: .env
  environment:
    DATABASE_URL: postgresql://countersign:${POSTGRES_PASSWORD:?set it in .env}@postgres/countersign
    CELERY_BROKER_URL: redis://redis:6379/0
  volumes:
    - ./flows:/flows:ro
  init: true
  restart: unless-stopped
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_started

services:
  migrate:
    <<: *countersign
    command: [countersign, migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: *countersign
    command: [countersign, web, --host, 0.0.0.0, --port, "8000"]
    # On loopback only: the proxy that speaks TLS goes in front of this.
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:8000/readyz", timeout=8)
      interval: 15s
      timeout: 10s
      start_period: 60s

  worker:
    <<: *countersign
    command: [celery, --quiet, -A, portal, worker]
    # Make this longer than your longest step. A connector that is killed stalls its run.
    stop_grace_period: 10m

  beat:
    <<: *countersign
    command: [celery, --quiet, -A, portal, beat]

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: countersign
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # By TCP, since the server that sets up a new volume listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, countersign]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    # Messages are only hints, so there is nothing to keep.
    command: [redis-server, --save, "", --appendonly, "no"]
    restart: unless-stopped

volumes:
  postgres:
