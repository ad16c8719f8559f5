apiVersion: 1

datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 60s # the OTel SDK's export interval; with less, rates of OTLP series come out blank

  - name: Tempo
    uid: tempo
    type: tempo
    access: proxy
    url: http://tempo:3200
