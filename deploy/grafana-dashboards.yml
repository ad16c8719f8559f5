apiVersion: 1

providers:
  - name: prefixwatch
    folder: Prompt cache
    type: file
    options:
      path: /etc/grafana/prefixwatch
