from pathlib import Path

from calls import call
from celery import Celery

app = Celery(broker="filesystem://")
app.conf.broker_transport_options = {"data_folder_in": "queue", "data_folder_out": "queue", "polling_interval": 0.05}
app.conf.worker_prefetch_multiplier = 100


@app.task
def summarise(number):
    call(times=10)
    Path("done", str(number)).touch()
