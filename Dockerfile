FROM python:3.13-slim

# `all` adds the embedded model and the cluster's worker. For hosted models alone, web,tools is enough.
ARG EXTRAS=all

COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[${EXTRAS}]" \
    && useradd --uid 1000 --home-dir /data --create-home patternry

# Runs, agents, workspaces and the embedded model's weights all go under /data.
USER patternry
WORKDIR /data
VOLUME /data
ENV PYTHONUNBUFFERED=1

EXPOSE 8765
ENTRYPOINT ["patternry"]
CMD ["serve", "--host", "0.0.0.0"]
