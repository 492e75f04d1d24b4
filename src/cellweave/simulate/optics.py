"""What a microscope makes of a dye. Lengths are in the tissue's cubic voxels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from cellweave.resample import resample
from cellweave.simulate.fields import log_uniform, sometimes, texture


@dataclass(frozen=True)
class Microscope:
    """Blur, sampling and noise."""

    pixel: float = 1.0
    z_step: float = 2.0
    blur: float = 0.7
    axial_blur: float = 1.5
    haze: float = 0.2  # out-of-focus light
    veil: float = 0.0  # light scattered over several cells
    scattering: float = 0.0  # share of light that is blurred further, in the murkiest parts
    fading: float = 1.6  # how many times dimmer the last slice is than the first
    shading: float = 0.1
    background: float = 0.03
    photons: float = 60  # counted in a voxel of full brightness
    read_noise: float = 0.01
    flicker: float = 0.0  # change of brightness from slice to slice
    cone: float = 0.0  # light that a widefield lens spreads far above and below its source
    ghosts: float = 0.0  # in a single plane, the blurred objects that lie out of focus

    @classmethod
    def random(cls, width: float, rng: Generator) -> Self:
        """Return a microscope that can still resolve objects of the given width."""
        pixel = max(1, sometimes(0.25, 1, width / 4.5, rng) if width > 4.5 else 1)
        blur = rng.uniform(0.35, 0.55 + width / 25)
        haze, background = sometimes(0.75, 0, 1.1, rng) ** 2, sometimes(0.8, 0, 0.7, rng) ** 2
        veil, exposure = sometimes(0.3, 0, 1.6, rng) ** 2, rng.choice([1, 12], p=[0.8, 0.2])
        return cls(
            pixel=pixel,
            z_step=max(pixel, sometimes(0.7, 0, width / 3.2, rng)),
            blur=blur,
            axial_blur=min(blur * rng.uniform(1, 4.5), max(width / 5.5, blur)),
            haze=haze,
            veil=veil,
            scattering=sometimes(0.3, 0.3, 0.9, rng),
            fading=1 + sometimes(0.5, 0, 2, rng) ** 2,
            shading=rng.uniform(0, 0.45),
            background=background,
            photons=log_uniform(6, 1200, rng) * exposure * pixel * (1 + haze + 2 * veil + 4 * background),
            read_noise=sometimes(0.6, 0, 0.28, rng) ** 2 / (exposure + veil),
            flicker=sometimes(0.15, 0, 0.2, rng),
        )

    def grid(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the shape of the stack that this microscope takes of a tissue."""
        steps = (self.z_step, self.pixel, self.pixel)
        return tuple(max(round(side / step), 1) for side, step in zip(shape, steps, strict=True))


def photograph(dye: np.ndarray, microscope: Microscope, rng: Generator) -> np.ndarray:
    """Return the stack, in units of full brightness."""
    shape = microscope.grid(dye.shape)
    lateral = np.hypot(microscope.blur, 0.35 * (microscope.pixel - 1))
    light = resample(dye, shape, (microscope.axial_blur, lateral, lateral))
    if microscope.scattering:
        blurred = resample(dye, shape, (1.7 * microscope.axial_blur + 0.5, 2 * lateral, 2 * lateral))
        murk = texture(shape, max(shape) / 4, 1, rng) * np.linspace(0.3, 2, shape[0])[:, None, None]
        light += (blurred - light) * (microscope.scattering * murk / (0.5 + murk)).astype(np.float32)
    coarse = resample(dye, [side // 3 + 1 for side in dye.shape])
    if microscope.haze:
        spread = rng.uniform(0.7, 3)
        light += np.float32(microscope.haze) * resample(coarse, shape, (2.2 * spread, spread, spread))
    if microscope.veil:
        strength = texture(shape, max(shape) / 5, 0.5, rng) * np.float32(microscope.veil)
        light += strength * resample(coarse, shape, (rng.uniform(2, 6),) * 3)
    if microscope.cone:
        slope = rng.uniform(2, 5)
        for spread in rng.uniform(0.6, 1.2) * np.array([1, 2.2, 5]):
            cone = resample(coarse, shape, (slope * spread, spread, spread))
            light += np.float32(microscope.cone * spread**0.5 / 2) * cone
    if microscope.ghosts:
        ghosts = resample(coarse[:, ::-1, ::-1], shape, (0, *[rng.uniform(1.2, 3)] * 2))
        light += np.float32(microscope.ghosts) * ghosts
    light /= max(np.percentile(light[::2, ::2, ::2], 99), light.max() / 4, 1e-3)
    per_slice = microscope.fading ** -np.linspace(0, 1, shape[0]) * np.exp(
        rng.normal(0, microscope.flicker, shape[0])
    )
    light += microscope.background
    light *= (
        texture(shape, max(shape) / 3, microscope.shading, rng) * per_slice.astype(np.float32)[:, None, None]
    )
    counted = (rng.poisson(light * microscope.photons) / microscope.photons).astype(np.float32)
    return counted + rng.standard_normal(shape, dtype=np.float32) * np.float32(microscope.read_noise)
