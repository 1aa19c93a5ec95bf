"""Reports, from stored points."""

import csv
from pathlib import Path
from xml.etree import ElementTree

import pytest

from segcodec.bench.report.latex import escape


def test_class_means_reach_the_csv_the_plots_and_latex(segcodec):
    rows = ["clip,frames,encoder,structure,setting,bytes,psnr_y"]
    for folder, clip, size, psnr in [("a", "p", 10, 30), ("a", "q", 30, 34), ("b", "r", 50, 38)]:
        Path("clips", folder).mkdir(parents=True, exist_ok=True)
        Path("clips", folder, f"{clip}_4x2_50.yuv").write_bytes(bytes(12))
        for encoder, scale in [("old", 2), ("new_50%", 1)]:
            start = f"{clip}_4x2_50,1,{encoder},random-access keyint 64"
            rows += [f"{start},{step},{scale * size << step},{psnr + 3 * step}" for step in range(4)]
    rows.append("p_4x2_50,1,old,random-access keyint 64,only here,999,47")
    Path("points.csv").write_text("\n".join(rows))
    stored = ("--points", "points.csv", "-c", "stored:old", "-c", "stored:new_50%")
    segcodec("bench", "clips", "-o", "out", "--keyint", "1s", *stored)

    with open("out/means.csv") as file:
        means = {(r["scope"], r["encoder"], r["setting"]): r for r in csv.DictReader(file)}
    assert len(means) == 3 * 2 * 4
    for scope, bpp, psnr in [("a", 40, 35), ("b", 100, 41), ("overall", 60, 37)]:
        row = means[scope, "stored:new_50%", "1"]
        assert (float(row["bpp"]), float(row["psnr_y"])) == (bpp, psnr)
    titles = [
        text for text in ElementTree.parse("out/mean-psnr_y.svg").getroot().itertext() if "mean of" in text
    ]
    assert titles == ["a, mean of 2 clips", "overall, mean of 3 clips"]
    assert Path("out/mean-psnr_y.pdf").read_bytes().startswith(b"%PDF")
    row = r"class b & stored:new\_50\% & $-50.00$ & $-50.00$ & $+3.000$ \\"
    assert row in Path("out/tables.tex").read_text().splitlines()


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("a&b#$^^M~", r"a\&b\#\$\textasciicircum{}\textasciicircum{}M\textasciitilde{}"),
        ("[1] --fast", "{[}1{]} -{}-fast"),
    ],
)
def test_names_stay_text_in_latex(text, latex):
    assert escape(text) == latex
