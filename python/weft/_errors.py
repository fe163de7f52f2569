class Error(Exception):
    """What Weft refused, with the message that the `weft` command would print."""

    __module__ = "weft"


class CompileError(Error):
    """A mistake in a program, or in the options for compiling it."""

    __module__ = "weft"


class BundleError(Error):
    """A bundle that is damaged, or lacks what is asked of it."""

    __module__ = "weft"


class ArgumentError(Error, ValueError):
    """An argument that the entry's signature refuses. No array has been changed."""

    __module__ = "weft"


class DeviceError(Error, RuntimeError):
    """A device that is absent, cannot run the program, or has failed."""

    __module__ = "weft"


class FollowedError(ArgumentError):
    """An argument whose operations its library records. `module` has the `call` by which an entry joins that record."""

    def __init__(self, message: str, module: str = "") -> None:
        super().__init__(message)
        self.module = module
