"""`spssm batch` on one worker, on two, and on a Dask cluster that loses one: `python -m benchmarks.batch`."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from spssm.analysis.folders import digest
from support.cohorts import kill_a_worker, loopback_cluster, write_small_study


def run(folder, name, cores, *options, cluster=None):
    """Seconds, and the digests of the table and the surfaces. A worker of `cluster` is killed halfway.

    The run is held to this many cores, since one worker's threads would otherwise use a second.
    """
    command = [sys.executable, "-m", "spssm", "batch", folder / "studies", "--out", folder / name, *options]
    start, reported = time.perf_counter(), []
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        process.cpu_affinity(process.cpu_affinity()[:cores])
        for line in process.stdout:
            if line[0].isdigit():
                done, total = map(int, line.split()[0].split("/"))
                reported.append(line.split()[1])
                if cluster and done == total // 2:
                    kill_a_worker(cluster)
    seconds = time.perf_counter() - start
    files = [folder / name / "results.csv", *(folder / name).rglob("*.ply")]
    print(
        f"{name}: {seconds:.1f} s, exit status {process.returncode}, {len(reported)} results of "
        f"{len(set(reported))} studies, {len(files) - 1} surfaces"
    )
    return seconds, {file.relative_to(folder / name): digest(file) for file in files}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--runs", nargs="+", choices=("dask", "two"), default=("dask", "two"), help="beside the serial")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for seed in range(options.studies):
            write_small_study(folder / "studies" / f"{seed:03}.json", seed)
        serial_seconds, serial = run(folder, "one worker", 1, "--workers", "1")
        if "two" in options.runs:
            seconds, files = run(folder, "two workers", 2, "--workers", "2")
            print(f"  {serial_seconds / seconds:.2f} times as fast; the same bytes: {files == serial}")
        if "dask" in options.runs:
            with loopback_cluster() as cluster:
                _, files = run(folder, "dask", 2, "--scheduler", cluster.scheduler_address, cluster=cluster)
            print(f"  with a worker killed halfway; the same bytes: {files == serial}")


if __name__ == "__main__":
    main()
