"""The errors that TensorKiln raises. The binding raises the same classes."""


class Error(Exception):
    """The base of everything that TensorKiln raises."""


class UnsupportedError(Error):
    """The model uses something that cannot be compiled."""


class InputError(Error):
    """An argument or a tensor is not what the call expects."""


class FormatError(Error):
    """A file is damaged, of another kind, or from a newer release."""


class DeviceError(Error):
    """A device or one of its libraries is missing, out of memory or has failed."""


class InternalError(Error):
    """A bug in TensorKiln."""


class Decline(Exception):
    """Raised by a converter, with the reason, for a call that it does not take."""


for _error in (Error, Decline, *Error.__subclasses__()):
    _error.__module__ = "tensorkiln"
