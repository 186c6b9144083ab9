"""The time to write, open and filter report.html, and its size.

    python -m Testing.benchmarks.report_cost [RESULT_DIRECTORY ...]

Without arguments it first runs lidc-4raters as it is, with 1,200 subjects, and with 1,967 features,
and also gives the report's fraction of each command's time.
"""

import shutil
import statistics
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from loky import ProcessPoolExecutor

import RadiomicStabilityLib as rs
from Testing.benchmarks.commands import measure_radstab
from Testing.benchmarks.slicer_inputs import make_many_features_result, make_many_subjects_result
from Testing.helpers.requirements import require_data
from Testing.report.html.browsers import BROWSER_NAMES, start_browser

REPEAT_COUNT = 3
SCRIPT_TIMEOUT_SECONDS = 110
WAIT_FOR_PAINT = "await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));"
TIME_SLOWEST_FILTER = f"""
let slowest = 0;
async function change(control, property, value) {{
  const start = performance.now();
  control[property] = value;
  // Requested before the page's own, this timer runs before it appends the rows out of view.
  const paint = (async () => {{ {WAIT_FOR_PAINT} }})();
  control.dispatchEvent(new Event(control.type === "search" ? "input" : "change"));
  await paint;
  slowest = Math.max(slowest, performance.now() - start);
  for (let frame = 0; frame < 2; frame++) {WAIT_FOR_PAINT}
}}
document.querySelector(".features").scrollIntoView();
{WAIT_FOR_PAINT}
for (const control of document.querySelectorAll(".features .controls :is(input, select)")) {{
  const steps = {{
    "select-one": [["selectedIndex", 1], ["selectedIndex", 0]],
    checkbox: [["checked", true], ["checked", false]],
    search: [["value", "glcm"], ["value", ""]],
  }}[control.type];
  if (control.checkVisibility()) for (const step of steps) await change(control, ...step);
}}
return slowest / 1000;
"""


def time_writing(directory):
    """Return the wall and CPU seconds of writing the report, including its own imports."""
    for name in ("workflows.pipeline", "workflows.export", "workflows.substudy_analysis"):
        import_module(f"RadiomicStabilityLib.{name}")
    result = rs.load_result(directory)
    start, cpu_start = time.perf_counter(), time.process_time()
    import_module("Testing.report.rendering").rewrite_report(result)
    return time.perf_counter() - start, time.process_time() - cpu_start


def time_page(driver, file):
    """Return the seconds until the page is painted, and until its slowest filter is."""
    driver.get("about:blank")
    start = time.perf_counter()
    driver.get(file.as_uri())
    driver.execute_script(f"return (async () => {{ {WAIT_FOR_PAINT} }})()")
    open_seconds = time.perf_counter() - start
    return open_seconds, driver.execute_script(
        f"return (async () => {{ {TIME_SLOWEST_FILTER} }})()"
    )


def print_costs(name, directory, study_seconds=None):
    """Rewrite the report in `directory` in a new process, then open it in each browser."""
    with ProcessPoolExecutor(1) as pool:
        seconds, cpu_seconds = pool.submit(time_writing, directory).result()
    file = directory / "report.html"
    fraction = f", {seconds / study_seconds:.0%} of {study_seconds:.1f} s" if study_seconds else ""
    print(
        f"{name}: {file.stat().st_size / 1e6:.1f} MB, written in {seconds:.2f} s "
        f"({cpu_seconds:.2f} s of CPU){fraction}"
    )
    for browser_name in BROWSER_NAMES:
        with start_browser(browser_name) as driver:
            driver.set_window_size(1366, 900)
            driver.set_script_timeout(SCRIPT_TIMEOUT_SECONDS)
            timings = [time_page(driver, file) for _ in range(REPEAT_COUNT)]
        open_seconds, filter_seconds = map(statistics.median, zip(*timings, strict=True))
        print(
            f"  {browser_name}: opens in {open_seconds:.2f} s, "
            f"slowest filter {filter_seconds:.3f} s"
        )


def make_default_result(out):
    measure_radstab("run", require_data("lidc-4raters/manifest.csv"), "--out", out)


def main(scratch, directories):
    for index, directory in enumerate(directories):
        print_costs(directory, shutil.copytree(directory, scratch / str(index)))
    if directories:
        return
    measure_radstab("demo", "--out", scratch / "compiled")
    studies = {
        "lidc-4raters": make_default_result,
        "1,200 subjects": make_many_subjects_result,
        "1,967 features": make_many_features_result,
    }
    for index, (name, make_result) in enumerate(studies.items()):
        start = time.perf_counter()
        make_result(scratch / str(index))
        print_costs(name, scratch / str(index), time.perf_counter() - start)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_directory:
        main(Path(scratch_directory), sys.argv[1:])
