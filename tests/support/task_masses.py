"""Reads which mass each task of a toy env has."""

from helpers import Rig, series


def masses_by_task(pipeline, variant):
    views = Rig(pipeline, 50, variant).run(40)
    return sorted(
        set(
            zip(
                series(views, "task").ravel().tolist(),
                series(views, "obs")[..., 1].ravel().round(4).tolist(),
                strict=True,
            )
        )
    )
