import io
import subprocess
import sys
import tracemalloc

import numpy as np
import pydicom
import pytest
from PIL import ExifTags, Image

from spssm.errors import InputError
from spssm.imaging import dicom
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


def as_deflated(folder):
    dataset = pydicom.dcmread(as_dicom(folder))
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    dicom.write_dataset(folder / "deflated.dcm", dataset)
    return folder / "deflated.dcm"


@pytest.mark.parametrize("store", [as_stack, as_pictures, as_dicom, as_series, as_compressed, as_deflated])
def test_a_run_gives_its_chosen_frames_however_it_is_stored(store, tmp_path):
    path = store(tmp_path)
    assert np.array_equal(read_radiograph(path, [2]), RUN[2])
    assert np.allclose(read_radiograph(path, parse_frames("1-3")), RUN[1:].mean(axis=0))
    with pytest.raises(InputError, match="has 4 frames"):
        read_radiograph(path)
    with pytest.raises(InputError, match="frames 0 to 3, not 4"):
        read_radiograph(path, [4])


def test_one_frame_of_a_long_run_takes_little_memory(tmp_path):
    path = write_dicom(tmp_path / "a", np.tile(RUN, (500, 1, 1)))
    read_radiograph(path, [0])
    tracemalloc.start()
    frame = read_radiograph(path, [1999])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(frame, RUN[3])
    assert peak < path.stat().st_size / 10


@pytest.mark.parametrize(
    ("tags", "shown", "hidden"),
    [
        (
            {"ShutterShape": "CIRCULAR", "CenterOfCircularShutter": [11, 31], "RadiusOfCircularShutter": 5},
            (10, 35),
            (10, 36),
        ),
        ({"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [1, 1, 1, 50, 9, 50]}, (5, 48), (12, 3)),
        (
            {"ShutterShape": "RECTANGULAR", "ShutterLeftVerticalEdge": 3, "ShutterRightVerticalEdge": 45}
            | {"ShutterUpperHorizontalEdge": 1, "ShutterLowerHorizontalEdge": 30},
            (29, 2),
            (29, 1),
        ),
    ],
)
def test_what_a_shutter_hides_is_blank(tags, shown, hidden, tmp_path):
    image = read_radiograph(write_dicom(tmp_path / "a", RUN[0], **tags))
    assert image[shown] == RUN[0][shown]
    assert image[hidden] == image.min() != RUN[0][hidden]


def test_padding_does_not_stretch_the_grey_scale(tmp_path):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", np.where(np.arange(50) < 5, 65535, RUN[0])))
    dataset.add_new("PixelPaddingValue", "US", 65535)
    dataset.save_as(tmp_path / "a")
    assert np.array_equal(read_radiograph(tmp_path / "a"), np.where(np.arange(50) < 5, RUN[0, :, 5:].min(), RUN[0]))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_an_image_that_only_some_programs_turn_is_refused(name, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 2
    Image.new("L", (40, 50)).save(tmp_path / name, exif=exif)
    with pytest.raises(InputError, match="orientation tag"):
        read_radiograph(tmp_path / name)


def test_a_damaged_compressed_tiff_is_refused_quietly(tmp_path, capfd):
    Image.fromarray(RUN[0]).save(tmp_path / "a.tif", compression="tiff_adobe_deflate")
    whole = (tmp_path / "a.tif").read_bytes()
    (tmp_path / "a.tif").write_bytes(whole[:8] + bytes(20) + whole[28:])
    with pytest.raises(InputError, match="cannot read image"):
        read_radiograph(tmp_path / "a.tif")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("codec", "syntax"), [("JPEG", pydicom.uid.JPEGBaseline8Bit), ("JPEG2000", pydicom.uid.JPEG2000Lossless)]
)
def test_a_stream_that_is_larger_than_its_header_says_is_not_decoded(codec, syntax, tmp_path):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", RUN[0], BitsAllocated=8, BitsStored=8, HighBit=7))
    Image.new("L", (500, 400)).save(stream := io.BytesIO(), codec)
    dataset.add_new("PixelData", "OB", pydicom.encaps.encapsulate([stream.getvalue()]))
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = syntax
    dicom.write_dataset(tmp_path / "a", dataset)
    with pytest.raises(InputError, match="more than its header states"):
        read_radiograph(tmp_path / "a")


def test_a_deflated_file_is_measured_before_it_is_inflated(tmp_path, monkeypatch):
    monkeypatch.setattr(dicom, "MAX_DEFLATED_BYTES", 1000)
    with pytest.raises(InputError, match="inflates to more"):
        read_radiograph(as_deflated(tmp_path), [0])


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
