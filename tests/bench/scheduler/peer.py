"""peer.py JOBS PERIOD PHASE PROGRAM FILE: APScheduler, with its SQLite store, as the benchmark's peer."""

import sys
from datetime import UTC, datetime

from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore  # type: ignore[import-untyped, import-not-found, unused-ignore]
from apscheduler.schedulers.blocking import BlockingScheduler  # type: ignore[import-untyped, import-not-found, unused-ignore]


def main(jobs: int, period: float, phase: float, command: list[str]) -> None:
    store = SQLAlchemyJobStore(url="sqlite:///apscheduler.db")
    scheduler = BlockingScheduler(jobstores={"default": store}, timezone=UTC)
    for _ in range(jobs):
        scheduler.add_job(
            "subprocess:run",
            "interval",
            args=[command],
            seconds=period,
            start_date=datetime.fromtimestamp(phase, UTC),
            misfire_grace_time=None,
        )
    scheduler.start()


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])
