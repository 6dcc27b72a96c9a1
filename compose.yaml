# `docker compose up` starts the web UI and prints its link. See docs/server.md.
name: patternry

# A variable with no value is passed on only if it is set, in your shell or in .env.
x-models: &models
  PATTERNRY_MODEL:
  ANTHROPIC_API_KEY:
  AZURE_OPENAI_API_KEY:
  AZURE_OPENAI_ENDPOINT:
  GEMINI_API_KEY:
  OLLAMA_HOST:
  OPENAI_API_KEY:
  OPENAI_BASE_URL:
  OPENROUTER_API_KEY:

services:
  web:
    build: .
    image: patternry
    pull_policy: build
    init: true
    restart: unless-stopped
    ports:
      - "127.0.0.1:${PATTERNRY_PORT:-8765}:8765"
    environment:
      <<: *models
      PATTERNRY_TOKEN:
      PATTERNRY_STORE:
      PATTERNRY_FOLDER: /data/.patternry
    volumes:
      - data:/data
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8765/healthz')"]
      interval: 30s
      start_period: 20s

  # `docker compose --profile cluster up` adds the three below. See docs/cluster.md.
  postgres:
    profiles: [cluster]
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: patternry
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-patternry}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "patternry"]
      interval: 5s

  temporal:
    profiles: [cluster]
    image: temporalio/temporal:1.7.0
    restart: unless-stopped
    user: root  # a new volume belongs to root
    command: >-
      server start-dev --headless --ip 0.0.0.0 --db-filename /data/temporal.db
      --dynamic-config-value frontend.enableServerVersionCheck=false
    volumes:
      - temporal:/data
    healthcheck:
      test: ["CMD", "temporal", "operator", "cluster", "health"]
      interval: 5s

  worker:
    profiles: [cluster]
    build: .
    init: true
    restart: unless-stopped
    command: ["worker", "--agent", "/agents/${PATTERNRY_AGENT:-assistant.toml}"]
    stop_grace_period: 35s  # longer than the worker's drain
    deploy:
      replicas: ${PATTERNRY_WORKERS:-3}
    environment:
      <<: *models
      PATTERNRY_STORE: postgresql://patternry:${POSTGRES_PASSWORD:-patternry}@postgres/patternry
      PATTERNRY_FOLDER: /data/.patternry
      TEMPORAL_ADDRESS: temporal:7233
    volumes:
      - data:/data
      - ${PATTERNRY_AGENTS:-./examples/cluster}:/agents:ro
    depends_on:
      postgres: {condition: service_healthy}
      temporal: {condition: service_healthy}

volumes:
  data:
  postgres:
  temporal:
