"""The exceptions of DB-API 2.0, and two for commits. The native module raises them by name."""


class Warning(UserWarning):
    """Something to know about a statement that succeeded."""


class Error(Exception):
    """The base of all errors. A failed statement changes nothing, but see `UnknownOutcomeError`."""


class InterfaceError(Error):
    """A connection, a cursor or a result can no longer be used."""


class DatabaseError(Error):
    """The base of the errors of statements."""


class ProgrammingError(DatabaseError):
    """The SQL or a setting is wrong, or is not supported."""


class DataError(DatabaseError):
    """A value or a file does not fit, or an ASSERT failed."""


class OperationalError(DatabaseError):
    """Storage or the catalog failed or refused, a file is damaged, or memory ran out."""


class ConflictError(OperationalError):
    """Another writer got in the way, and nothing changed. Run the transaction again."""


class UnknownOutcomeError(OperationalError):
    """The reply to a commit was lost. Look at the table before you run it again."""


class InternalError(DatabaseError):
    """Inlay has a bug."""


class IntegrityError(DatabaseError):
    """DB-API asks for it. Inlay raises `DataError` for a row that breaks a rule of its table."""


class NotSupportedError(DatabaseError):
    """DB-API asks for it. Inlay raises `ProgrammingError` for SQL that it lacks."""
