# FRACLAP_API_KEY=... docker compose up --build --scale worker=2
# Further FRACLAP_* settings go in a file .env beside this one.
name: fraclap

x-fraclap: &fraclap
  build: .
  env_file:
    - path: .env
      required: false
  environment:
    FRACLAP_API_KEY: ${FRACLAP_API_KEY:?set FRACLAP_API_KEY to a long random secret}
    FRACLAP_REDIS_URL: redis://state:6379
    FRACLAP_CACHE_URL: redis://cache:6379
  depends_on:
    state:
      condition: service_healthy
    cache:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]

x-redis: &redis
  image: redis:8-alpine
  networks: [private]
  healthcheck:
    test: [CMD-SHELL, redis-cli ping | grep -q PONG]
    interval: 5s
    timeout: 3s
    start_period: 60s
  restart: unless-stopped

services:
  api:
    <<: *fraclap
    networks: [default, private]
    ports:
      - ${FRACLAP_PUBLISH:-127.0.0.1:8000}:8000

  worker:
    <<: *fraclap
    command: [fraclap, worker]
    networks: [private]
    # A worker has no port to probe; /readyz counts the living ones.
    healthcheck:
      disable: true

  # Stored graphs and jobs: on disk before they are acknowledged, and never evicted.
  state:
    <<: *redis
    command: >-
      redis-server --appendonly yes --appendfsync always --save ""
      --maxmemory ${FRACLAP_STATE_MEMORY:-6gb} --maxmemory-policy noeviction
    volumes:
      - state:/data

  # Everything here can be computed again.
  cache:
    <<: *redis
    command: >-
      redis-server --save ""
      --maxmemory ${FRACLAP_CACHE_MEMORY:-5gb} --maxmemory-policy allkeys-lru
    tmpfs:
      - /data

networks:
  private:
    internal: true

volumes:
  state:
