"""`python -m benchmarks.record NAME...` runs benchmarks and writes their output into docs/benchmarks.md.

The output replaces the text between `<!-- begin NAME -->` and `<!-- end NAME -->`.
"""

import argparse
import itertools
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "benchmarks.md"


def describe_machine() -> str:
    match = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = f"{match[1] if match else platform.machine()} ({llvm.get_host_cpu_name()})"
    return f"Measured on {processor}, {os.process_cpu_count()} cores, Python {platform.python_version()}."


def convert_to_markdown(output: str) -> str:
    """The tables of `print_table` stay as they are, and any other output becomes a code block."""
    lines, blocks = [line for line in output.splitlines() if line.strip()], []
    for kind, group in itertools.groupby(lines, lambda line: line[0] if line[0] in "#|" else ""):
        text = "\n".join(group)
        blocks.append(text if kind else f"```text\n{text}\n```")
    return "\n\n".join(blocks)


def replace_section(page: str, name: str, text: str) -> str:
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    return f"{page[: page.index(begin)]}{begin}\n{text}\n{page[page.index(end) :]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=re.findall(r"<!-- begin (\w+) -->", PAGE.read_text()))
    for name in parser.parse_args().names:
        command = [sys.executable, "-m", "benchmarks", name]
        process = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
        print(process.stdout)
        if process.returncode:
            sys.exit(f"{name} failed with status {process.returncode}; {PAGE.name} is unchanged for it")
        section = f"{describe_machine()}\n\n{convert_to_markdown(process.stdout)}"
        PAGE.write_text(replace_section(PAGE.read_text(), name, section))


if __name__ == "__main__":
    main()
