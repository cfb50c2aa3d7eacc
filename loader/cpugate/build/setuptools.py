"""Several CPU builds from one setuptools extension."""


def _extend_build_ext(distribution: object) -> None:
    pass
