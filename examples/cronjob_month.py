"""A nightly backup, through the month in which Berlin's clocks go forward. Does it run every night?"""

from datetime import date
from zoneinfo import ZoneInfo

from wherry import Cluster

BACKUP = """
apiVersion: batch/v1
kind: CronJob
metadata: {name: backup}
spec:
  schedule: "30 2 * * *"
  timeZone: Europe/Berlin
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: backup, image: "backup:1"}]
"""
saved = set()

with Cluster(virtual_time=True, start="2025-03-01T00:00+01:00", apply=BACKUP) as cluster:

    @cluster.simulate(image="backup:*")
    def backup(container):
        container.sleep(20 * 60)
        saved.add(cluster.now.astimezone(ZoneInfo("Europe/Berlin")).date())

    cluster.advance(days=31)

print(f"{len(saved)} backups in 31 nights.")
for night in sorted({date(2025, 3, day) for day in range(1, 32)} - saved):
    print(f"None on {night}.")
