"""Errors that a user can act on. Their messages never contain speech, text or keyterms."""


class StapesError(Exception):
    """An error whose message names the cause and is safe to show to the caller."""


class InvalidInputError(StapesError):
    """The audio, a file or an option is invalid."""


class TooLongError(InvalidInputError):
    """The audio exceeds the duration or size limit."""


class ModelError(StapesError):
    """A model cannot be fetched, converted or loaded."""


class MissingExtraError(StapesError, ImportError):
    """A feature needs an optional dependency that is not installed."""


class MissingAttachmentError(StapesError):
    """A replica received only the digest of a profile file that it has not cached."""


class UnavailableError(StapesError):
    """The server cannot be reached, is overloaded, or closed the stream."""


class OverloadedError(UnavailableError):
    """The server is at its limit of concurrent streams."""


class IdleError(UnavailableError):
    """The caller sent no message within the idle timeout."""


class NotFoundError(StapesError):
    """The interaction does not exist, was deleted, or belongs to another tenant."""


class UnauthenticatedError(StapesError):
    """The caller's key or token is missing, unknown or expired."""


class PermissionDeniedError(StapesError):
    """The caller's key or token does not allow the operation."""


class StateError(StapesError):
    """The interaction's state does not allow the operation, such as resuming after its end."""


class ConflictError(StapesError):
    """Another stream, worker or call has acquired ownership of the interaction."""


class StorageError(UnavailableError):
    """The database or the audio store is temporarily unavailable."""


class StorageFullError(StorageError):
    """The database or the audio store has no free space."""
