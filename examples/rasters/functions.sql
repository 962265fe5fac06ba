-- A raster is a square of one-byte pixels, row after row.
CREATE TYPE raster AS BYTEA;

-- The brightest value that each pixel takes.
CREATE AGGREGATE FUNCTION composite(raster) RETURNS raster STATE raster LANGUAGE python
WITH (packages = ['numpy']) AS $$
import functools
import numpy as np

def composite_state(images):
    pixels = [np.frombuffer(image.as_buffer(), np.uint8) for image in images.drop_null()]
    return functools.reduce(np.maximum, pixels).tobytes() if pixels else None

composite_merge = composite_state

def composite_finish(image):
    return image
$$;

-- The top left corner.
CREATE FUNCTION clip(raster, BIGINT) RETURNS raster LANGUAGE python
WITH (packages = ['numpy']) AS $$
import math
import numpy as np

def corner(image, side):
    pixels = np.frombuffer(image.as_buffer(), np.uint8)
    return pixels.reshape(math.isqrt(pixels.size), -1)[:side, :side].tobytes()

def clip(images, sides):
    return [corner(image, side.as_py()) for image, side in zip(images, sides)]
$$;

CREATE FUNCTION double_resolution(raster) RETURNS raster LANGUAGE python
WITH (packages = ['numpy']) AS $$
import math
import numpy as np

def doubled(image):
    pixels = np.frombuffer(image.as_buffer(), np.uint8)
    wide = pixels.astype(np.uint16) * 257  # Each byte twice.
    return wide.reshape(math.isqrt(pixels.size), -1).repeat(2, axis=0).tobytes()

def double_resolution(images):
    return [doubled(image) for image in images]
$$;

-- Shrinks a raster to one byte, but takes far more work than the others.
CREATE FUNCTION median_pixel(raster) RETURNS raster LANGUAGE python AS $$
def median_pixel(images):
    return [bytes([sorted(image)[len(image) // 2]]) for image in images.to_pylist()]
$$;

-- A graph is stored as its number of vertices, and then its arcs.
CREATE FUNCTION vertices(BYTEA) RETURNS INT LANGUAGE python AS $$
def vertices(graphs):
    return [memoryview(graph.as_buffer()).cast("B")[0] for graph in graphs]
$$;
