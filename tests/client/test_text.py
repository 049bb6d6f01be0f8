import numpy as np
import pytest

import iqduel

SAMPLES = np.random.default_rng(0).normal(0, 0.3, (700, 2)).round(4) @ [1, 1j]


def written(folder, row, head="", foot="", mark=".", samples=SAMPLES):
    rows = (
        row.format(n=n, t=n / 2500, i=z.real, q=z.imag).replace(".", mark)
        for n, z in enumerate(samples)
    )
    (path := folder / "x.csv").write_text(head + "".join(rows) + foot, encoding="utf-8", newline="")
    return path


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("row", "head", "mark", "rate"),
    [
        ("{i},{q}\n", "", ".", None),
        ("{i};{q};\r\n;;\r\n", "\ufeffI;Q;\r\n", ",", None),
        ('"{i}","{q}"\n', "Real,Imag\n", ",", None),
        ("  {i:9.4e}   {q:9.4e}\n", "% saved 2024-01-02\n", ".", None),
        ("{q}\t{i}\tok\n", "2024\t1\t2\n\nQUADRATURE\tin-phase\tstate\n", ",", None),
        ("{n},{i},{q}\n", "Sample Rate,2.5 kHz\n", ".", 2500),
        ("{t:.7f}, {i}, {q}\n", "Scope\nTime (s), CH1, CH2\n", ".", 2500),
        ("{n}e2|{i}|{q}\n", "t [µs]|I (V)|Q (V)\n", ".", 10_000),
        ("{n},{i},{q}\n", "time,i,q\n", ".", None),
        ("{i},{q}\n", "0,1\n", ".", None),
        ("{n},{i},{q}\n", ",0,1\n", ".", None),
        ("{i}{q:+}i\n", "", ".", None),
        ("{n},({i}{q:+}j)\n", ",0\n", ".", None),
    ],
)
def test_a_table_in_any_usual_layout(tmp_path, row, head, mark, rate):
    frames = iqduel.read(written(tmp_path, row, head, mark=mark), 700)
    assert frames.samples[0] == pytest.approx(SAMPLES, abs=1e-6) and frames.sample_rate_hz == rate


@pytest.mark.parametrize(
    ("row", "head", "mark", "cause"),
    [
        ("{i},{q}\n", "", ",", "4 column.*--part"),
        ("{t},{i}\n", "", ".", "1 column"),
        ("{i},{q}\n", "Magnitude,Phase\n", ".", "magnitude, which is not I or Q"),
        ("{i},{q},{q},{i}\n", "", ".", "--part 2,3"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, row, head, mark, cause):
    with pytest.raises(iqduel.InvalidInput, match=cause):
        iqduel.read(written(tmp_path, row, head, mark=mark), 700)


def test_columns_can_be_chosen(tmp_path):
    path = written(tmp_path, "{i},{q},{q},{i}\n", "a,b,c,d\n")
    for part in ("4,3", "A, c"):
        assert iqduel.read(path, 700, part=part).samples[0] == pytest.approx(SAMPLES, abs=1e-6)


def test_a_bad_row_is_named_and_a_footer_is_noted(tmp_path):
    with pytest.warns(iqduel.FileWarning, match="line 701"):
        path = written(tmp_path, "{n},{i},{q}\n", foot="Total,1.5,2.5\n")
        assert iqduel.open_recording(path).sample_count == 700
    with pytest.raises(iqduel.InvalidInput, match=r"line 701, '700,,0\.1'"):
        iqduel.open_recording(written(tmp_path, "{n},{i},{q}\n", foot="700,,0.1\n701,0.2,0.1\n"))
    for head in ("n,i,q\nn/a,0.1,0.2\n", "#REF!,0.1,0.2\n", "0,,0.2\n", "0,(0.1),0.2\n"):
        with pytest.raises(iqduel.InvalidInput, match="is not a row of 3 numbers"):
            iqduel.open_recording(written(tmp_path, "{n},{i},{q}\n", head))
    with pytest.raises(iqduel.InvalidInput, match="a fraction or a thousand"):
        iqduel.open_recording(written(tmp_path, "{i:,.0f};{q:,.0f}\n", samples=3000 * SAMPLES))
