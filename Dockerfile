# Builds the container and the Home Assistant app, on amd64 and arm64. docs/install.md says how to run them.
ARG BASE=debian:trixie-slim
# Home Assistant's Supervisor sets BUILD_ARCH, which selects the app's stage.
ARG BUILD_ARCH

FROM ${BASE} AS libraries
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates libportaudio2 libpulse0 tini \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb

FROM libraries AS build
# Only ALSA's PulseAudio plugin is extracted from its package, because the other plugins depend on all of FFmpeg.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        gcc libc6-dev portaudio19-dev python3-venv \
    && cd /tmp && apt-get download libasound2-plugins && mkdir /plugin \
    && dpkg-deb --fsys-tarfile libasound2-plugins_*.deb | tar x -C /plugin --wildcards '*/libasound_module_*_pulse.so'
COPY . /source
# Debian's Python, in /usr, is excluded because the final image does not contain it.
RUN /source/tools/environment.sh /opt/edged '^/usr$' \
    && /opt/edged/bin/pip install --no-cache-dir '/source[mic,onnx]' \
    && /opt/edged/bin/pip uninstall -y pip \
    && find /opt/edged -type d -name tests -prune -exec rm -r {} + \
    && rm -rf /opt/edged/python/include /opt/edged/python/lib/libpython3* \
    && find /opt/edged -path '*/python/bin/python3.*' -type f -size +1M -exec strip {} +

FROM libraries AS image
COPY --from=build /plugin/usr/lib /usr/lib
COPY --from=build /opt/edged /opt/edged
RUN useradd --uid 10300 --user-group --groups audio --create-home edged \
    && install -d -o edged -g edged -m 700 /data \
    && for command in edged edged-tools; do \
        printf '#!/bin/sh\nexec /opt/edged/bin/python -P -m edged.setup.container %s "$@"\n' $command \
            >/usr/local/bin/$command && chmod 755 /usr/local/bin/$command; \
    done
ENTRYPOINT ["tini", "-s", "--"]

# The Supervisor's /data belongs to root. The entry point creates the store there, and then drops to the user edged.
FROM image AS container-app
ENV EDGED_DATA_DIR=/data/store EDGED_NODE=home
# Liveness only: the Supervisor restarts an unhealthy app, which would not fix an unreachable camera or server.
# The check parses the daemon's response, so it does not run as root either.
HEALTHCHECK --interval=60s --timeout=30s --start-period=10m \
    CMD ["setpriv", "--reuid=edged", "--regid=edged", "--clear-groups", "env", "HOME=/home/edged", \
        "/opt/edged/bin/python", "-P", "-m", "edged.setup.container", "alive"]
CMD ["/opt/edged/bin/python", "-P", "-m", "edged.setup.app", "/data/options.json"]

FROM image AS container
ENV EDGED_DATA_DIR=/data
USER edged
VOLUME /data
HEALTHCHECK --interval=60s --timeout=30s --start-period=10m \
    CMD ["/opt/edged/bin/python", "-P", "-m", "edged.setup.container", "health"]
CMD ["/opt/edged/bin/python", "-P", "-m", "edged.setup.container", "start"]

FROM container${BUILD_ARCH:+-app}
