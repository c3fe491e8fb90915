"""Simulated C-arm shots: distortion, beads, phantoms and DICOM files with wrong tags."""

from dataclasses import replace

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from scipy import ndimage

from spssm.imaging.camera import Camera, look_at, triangulate
from spssm.imaging.dicom import write_dataset
from spssm.imaging.distortion import field_disc, fit_distortion
from spssm.rigid import unit

TAGS = {
    "DistanceSourceToDetector": 1000,
    "DistanceSourceToPatient": 800,
    "ImagerPixelSpacing": [0.5, 0.25],
    "PositionerPrimaryAngle": 0,
    "PositionerSecondaryAngle": 0,
    "PatientOrientation": ["L", "F"],
}
"""All that a classic XA file needs for a camera."""


def with_intensifier(camera, size, rng, pincushion=0.04, twist=0.015):
    """The camera behind an intensifier. The strengths are shifts at the rim, in radii of the field.

    The distortion is off centre, and has a twist that grows with |r| and a ripple: none of the calibration's own terms.
    """
    centre, radius = field_disc(size, np.zeros((1, 2)))
    ideal = centre + radius * rng.uniform(-0.72, 0.72, (4000, 2)) * np.sqrt(2)
    ideal = ideal[np.linalg.norm(ideal - centre, axis=1) < radius]
    place = (ideal - centre) @ [1, 1j] / (max(size) / 2) - rng.normal(0, 0.03, 2) @ [1, 1j]
    ripple = 0.0006 * np.exp(1j * (2.5 * (place * np.exp(2j * np.pi * rng.random())).real + 7 * rng.random()))
    shift = place * (pincushion * abs(place) ** 2 + 1j * twist * abs(place)) + ripple
    stored = ideal + shift.view(float).reshape(-1, 2) * max(size) / 2
    return replace(camera, distortion=fit_distortion(ideal, stored, centre, radius, 9))


def distorted(image, camera):
    """An image rendered with the camera's `projection` alone, as the camera's intensifier stores it."""
    step = 8
    rows, columns = np.mgrid[0 : image.shape[0] + step : step, 0 : image.shape[1] + step : step].astype(float)
    coarse = camera.undistort(np.stack([columns, rows], axis=-1))
    fine = np.indices(image.shape) / step
    places = [ndimage.map_coordinates(coarse[..., axis], fine, order=1) for axis in (1, 0)]
    return ndimage.map_coordinates(np.asarray(image, np.float32), places, order=1, mode="nearest")


def with_beads(image, camera, centres, diameter_mm, metal=None, attenuation=0.9, blur_px=0.8):
    """The image with steel balls, seen through the camera's distortion. `metal` is the grey of thick steel.

    By default metal is black, which suits images in which bone is dark; pass the image's maximum if bone is bright.
    """
    passed = np.ones(image.shape, np.float32)
    within = np.mgrid[-1:2, -1:2].reshape(2, -1).T / 3
    for centre in np.atleast_2d(centres):
        reach = int(0.65 * diameter_mm * camera.focal_px / camera.depth(centre)) + 2
        column, row = camera.project(centre).round().astype(int)
        rows = np.arange(max(row - reach, 0), min(row + reach + 1, image.shape[0]))
        columns = np.arange(max(column - reach, 0), min(column + reach + 1, image.shape[1]))
        rays = camera.rays(np.stack(np.meshgrid(columns, rows), axis=-1)[:, :, None] + within)
        misses = np.sum(np.cross(rays, centre - camera.source) ** 2, axis=-1)
        chords = 2 * np.sqrt(np.maximum(diameter_mm**2 / 4 - misses, 0))
        passed[np.ix_(rows, columns)] *= np.exp(-attenuation * chords).mean(axis=-1)
    passed = ndimage.gaussian_filter(passed, blur_px)
    return (image * passed + (metal or 0) * (1 - passed)).astype(np.float32)


def phantom_shot(camera, size, beads, rng, diameter_mm=3.0, hidden=0.2, strays=4, noise=0.03):
    """A noisy shot in which a share of the beads is missing, with stray balls and two wires.

    An intensifier's shot has a round field.
    """
    y, x = np.ogrid[: size[1], : size[0]]
    across = np.hypot(x - size[0] / 2, y - size[1] / 2) / (max(size) / 2)
    image = 1000 * (1 - 0.25 * across**2) * (1 + 0.1 * np.sin(x / 90 + y / 140))
    for angle in rng.uniform(0, np.pi, 2 if strays else 0):
        aside = (x - size[0] / 2) * np.cos(angle) + (y - size[1] / 2) * np.sin(angle) - rng.normal(0, size[0] / 6)
        image *= 1 - 0.6 * np.exp(-((aside / 2.5) ** 2))
    shown = rng.permutation(beads)[round(hidden * len(beads)) :]
    loose = rng.uniform(beads.min(axis=0) - 10, beads.max(axis=0) + 10, (strays, 3))
    image = with_beads(image, camera, np.vstack([shown, loose]), diameter_mm, metal=100)
    image += noise * np.sqrt(1000 * np.abs(image)) * rng.standard_normal(image.shape, np.float32)
    return (image * (across < 1) if camera.distortion else image).round().astype(np.float32)


