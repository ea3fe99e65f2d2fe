from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option

from judder.cli import options
from judder.cli.terminal import (
    exit_with_status,
    handle_command_errors,
    print_json,
    print_message,
    process_files,
)

if TYPE_CHECKING:
    from judder.batch.decompose import FileModes


class Decomposition(StrEnum):
    ADAPTIVE = "adaptive"
    VMD = "vmd"
    MRDMD = "mrdmd"
    EMD = "emd"
    CEEMDAN = "ceemdan"


class _JobPaths(NamedTuple):
    recording: Path
    figure: Path
    data: Path


@options.add_read_options
def run_decompose(
    files: options.Files,
    read_options: options.ReadOptionValues,
    method: Annotated[
        Decomposition,
        Option(help="Adaptive VMD, VMD, mrDMD, EMD or CEEMDAN.", case_sensitive=False),
    ] = Decomposition.ADAPTIVE,
    modes: Annotated[
        int | None, Option(help="Number of VMD modes, or the maximum for EMD and CEEMDAN.")
    ] = None,
    alpha: Annotated[
        float | None, Option(help="VMD bandwidth penalty; a larger value gives narrower modes.")
    ] = None,
    levels: Annotated[int | None, Option(help="Number of mrDMD levels; 4 give 8 modes.")] = None,
    fault_rate: Annotated[
        float | None, Option(help="Fault frequency in Hz, whose impacts to isolate in a mode.")
    ] = None,
    start: Annotated[float, Option(help="Start of the segment, in seconds.")] = 0.0,
    seconds: Annotated[
        float | None, Option(help="Duration of the segment; by default, to the end.")
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="Write OUTPUT.png and OUTPUT.csv. The extension .svg, .pdf or .npz selects that "
            "format. For several recordings, OUTPUT is a directory.",
        ),
    ] = None,
    glob: options.Glob = None,
    as_json: options.Json = False,
) -> None:
    """Decompose a signal into modes, and write a figure and a data file."""
    with handle_command_errors() as progress:
        from judder.batch.decompose import decompose_file
        from judder.report.modes import write_modes

        def run_job(paths: _JobPaths) -> None:
            result = decompose_file(
                paths.recording,
                method=method.value,
                n_modes=modes,
                alpha=alpha,
                levels=levels,
                fault_rate=fault_rate,
                progress=progress,
                start=start,
                seconds=seconds,
                **read_options,
            )
            write_modes(result, paths.figure, paths.data)
            _print_result(result, paths, as_json)

        jobs = _prepare_jobs(files, glob, output)
        error_count = process_files(run_job, jobs, progress, "Decomposing")
    exit_with_status(error=error_count > 0)


def _prepare_jobs(files: list[Path], glob: str | None, output: Path | None) -> list[_JobPaths]:
    """Choose each recording's output paths, and check that they can be written."""
    from judder.io.directories import expand_paths
    from judder.io.outputs import check_outputs
    from judder.report.modes import get_mode_paths

    recordings = [Path(path) for path in expand_paths(files, glob)]
    if output and len(recordings) == 1 and not files[0].is_dir():
        jobs = [_JobPaths(recordings[0], *get_mode_paths(output))]
    else:
        directory = output or Path()
        jobs = [
            _JobPaths(path, *get_mode_paths(directory / f"{path.stem}-modes"))
            for path in recordings
        ]
    check_outputs([(job.figure, "picture") for job in jobs], recordings)
    check_outputs([(job.data, "file of modes") for job in jobs], recordings)
    return jobs


def _print_result(result: FileModes, paths: _JobPaths, as_json: bool) -> None:
    frequencies = result.decomposition.frequencies.tolist()
    if as_json:
        print_json(
            {
                "file": str(paths.recording),
                "picture": str(paths.figure),
                "data": str(paths.data),
                "frequencies": frequencies,
                "notes": result.remarks,
                "diagnostics": [diagnostic.as_dict() for diagnostic in result.diagnostics],
            }
        )
        return
    centers = ", ".join(f"{value:.1f}" for value in frequencies)
    print_message(
        f"Modes at {centers} Hz" if centers else "No modes: the signal is a trend", "bold"
    )
    for remark in result.remarks:
        print_message(remark)
    print_message(f"Wrote {paths.figure} and {paths.data}")
