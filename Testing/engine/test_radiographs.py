import subprocess
import sys

import numpy as np
import pydicom
import pytest
from PIL import Image

from spssm.errors import InputError
from spssm.imaging.radiograph import image_files, parse_frames, read_radiograph
from support.fluoroscopy import write_dicom

RUN = np.random.default_rng(0).integers(0, 4096, (4, 40, 50)).astype(np.uint16)


def as_stack(folder):
    first, *rest = map(Image.fromarray, RUN)
    first.save(folder / "run.tif", save_all=True, append_images=rest)
    return folder / "run.tif"


def as_pictures(folder):
    for number, frame in enumerate(RUN):
        Image.fromarray(frame).save(folder / f"frame {8 + number}.PNG")
    (folder / "notes.txt").write_text("not an image")
    return folder


def as_dicom(folder):
    return write_dicom(folder / "IM é 1", RUN)


def as_series(folder):
    for number, frame in enumerate(RUN):
        write_dicom(folder / f"1.2.{9 - number}", frame, InstanceNumber=number + 1)
    return folder


def as_compressed(folder):
    dataset = pydicom.dcmread(as_dicom(folder))
    dataset.compress(pydicom.uid.RLELossless)
    dataset.save_as(folder / "rle.dcm")
    return folder / "rle.dcm"


@pytest.mark.parametrize("store", [as_stack, as_pictures, as_dicom, as_series, as_compressed])
def test_a_run_gives_its_chosen_frames_however_it_is_stored(store, tmp_path):
    path = store(tmp_path)
    assert np.array_equal(read_radiograph(path, [2]), RUN[2])
    assert np.allclose(read_radiograph(path, parse_frames("1-3")), RUN[1:].mean(axis=0))
    with pytest.raises(InputError, match="has 4 frames"):
        read_radiograph(path)
    with pytest.raises(InputError, match="frames 0 to 3, not 4"):
        read_radiograph(path, [4])


def test_monochrome1_reads_as_a_viewer_shows_it(tmp_path):
    path = write_dicom(tmp_path / "a", RUN[0], PhotometricInterpretation="MONOCHROME1", BitsStored=12, HighBit=11)
    assert np.array_equal(read_radiograph(path), 4095 - RUN[0])


def test_dicom_without_a_preamble_loads(tmp_path):
    path = write_dicom(tmp_path / "a", RUN[0])
    path.write_bytes(path.read_bytes()[132:])
    assert np.array_equal(read_radiograph(path), RUN[0])


def test_transparent_pixels_are_outside_a_mask(tmp_path):
    layer = np.full((40, 50, 4), 255, np.uint8)
    layer[:10, :, 3] = 0
    Image.fromarray(layer).save(tmp_path / "mask.png")
    assert np.array_equal(read_radiograph(tmp_path / "mask.png") > 0, layer[..., 3] > 0)


@pytest.mark.parametrize("store", [as_stack, as_dicom, as_compressed])
@pytest.mark.parametrize("kept", [0, 0.01, 0.02, 0.5, 0.95])
def test_a_cut_file_is_refused_by_name_and_quietly(store, kept, tmp_path, capfd):
    path = store(tmp_path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        read_radiograph(path, [3])
    assert capfd.readouterr().err == ""


def test_an_oversized_or_unfinite_image_is_refused(tmp_path):
    with pytest.raises(InputError, match="megapixels"):
        read_radiograph(write_dicom(tmp_path / "a", RUN[0], Rows=60000, Columns=60000))
    Image.fromarray(np.full((40, 40), np.nan, np.float32)).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="not finite"):
        read_radiograph(tmp_path / "a.tif")


def test_a_png_loads_without_the_dicom_libraries(tmp_path):
    code = "import sys, spssm.imaging.radiograph as r; r.read_radiograph(sys.argv[1]); print(*sys.modules)"
    picture = image_files(as_pictures(tmp_path))[0]
    modules = subprocess.run([sys.executable, "-c", code, picture], capture_output=True, check=True).stdout.split()
    assert not {b"pydicom", b"SimpleITK"} & set(modules)


def test_a_damaged_jpeg_stream_is_refused_quietly(data, tmp_path, capfd):
    whole = (data / "real" / "dicom" / "xa-lossless-jpeg.dcm").read_bytes()
    (tmp_path / "a").write_bytes(whole[:9000] + b"\xff\x8b" + whole[9002:])
    with pytest.raises(InputError, match="damaged"):
        read_radiograph(tmp_path / "a")
    assert capfd.readouterr().err == ""


def test_every_real_dicom_file_loads(data):
    files = image_files(data / "real" / "dicom")
    assert len(files) == 6
    assert all(read_radiograph(file, [0]).std() > 10 for file in files)
