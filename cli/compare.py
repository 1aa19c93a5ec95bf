"""segcodec compare."""

import json
from pathlib import Path

import click

from segcodec.cli import options

# Score: (heading, decimals).
_COLUMNS = {
    "psnr_y": ("PSNR-Y", 3),
    "psnr_u": ("PSNR-U", 3),
    "psnr_v": ("PSNR-V", 3),
    "psnr_yuv": ("PSNR-YUV", 3),
    "psnr_roi": ("PSNR-ROI", 3),
    "psnr_rest": ("REST", 3),
    "ssim": ("SSIM", 5),
    "ms_ssim": ("MS-SSIM", 5),
    "vmaf": ("VMAF", 2),
    "vmaf_neg": ("VMAF-NEG", 2),
    "temporal_psnr": ("T-PSNR", 3),
    "lpips": ("LPIPS", 4),
    "fid": ("FID", 2),
    "kid": ("KID", 5),
}

size_option = click.option(
    "--size", type=options.size, metavar="WxH", help="Of raw files, if not in their names."
)
pix_fmt_option = click.option("--pix-fmt", metavar="NAME", help="Of raw files, if not in their names.")
metrics_option = click.option(
    "--metrics",
    default="all",
    show_default=True,
    metavar="NAME,...",
    help="all is psnr, ssim, ms-ssim, vmaf, vmaf-neg and temporal; the perceptual extra adds lpips, fid and "
    "kid. PSNR is always measured, and is much the quickest.",
)


@click.command()
@click.argument("reference", type=click.Path(path_type=Path))
@click.argument("distorted", type=click.Path(path_type=Path))
@metrics_option
@size_option
@pix_fmt_option
@options.roi
@options.poses
@options.frames
@options.model
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def compare(
    reference: Path,
    distorted: Path,
    metrics: str,
    size: tuple[int, int] | None,
    pix_fmt: str | None,
    roi: tuple[str, ...],
    poses: str | None,
    frames: int | None,
    model: str | None,
    as_json: bool,
) -> None:
    """Measure how close DISTORTED is to REFERENCE.

    Prints each frame's scores, then their means. T-PSNR is temporal PSNR, which flicker lowers. With --roi or
    --poses, PSNR-ROI and REST are the PSNR of luma inside and outside those regions.
    """
    from segcodec.bench import metrics as measuring
    from segcodec.bench.clips import Source

    chosen = measuring.choose_metrics(metrics)
    sources = (Source(path, size, pix_fmt, frames=frames, model=model) for path in (reference, distorted))
    regions = options.regions(roi, poses)
    result = measuring.compare(next(sources), next(sources), chosen, regions)
    names = [name for metric in chosen for name in measuring.METRICS[metric]]
    names += measuring.REGION_SCORES if regions else ()
    means = result.means
    if as_json:
        per_frame = [{name: row.get(name) for name in names} for row in result.per_frame]
        rest = {"frames": len(per_frame), "notes": result.notes, "per_frame": per_frame}
        click.echo(json.dumps({name: means.get(name) for name in names} | rest, indent=2))
        return
    names = [name for name in names if name in means]
    click.echo("frame" + "".join(f"{_COLUMNS[name][0]:>9}" for name in names))
    for label, row in [*enumerate(result.per_frame), ("mean", means)]:
        cells = (f"{row[name]:.{_COLUMNS[name][1]}f}" if name in row else "-" for name in names)
        click.echo(f"{label:>5}" + "".join(f"{cell:>9}" for cell in cells))
    for note in result.notes:
        click.echo(note, err=True)