def c_arm(angle_deg, rng, size=(1024, 1024), target=(0, 0, 0), mirrored=False):
    """A camera about the z axis with a tilt, a roll and an off-centre principal point; its field is 23 cm wide."""
    angle = np.radians(angle_deg)
    direction = np.array([np.sin(angle), -np.cos(angle), rng.uniform(-0.2, 0.2)])
    up = np.array([0, 0, 1]) + rng.uniform(-0.3, 0.3, 3)
    camera = look_at(target, direction, up, rng.uniform(680, 780), 3.2 * size[0], size)
    in_plane = np.eye(3)
    in_plane[:2, 2] = rng.normal(0, 0.015 * size[0], 2)
    if mirrored:
        in_plane[0] = -1, 0, size[0] - 1 + in_plane[0, 2]
    return Camera(in_plane @ camera.projection)


def triangulation_errors(true_cameras, cameras, points):
    """How far `cameras` place each point from where it is, given the pixels at which the true cameras see it."""
    pixels = np.stack([camera.project(points) for camera in true_cameras], axis=1)
    return np.linalg.norm([triangulate(cameras, seen) for seen in pixels] - points, axis=1)


def write_dicom(path, frames, **tags):
    """An uncompressed 16-bit XA file of one image or a run, with any tags by keyword."""
    frames = np.asarray(frames)
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    defaults = {
        "SOPClassUID": uid.XRayAngiographicImageStorage,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=[str(path)]),
        "Modality": "XA",
        "PatientName": "Private^Name",
        "Rows": frames.shape[-2],
        "Columns": frames.shape[-1],
        "NumberOfFrames": len(frames) if frames.ndim == 3 else 1,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
    }
    for keyword, value in (defaults | tags).items():
        setattr(dataset, keyword, value)
    dataset.add_new("PixelData", "OW", frames.round().astype("<u2").tobytes())
    write_dataset(path, dataset)
    return path


def xa_camera(primary_deg, secondary_deg, size, centre=(0, 0, 0), detector_mm=1100, patient_mm=750, pixel_mm=0.3):
    """The true camera of an XA image in the patient's LPS frame: head up, as seen from the detector."""
    primary, secondary = np.radians([primary_deg, secondary_deg])
    beam = [np.sin(primary) * np.cos(secondary), -np.cos(primary) * np.cos(secondary), np.sin(secondary)]
    from_source = look_at(centre, beam, (0, 0, 1), patient_mm, detector_mm / pixel_mm, size)
    return Camera(np.array([[-1, 0, size[0] - 1], [0, 1, 0], [0, 0, 1]]) @ from_source.projection)


def item(**tags):
    """A DICOM sequence of one item."""
    dataset = Dataset()
    for keyword, value in tags.items():
        setattr(
            dataset,
            keyword,
            value if isinstance(value, str) or keyword.endswith("Sequence") else np.round(value, 4).tolist(),
        )
    return [dataset]


def write_xa(path, image, camera, rng, wrong_deg=0.0, wrong_mm=0.0, patient_mm=750, pixel_mm=0.3, **tags):
    """The image of an `xa_camera` as enhanced XA, whose table position ties the views of hip and knee.

    Each angle is off by `wrong_deg`; both distances are off by `wrong_mm`, and so is the table, in a random direction.
    """

    def wrong(amount):
        return amount * rng.choice([-1, 1])

    beam, groups = camera.axis, Dataset()
    left, back, head = -(camera.source + patient_mm * beam) + wrong_mm * unit(rng.standard_normal(3))
    groups.PositionerPositionSequence = item(
        PositionerPrimaryAngle=np.degrees(np.arctan2(beam[0], -beam[1])) + wrong(wrong_deg),
        PositionerSecondaryAngle=np.degrees(np.arcsin(beam[2])) + wrong(wrong_deg),
    )
    groups.XRayGeometrySequence = item(
        DistanceSourceToDetector=camera.focal_px * pixel_mm + wrong(wrong_mm),
        DistanceSourceToIsocenter=patient_mm + wrong(wrong_mm),
    )
    groups.FramePixelDataPropertiesSequence = item(ImagerPixelSpacing=[pixel_mm, pixel_mm])
    groups.TablePositionSequence = item(
        TableTopLongitudinalPosition=left, TableTopVerticalPosition=back, TableTopLateralPosition=head
    )
    groups.FieldOfViewSequence = item(FieldOfViewRotation=0, FieldOfViewHorizontalFlip="NO")
    groups.IsocenterReferenceSystemSequence = item(PositionerIsocenterDetectorRotationAngle=0.0)
    pixels = (image - image.min()) * (4095 / np.ptp(image))
    enhanced = {"SOPClassUID": uid.EnhancedXAImageStorage, "SharedFunctionalGroupsSequence": [groups]}
    return write_dicom(path, pixels, **enhanced | {"PatientPosition": "HFS"} | tags)
