FROM python:3.13.7-slim

WORKDIR /src
COPY . .
RUN pip install --no-cache-dir '.[demo]'

WORKDIR /tmp
USER nobody
