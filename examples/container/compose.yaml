# With a password of letters and digits in POSTGRES_PASSWORD:
#   docker compose -f examples/container/compose.yaml up
services:
  lancio:
    build:
      context: ../..
      dockerfile: examples/container/Containerfile
    hostname: lancio
    environment:
      LANCIO_DATABASE: postgres://lancio:${POSTGRES_PASSWORD:?}@database/lancio
    read_only: true
    tmpfs: [/tmp]
    volumes: [state:/var/lib/lancio]
    stop_grace_period: 1m
    restart: unless-stopped
    depends_on:
      database:
        condition: service_healthy

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: lancio
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [database:/var/lib/postgresql/data]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, localhost, --username, lancio]
      interval: 5s

volumes:
  state:
  database:
