# The scheduler and CPU workers. From the root of the checkout:
#   docker build -f deploy/docker/cpu.Dockerfile -t quire:0.1.0 .

FROM debian:12-slim AS build
# The build gets llguidance with pip. This names a mirror, if you need one.
ARG PIP_INDEX_URL
WORKDIR /src
COPY . .
RUN ./run package

FROM debian:12-slim
RUN --mount=from=build,source=/src/build/packages,target=/packages \
    apt-get update \
    && apt-get install -y --no-install-recommends /packages/quire_*.deb \
    && rm -rf /var/lib/apt/lists/*
RUN install -d -o 10001 -g 10001 /var/cache/quire
ENV HF_HOME=/var/cache/quire HOME=/tmp
USER 10001:10001
EXPOSE 8000 50051
ENTRYPOINT ["quire"]
CMD ["serve", "--host", "0.0.0.0"]
