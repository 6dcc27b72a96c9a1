# `docker compose up` starts the web UI and prints its link. See docs/web.md.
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
    volumes:
      - data:/data
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8765/healthz')"]
      interval: 30s
      start_period: 20s

volumes:
  data:
