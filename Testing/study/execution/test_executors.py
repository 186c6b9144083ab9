"""The tables do not depend on worker processes, interruptions or clusters."""

import os
import random
import runpy
import signal
import subprocess
import sys
import time
from importlib import import_module
from itertools import chain
from unittest.mock import Mock

import psutil
import pytest
import SimpleITK as sitk
import threadpoolctl

import RadiomicStabilityLib as rs
from RadiomicStabilityLib.study.execution import executors
from RadiomicStabilityLib.study.execution import workers as worker_start
from RadiomicStabilityLib.study.execution.executors import ProcessExecutor, SerialExecutor
from Testing.helpers import requirements
from Testing.helpers.cohorts import (
    ENVIRONMENT,
    RADSTAB,
    ignore_progress,
    read_rows,
    read_table_bytes,
    run_radstab,
    run_test_study,
    write_rows,
)

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

forkserver_only = pytest.mark.skipif(
    sys.platform != "linux" or "spawn" in os.environ.get("WINDOWS_RULES", ""),
    reason="workers are forked on Linux alone",
)


@pytest.fixture(scope="module")
def default_tables(small_cohort, tmp_path_factory):
    """The tables for the default settings, from spawned (not forked) workers."""
    out = tmp_path_factory.mktemp("defaults")
    return read_table_bytes(
        rs.run_study(small_cohort, out, report=False, progress=ignore_progress).folder
    )


@pytest.fixture(scope="module")
def serial_tables(small_cohort, tmp_path_factory):
    return read_table_bytes(
        run_test_study(small_cohort, tmp_path_factory.mktemp("one"), workers=1).folder
    )


def make_lesion_callback(number, action):
    def progress(stage, done, total):
        if (stage, done) == ("Measuring lesions", number):
            action()

    return progress


def test_tables_do_not_depend_on_workers_or_row_order(small_cohort, tmp_path, serial_tables):
    rows = sorted(read_rows(small_cohort), key=lambda row: row["subject"], reverse=True)
    actual = run_test_study(write_rows(tmp_path / "m.csv", rows), tmp_path / "out", workers=2)
    assert read_table_bytes(actual.folder) == serial_tables


def test_worker_crash_fails_only_one_task():
    def task(number):
        return os._exit(9) if number == 1 else 10 // number

    with ProcessExecutor(2) as executor:
        results = dict(executor.map(task, [(number,) for number in range(5)]))
    assert isinstance(results.pop(0), ZeroDivisionError)
    assert "died" in results.pop(1).cause
    assert results == {2: 5, 3: 3, 4: 2}


