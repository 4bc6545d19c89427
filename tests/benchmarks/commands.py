"""Times each command on some models. A FOLDER holds model.onnx, calib.npz and test.npz."""

import argparse
import tempfile
from pathlib import Path

from command import cimc, print_row


def cpu_seconds(folder: Path, work: Path) -> dict[str, float]:
    model, test = folder / "model.onnx", folder / "test.npz"
    program, other, text = work / "a.cim", work / "b.cim", work / "a.s"
    commands: dict[str, list[object]] = {
        "compile": [model, "--calib", folder / "calib.npz", "-o", program],
        "compile --timing-only": [model, "-o", other],
        "run": [program],
        "run --input": [test, program, "-o", work / "out.npz"],
        "run --trace": [work / "trace.json", program],
        "run --vectors": [work / "vectors", program, "--input", test],
        "check": [model, program, "--input", test],
        **{f"dump --{view}": [program] for view in ("layers", "arrays", "code", "asm")},
        "asm": [text, "-o", work / "c.cim"],
        "diff": [program, other],
        "report": [program, "-o", work / "report.html"],
    }
    seconds = {}
    for name, arguments in commands.items():
        usage = cimc(*name.split(), *arguments)
        seconds[name] = usage.cpu_seconds
        if name == "dump --asm":
            text.write_text(usage.output)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    folders = parser.parse_args().folders
    with tempfile.TemporaryDirectory() as work:
        columns = [cpu_seconds(folder, Path(work)) for folder in folders]
    print_row(["CPU seconds", *(folder.name for folder in folders)], heading=True)
    for name in columns[0]:
        print_row([f"`{name}`", *(f"{column[name]:.2f}" for column in columns)])


if __name__ == "__main__":
    main()
