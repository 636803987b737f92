# A local try-out. docs/deployment.md has commands to go with it.
services:
  postgres:
    image: postgres:17
    command: [postgres, -c, wal_level=logical]
    environment:
      POSTGRES_PASSWORD: try-out
      POSTGRES_DB: app
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1]
      interval: 2s
      retries: 30

  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes"]

  relay:
    build: .
    read_only: true
    restart: on-failure
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
    ports: ["127.0.0.1:8080:8080"]
    environment:
      DATABASE_URL: postgres://postgres:try-out@postgres/app
      REDIS_URL: redis://redis
      CDC_API_TOKEN: try-out
      LOG_FORMAT: text
