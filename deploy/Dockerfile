# From the repository's root: docker build --file deploy/Dockerfile --tag kst-tutor .
FROM python:3.14-trixie AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/kst-tutor \
    && /opt/kst-tutor/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.14-slim-trixie
# numba keys its cache by CPU model. Code for a generic one is found on every host.
ENV PATH=/opt/kst-tutor/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/kst-tutor \
    NUMBA_CPU_NAME=generic \
    KST_TUTOR_HTTP=0.0.0.0:6066
# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/kst-tutor /opt/kst-tutor
# numba ignores a cache folder that it cannot write to.
RUN useradd --uid 10001 --user-group --no-log-init --create-home tutor \
    && install --directory --owner tutor --group tutor "$NUMBA_CACHE_DIR"
USER 10001:10001
WORKDIR /home/tutor
RUN python -m streams.warm_up

EXPOSE 6066
HEALTHCHECK --interval=15s --start-period=60s \
    CMD ["python", "-c", "from http.client import HTTPConnection as C; c = C('127.0.0.1', 6066); c.request('GET', '/health'); assert c.getresponse().status == 200"]
ENTRYPOINT ["kst-tutor"]
CMD ["worker"]
