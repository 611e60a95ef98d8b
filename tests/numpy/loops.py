"""Image loops as users write them. Each takes a namespace and a scene, and runs a few rounds."""

ROUNDS = 5


def low_pass(xp, shape):
    rows, columns = xp.fft.fftfreq(shape[0])[:, None], xp.fft.rfftfreq(shape[1])
    return (1 / (1 + 50 * (rows**2 + columns**2))).astype("float32")


def filtered(xp, image, gain):
    return xp.fft.irfft2(gain * xp.fft.rfft2(image), image.shape[-2:])


def hybrid_input_output(xp, scene):
    support = xp.zeros(scene.shape, bool)
    support[:20, :24] = True
    measured, guess = abs(xp.fft.fftn(scene * support)), (scene[::-1] + 1j * scene).astype("complex64")
    for _ in range(ROUNDS):
        spectrum = xp.fft.fft2(guess)
        projected = xp.fft.ifft2(spectrum * (measured / (xp.abs(spectrum) + 1e-12)))
        guess = xp.where(support, projected, guess - 0.9 * projected)
    return guess


def accelerated_deconvolution(xp, scene):
    gain, estimate, ahead = low_pass(xp, scene.shape), scene * 0, scene * 0
    for _ in range(ROUNDS):
        better = xp.clip(ahead - (filtered(xp, ahead, gain) - scene) - 1e-3, 0, None)
        estimate, ahead = better, better + 0.9 * (better - estimate)
    return estimate


def conjugate_gradients(xp, scene):
    gain, estimate, residual, direction = low_pass(xp, scene.shape), xp.zeros_like(scene), scene, scene.copy()
    power = xp.sum(residual * residual)
    for _ in range(ROUNDS):
        applied = filtered(xp, direction, gain) + 1e-4 * direction
        step = power / xp.sum(direction * applied)
        estimate += step * direction
        residual = residual - step * applied
        power, earlier = xp.sum(residual * residual), power
        direction = residual + power / earlier * direction
    return estimate


def total_variation(xp, scene):
    field = [xp.zeros_like(scene), xp.zeros_like(scene)]
    for _ in range(ROUNDS):
        inner = sum(part - xp.roll(part, 1, axis) for axis, part in enumerate(field)) - 10 * scene
        slopes = [xp.roll(inner, -1, axis) - inner for axis in (0, 1)]
        length = 1 + xp.sqrt(slopes[0] ** 2 + slopes[1] ** 2) / 8
        field = [(part + slope / 8) / length for part, slope in zip(field, slopes, strict=True)]
    return xp.stack(field)


def phase_filter(xp, scene):
    frames = xp.stack([2000 + 9000 * xp.roll(scene, step, 1) for step in range(3)]).astype("int16")
    dark, flat = 100 * scene[::-1], 30000 + 100 * scene
    return -xp.log(
        xp.clip(filtered(xp, (frames - dark) / (flat - dark), low_pass(xp, scene.shape)), 1e-6, None)
    )


def ptychography(xp, scene):
    """The difference of exit waves, gathered and added back at overlapping places."""
    corners = xp.asarray([(row, column) for row in range(0, 33, 8) for column in range(0, 41, 8)])
    rows, columns = (corners[:, axis, None, None] + xp.indices((16, 16))[axis] for axis in (0, 1))
    probe = xp.outer(xp.hanning(16), xp.hanning(16)) + 0.1
    amplitudes = abs(xp.fft.fft2(probe * xp.exp(1j * scene)[rows, columns]))
    sample = xp.exp(0.5j * scene).astype("complex128")
    for _ in range(ROUNDS):
        waves = probe * sample[rows, columns]
        revised = xp.fft.ifft2(amplitudes * xp.exp(1j * xp.angle(xp.fft.fft2(waves))))
        xp.add.at(sample, (rows, columns), 0.2 * probe.conj() * (revised - waves))
    return xp.angle(sample)


def tomography(xp, scene):
    """Simultaneous iterative reconstruction, with the nearest detector pixel for each ray."""
    y, x = xp.meshgrid(xp.arange(32) - 15.3, xp.arange(32) - 15.6, indexing="ij")
    angles = xp.deg2rad(xp.linspace(0, 180, 12, endpoint=False))[:, None, None]
    rays = (
        xp.rint(x * xp.cos(angles) + y * xp.sin(angles)).astype(int) + 24 + 48 * xp.arange(12)[:, None, None]
    )

    def project(image):
        return xp.bincount(rays.ravel(), xp.broadcast_to(image, rays.shape).ravel(), minlength=12 * 48)

    sinogram, lengths, image = (
        project(scene[:32, :32]),
        xp.maximum(project(xp.ones((32, 32))), 1),
        xp.zeros((32, 32)),
    )
    for _ in range(ROUNDS):
        image = xp.maximum(image + ((sinogram - project(image)) / lengths)[rays].mean(axis=0), 0)
    return image


def optical_flow(xp, scene):
    """Horn and Schunck's, between the scene and a moved copy."""
    (dy, dx), dt = xp.gradient(scene), xp.roll(scene, 1, 1) - scene
    flow = xp.zeros((2, *scene.shape), "float32")
    for _ in range(ROUNDS):
        wide = xp.pad(flow, ((0, 0), (1, 1), (1, 1)), "edge")
        flow = (wide[:, :-2, 1:-1] + wide[:, 2:, 1:-1] + wide[:, 1:-1, :-2] + wide[:, 1:-1, 2:]) / 4
        misfit = (dy * flow[0] + dx * flow[1] + dt) / (0.1 + dx**2 + dy**2)
        flow[0] -= dy * misfit
        flow[1] -= dx * misfit
    return flow


def segmentation(xp, scene):
    """K-means on the grey levels."""
    scene = scene.astype("float64")
    centres = xp.percentile(scene, [10, 40, 60, 90])
    for _ in range(ROUNDS):
        labels = xp.argmin(abs(scene[..., None] - centres), axis=-1)
        centres = xp.stack([scene[labels == label].mean() for label in range(4)])
    return centres[labels]


def star_stacking(xp, scene):
    """A mean of exposures that clips cosmic rays against the median."""
    stack = xp.stack([scene + 0.01 * xp.roll(scene, step, 0) for step in range(7)]).astype("float64")
    stack[2, ::5, ::7] += 30
    for _ in range(ROUNDS):
        deviation = stack - xp.nanmedian(stack, axis=0)
        stack[abs(deviation) > 2 * xp.nanstd(stack, axis=0) + 0.1] = xp.nan
    return xp.nanmean(stack, axis=0)


def undersampled_mri(xp, scene):
    """Soft thresholding, in turn with the measured lines of k-space."""
    lines = (xp.arange(len(scene)) % 3 == 0) | (abs(xp.arange(len(scene)) - len(scene) // 2) < 4)
    measured = xp.fft.fftshift(xp.fft.fft2(scene, norm="ortho"))[lines]
    image = xp.zeros(scene.shape, "complex64")
    for _ in range(ROUNDS):
        space = xp.fft.fftshift(xp.fft.fft(xp.fft.fft(image, axis=0, norm="ortho"), norm="ortho"))
        space[lines] = measured
        image = xp.fft.ifft2(xp.fft.ifftshift(space), norm="ortho")
        image *= xp.maximum(1 - 0.02 / (abs(image) + 1e-9), 0)
    return image / xp.linalg.norm(image)


LOOPS = [hybrid_input_output, accelerated_deconvolution, conjugate_gradients, total_variation, phase_filter]
LOOPS += [ptychography, tomography, optical_flow, segmentation, star_stacking, undersampled_mri]
