# CPU:  docker build -t fedlnl:0.2.0 .
# GPU:  docker build -t fedlnl:0.2.0-gpu --build-arg VARIANT=gpu .
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM ${BASE_IMAGE}

ARG VARIANT=cpu
# PyTorch's default wheels bring CUDA with them, several GB, so the CPU variant takes its CPU builds.
ARG TORCH_CPU_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/fedlnl/bin:$PATH PYTHONUNBUFFERED=1 PYTHONSAFEPATH=1 FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1

RUN python3 -m venv /opt/fedlnl \
    && case "$VARIANT" in \
        cpu) index="$TORCH_CPU_INDEX" ;; \
        gpu) index="" ;; \
        *) echo "VARIANT must be cpu or gpu" >&2; exit 2 ;; \
    esac \
    && pip install --no-cache-dir ${index:+--index-url "$index"} torch==2.14.1 torchvision==0.29.1

COPY . /opt/source
RUN pip install --no-cache-dir /opt/source \
    && install -m 755 /opt/source/docker/prepare-demo.sh /usr/local/bin/prepare-demo \
    && useradd --uid 1000 --create-home fedlnl \
    # A new volume takes its owner from the folder that it is mounted on.
    && install -d -o fedlnl -g fedlnl /work /demo/server /demo/site-0 /demo/site-1 /demo/site-2

# For a uid without an account, which a bundle's Compose file may give: PyTorch asks for the user's name.
ENV USER=fedlnl
USER 1000:1000
WORKDIR /work
CMD ["fedlnl", "--help"]
