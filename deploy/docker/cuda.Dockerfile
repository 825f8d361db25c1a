# Workers on NVIDIA GPUs. From the root of the checkout:
#   docker build -f deploy/docker/cuda.Dockerfile -t quire-cuda:0.1.0 .

ARG CUDA=13.0.2
# Not every CUDA 13 image has NCCL, and the newest package is for a later CUDA.
ARG NCCL=2.28.9-1+cuda13.0

# Of the older Ubuntu, so that Debian's glibc is new enough to link with it.
FROM nvidia/cuda:${CUDA}-devel-ubuntu22.04 AS toolkit
ARG NCCL
RUN apt-get update \
    && apt-get install -y --no-install-recommends --allow-change-held-packages \
       --allow-downgrades libnccl2=${NCCL} libnccl-dev=${NCCL} \
    && cp -P /usr/lib/*/libnccl.so* /usr/local/cuda/lib64/ \
    && cp /usr/include/nccl.h /usr/local/cuda/include/

# Debian 12 is the tested platform.
FROM debian:12-slim AS build
COPY --from=toolkit /usr/local/cuda-13.0 /usr/local/cuda
ENV PATH=/usr/local/cuda/bin:$PATH
# The build gets llguidance with pip. This names a mirror, if you need one.
ARG PIP_INDEX_URL
WORKDIR /src
COPY . .
RUN ./run package --cuda \
    && mkdir /opt/quire \
    && tar -xzf build/packages/quire-*.tar.gz -C /opt/quire --strip-components=1

FROM nvidia/cuda:${CUDA}-base-ubuntu24.04
ARG NCCL
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
       libcublas-13-0 libnccl2=${NCCL} \
    && ldconfig \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/quire /opt/quire
# A library that the module lacks fails the build, and not the first pod.
RUN ! LD_LIBRARY_PATH=/opt/quire/lib/distribution:$LD_LIBRARY_PATH \
      ldd /opt/quire/lib/libquire_cuda.so 2>&1 | grep -E 'not found|No such file'
RUN install -d -o 10001 -g 10001 /var/cache/quire
ENV PATH=/opt/quire/bin:$PATH HF_HOME=/var/cache/quire HOME=/tmp
USER 10001:10001
EXPOSE 8000 50051
ENTRYPOINT ["quire"]
CMD ["serve", "--host", "0.0.0.0", "--device", "cuda"]