@posix_only
def test_worker_that_dies_while_sending_its_result_is_replaced(tmp_path):
    def task(marker):
        def send_half(connection, message):
            os.write(connection.fileno(), message[: len(message) // 2])
            os._exit(9)

        if not marker.exists():
            marker.touch()
            import_module("multiprocessing.connection").Connection._send = send_half
        return "x" * 1000

    with ProcessExecutor(2) as executor:
        assert list(executor.map(task, [(tmp_path / "marker",)])) == [(0, "x" * 1000)]
    assert (tmp_path / "marker").exists()


def test_killed_worker_is_replaced(small_cohort, tmp_path, serial_tables):
    killed, others = [], psutil.Process().children()

    def kill_worker():
        started = set(psutil.Process().children()) - set(others)
        killed.extend(process for process in started if "popen_loky" in " ".join(process.cmdline()))
        killed[0].kill()

    actual = run_test_study(
        small_cohort, tmp_path / "out", workers=2, progress=make_lesion_callback(3, kill_worker)
    )
    assert len(killed) == 2
    assert read_table_bytes(actual.folder) == serial_tables


@pytest.mark.parametrize("reset_count", [2, 9])
def test_pool_restarts_are_limited(monkeypatch, reset_count):
    broken_pool = Mock(**{"submit.side_effect": ConnectionResetError})
    monkeypatch.setattr(
        executors, "_RESTART_DELAYS_SECONDS", (0,) * len(executors._RESTART_DELAYS_SECONDS)
    )
    pools = chain([broken_pool] * reset_count, iter(executors._create_pool, None))
    monkeypatch.setattr(executors, "_create_pool", pools.__next__)
    with ProcessExecutor(1) as processes:
        if reset_count == 2:
            assert list(processes.map(abs, [(-3,)])) == [(0, 3)]
        else:
            with pytest.raises(rs.InputError, match="no worker process stays alive"):
                list(processes.map(abs, [(-3,)]))


def start_cli_process(manifest, out, *options):
    command = [*RADSTAB, "run", str(manifest), "--out", str(out), *options]
    return psutil.Popen(
        command,
        env=ENVIRONMENT,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_for_records(process, out, count):
    while len(list(out.glob("records/*.npz"))) < count and process.poll() is None:
        time.sleep(0.002)


def wait_for_exit(processes):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        psutil.wait_procs(processes, timeout=0.1)
        try:
            if all(
                not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
                for process in processes
            ):
                return True
        except psutil.NoSuchProcess:
            continue
    return False


@posix_only
def test_interrupted_run_resumes_to_same_tables(small_cohort, tmp_path, default_tables):
    out, rng = tmp_path / "out", random.Random(0)
    signals_by_record_count = {
        1: signal.SIGKILL,
        3: signal.SIGINT,
        5: signal.SIGTERM,
        8: signal.SIGKILL,
    }.items()
    for records, signal_number in signals_by_record_count:
        process = start_cli_process(
            small_cohort, out, "--workers", "1" if signal_number == signal.SIGTERM else "2"
        )
        wait_for_records(process, out, records)
        workers = process.children(recursive=True)
        time.sleep(rng.uniform(0, 0.01))
        if signal_number == signal.SIGINT:
            os.killpg(process.pid, signal_number)  # as a terminal does
        else:
            process.send_signal(signal_number)
        assert process.wait(60) == (
            -signal_number if signal_number == signal.SIGKILL else 128 + signal_number
        )
        assert wait_for_exit(workers)
    assert run_radstab("run", small_cohort, "--out", out).returncode == 0
    assert read_table_bytes(out) == default_tables


@forkserver_only
@pytest.mark.parametrize("target", ["worker", "fork server"])
def test_command_survives_killed_process(small_cohort, tmp_path, default_tables, target):
    process = start_cli_process(small_cohort, tmp_path, "--workers", "2")
    wait_for_records(process, tmp_path, 1)
    process.suspend()
    (server,) = (child for child in process.children() if child.children())
    workers = server.children()
    (workers[0] if target == "worker" else server).kill()
    process.resume()
    assert process.wait(60) == 0
    assert len(workers) == 2
    assert wait_for_exit([server, *workers])
    assert read_table_bytes(tmp_path) == default_tables


@forkserver_only
@pytest.mark.parametrize(
    "environment", ["a long temporary path", "another copy in the working directory"]
)
def test_fork_server_imports_installed_code(small_cohort, tmp_path, default_tables, environment):
    other_package, temporary = tmp_path / "RadiomicStabilityLib", tmp_path / ("t" * 120)
    if environment == "a long temporary path":
        temporary.mkdir()
    else:
        other_package.mkdir()
        (other_package / "__init__.py").write_text("raise SystemExit('the wrong copy')")
    script = tmp_path / "bin" / "radstab"  # Like pip's, it does not add the cwd to sys.path.
    script.parent.mkdir()
    script.write_text(
        "from RadiomicStabilityLib.cli.main import main\n"
        "if __name__ == '__main__':\n    raise SystemExit(main())"
    )
    command = [sys.executable, script, "run", small_cohort, "--out", "out"]
    subprocess.run(command, env=ENVIRONMENT | {"TMPDIR": str(temporary)}, cwd=tmp_path, check=True)
    assert read_table_bytes(tmp_path / "out") == default_tables


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_dask_tables_match_after_killed_worker(small_cohort, tmp_path, serial_tables):
    distributed = requirements.require_module("distributed")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False},
        "threads_per_worker": 1,
    }
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        target = psutil.Process(next(iter(client.run(os.getpid).values())))
        actual = run_test_study(
            small_cohort,
            tmp_path / "client",
            client=client,
            progress=make_lesion_callback(1, target.kill),
        )
        assert wait_for_exit([target])
        assert read_table_bytes(actual.folder) == serial_tables
        by_address = run_test_study(
            small_cohort, tmp_path / "address", scheduler=cluster.scheduler_address
        )
        assert read_table_bytes(by_address.folder) == serial_tables


def test_dask_rejects_malformed_address(small_cohort):
    requirements.require_module("distributed")
    with pytest.raises(rs.InputError, match="no Dask scheduler"):
        run_test_study(small_cohort, scheduler="nothing://")


@forkserver_only
def test_missing_preload_module_is_error(monkeypatch):
    monkeypatch.setattr(worker_start, "_PRELOAD_MODULE", "RadiomicStabilityLib.absent")
    with pytest.raises(ModuleNotFoundError, match="absent"):
        worker_start.start_forkserver()


def test_preload_raises_error_that_fork_server_does_not_ignore(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.ndimage", None)
    with pytest.raises(RuntimeError, match=r"cannot preload scipy\.ndimage"):
        runpy.run_module(worker_start._PRELOAD_MODULE)


def test_serial_executor_limits_and_restores_native_threads():
    def get_thread_counts():
        pools = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        itk_count = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
        return {pool["num_threads"] for pool in pools}, itk_count

    _, itk_count = get_thread_counts()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(3)
    try:
        with threadpoolctl.threadpool_limits(2):
            expected = get_thread_counts()
            ((_, (blas_counts, task_itk_count)),) = SerialExecutor().map(get_thread_counts, [()])
            assert (blas_counts <= {1}, task_itk_count) == (True, 1)
            assert get_thread_counts() == expected
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(itk_count)
