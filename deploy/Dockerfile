# From the repository's root: docker build -f deploy/Dockerfile -t githarness .
#
# Gates and agents' commands run in bubblewrap, which needs the runtime to allow user namespaces, mounts inside
# them and an unmasked /proc: see compose.sandbox.yaml and kubernetes-sandbox/. Without that they do not run.
FROM python:3.11-slim-bookworm AS build
ARG EXTRAS=server
COPY . /source
RUN python -m venv /opt/githarness && /opt/githarness/bin/pip install --no-cache-dir "/source[$EXTRAS]"

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /data githarness
COPY --from=build /opt/githarness /opt/githarness
RUN ln -s /opt/githarness/bin/githarness /usr/local/bin/githarness
ENV HOME=/data GITHARNESS_SERVER_DATA_DIR=/data/server PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["tini", "--", "githarness"]
CMD ["serve", "--host", "0.0.0.0"]
