"""What a reader would see in a figure, measured on its pixels and its rendered text."""

import itertools

import numpy as np


def line(axes, label):
    return next(each for each in axes.lines if each.get_label() == label).get_xydata().T


def points(axes):
    dots = [each for each in axes.collections if each.get_offset_transform() == axes.transData]
    return np.asarray(dots[-1].get_offsets()).T


def band(axes, index=0):
    """The x, the lower and the upper limits of a filled band."""
    ring = axes.collections[index].get_paths()[0].vertices[1:-1]
    half = len(ring) // 2
    return ring[:half, 0], *np.sort([ring[:half, 1], ring[:half:-1, 1]], axis=0)


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def spread(axes, xy):
    """The shares of a panel's width and height that the middle half of some points takes."""
    places = axes.transAxes.inverted().transform(axes.transData.transform(np.transpose(xy)))
    return np.diff(np.quantile(places, [0.25, 0.75], axis=0), axis=0)[0]


def faults(figure):
    """Text that collides or leaves the figure, an axis without numbers, and a legend over ink."""
    found, legends = [], [x for axes in figure.axes if (x := axes.get_legend())]
    for axes in figure.axes:
        axes.grid(False, "both")
    figure.canvas.draw()
    texts = list(figure.texts)
    for axes in figure.axes:
        texts += [*axes.texts, axes._left_title, axes.xaxis.label, axes.yaxis.label]
        for axis in (axes.xaxis, axes.yaxis):
            labels = axis.get_ticklabels(which="both")
            texts += [*labels, axis.offsetText]
            names = [x.get_text() for x in axis.get_ticklabels()]
            if len(set(names)) < len(names) or len(axis.get_ticklocs()) < 2:
                found.append(f"ticks {names}")
    texts += [text for each in legends for text in each.get_texts()]
    boxes = [(x.get_text(), x.get_window_extent()) for x in texts if x.get_text()]
    found += [(a, b) for (a, x), (b, y) in itertools.combinations(boxes, 2) if x.overlaps(y)]
    whole = figure.bbox.padded(1)
    found += [a for a, x in boxes if not (whole.contains(*x.min) and whole.contains(*x.max))]

    places = [each.get_window_extent().extents.astype(int) for each in legends]
    figure.set_layout_engine("none")
    for each in legends:
        each.set_visible(False)
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1]
    found += ["legend" for x0, y0, x1, y1 in places if pixels[y0 + 1 : y1, x0 + 1 : x1].min() < 255]
    for each in legends:
        each.set_visible(True)
    return found
