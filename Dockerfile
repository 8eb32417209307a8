# An optional outer wall: `./inv up --docker` builds this and mounts the checkout into it.
# The image holds only Python, git and the libraries. Inside, the cage is Landlock.
FROM python:3.12-slim-bookworm

# Debian keeps only the current version of a package, so a pin would soon fail.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=""
COPY requirements.lock extras/*.lock /opt/locks/
RUN python -m venv /opt/pharate \
    && for name in requirements $EXTRAS; do \
        /opt/pharate/bin/pip install --no-cache-dir --require-hashes --no-deps \
            -r "/opt/locks/$name.lock" || exit 1; \
    done

ENV HOME=/tmp/home
USER 65534:65534
CMD ["/opt/pharate/bin/python", "-m", "owner.life"]
